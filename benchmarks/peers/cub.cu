// The workloads in CUB. As with CUB's own calls, one with no scratch space only says how much it needs.
#include <cstdint>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_transform.cuh>
#include <cub/version.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

struct Call {
    void *scratch, *a, *b, *out;
    cudaStream_t stream;
    size_t scratch_bytes;
    int n, bins;
    float alpha;
};

namespace peer {

struct Saxpy {
    float alpha;
    __host__ __device__ float operator()(float x, float y) const { return alpha * x + y; }
};

struct Product {
    const float *x, *y;
    __host__ __device__ float operator()(int i) const { return x[i] * y[i]; }
};

// CUB vectorises loads only from a plain pointer, so this does it by hand.
struct FourProducts {
    const float4 *x, *y;
    __host__ __device__ float operator()(int i) const {
        const float4 a = x[i], b = y[i];
        return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
};

template <class T> struct alignas(8) Affine {
    T a, b;
};

template <class T> struct Then {
    __host__ __device__ Affine<T> operator()(Affine<T> f, Affine<T> g) const { return {f.a * g.a, f.b * g.a + g.b}; }
};

template <class T> struct LoadAffine {
    const T *a, *b;
    __host__ __device__ Affine<T> operator()(int i) const { return {a[i], b[i]}; }
};

struct Offset {
    __host__ __device__ float operator()(Affine<float> f) const { return f.b; }
};

struct KeepLast {
    uint32_t *out;
    ptrdiff_t last;
    __host__ __device__ void operator()(ptrdiff_t i, Affine<uint32_t> f) const {
        if (i == last) *out = f.b;
    }
};

template <class F> auto tabulate(F f) { return thrust::make_transform_iterator(thrust::counting_iterator<int>(0), f); }

template <class T, class Out> cudaError_t scan_affine(Call *c, Out out) {
    const auto in = tabulate(LoadAffine<T>{(const T *)c->a, (const T *)c->b});
    return cub::DeviceScan::InclusiveScan(c->scratch, c->scratch_bytes, in, out, Then<T>{}, c->n, c->stream);
}

template <class In> cudaError_t total(Call *c, In in, int n) {
    return cub::DeviceReduce::Sum(c->scratch, c->scratch_bytes, in, (float *)c->out, n, c->stream);
}

template <class T> cudaError_t cumsum(Call *c) {
    return cub::DeviceScan::InclusiveSum(c->scratch, c->scratch_bytes, (T *)c->a, (T *)c->out, c->n, c->stream);
}

template <class T> cudaError_t histogram(Call *c) {
    return cub::DeviceHistogram::HistogramEven(
        c->scratch, c->scratch_bytes, (T *)c->a, (int *)c->out, c->bins + 1, 0, c->bins, c->n, c->stream);
}

}  // namespace peer

using namespace peer;

extern "C" {

int version() { return CUB_VERSION; }

const char *describe(cudaError_t status) { return cudaGetErrorString(status); }

cudaError_t saxpy(Call *c) {
    if (!c->scratch) return cudaSuccess;
    const auto in = cuda::std::make_tuple((const float *)c->a, (const float *)c->b);
    return cub::DeviceTransform::Transform(in, (float *)c->out, c->n, Saxpy{c->alpha}, c->stream);
}

cudaError_t sum(Call *c) { return total(c, (float *)c->a, c->n); }

cudaError_t dot_zipped(Call *c) { return total(c, tabulate(Product{(float *)c->a, (float *)c->b}), c->n); }

cudaError_t dot_wide(Call *c) { return total(c, tabulate(FourProducts{(float4 *)c->a, (float4 *)c->b}), c->n / 4); }

// DeviceReduce needs a commutative operator, so this is a scan that stores only its last element.
cudaError_t compose(Call *c) {
    return scan_affine<uint32_t>(c, thrust::make_tabulate_output_iterator(KeepLast{(uint32_t *)c->out, c->n - 1}));
}

cudaError_t cumsum_float32(Call *c) { return cumsum<float>(c); }

cudaError_t cumsum_int32(Call *c) { return cumsum<uint32_t>(c); }

cudaError_t recurrence(Call *c) {
    return scan_affine<float>(c, thrust::make_transform_output_iterator((float *)c->out, Offset{}));
}

cudaError_t histogram_uint8(Call *c) { return histogram<uint8_t>(c); }

cudaError_t histogram_int32(Call *c) { return histogram<int32_t>(c); }
}
