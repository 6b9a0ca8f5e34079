// The workloads in CUB. As with CUB's own calls, one with no scratch space only says how much it needs.
#include <cstdint>

#include <cub/device/device_for.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>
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
    int n, outputs;  // The elements of the first input, and of the result.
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

struct Positive {
    __host__ __device__ bool operator()(float x) const { return x > 0; }
};

struct RowStart {
    int width;
    __host__ __device__ int operator()(int row) const { return row * width; }
};

template <class T> struct StoreIndex {
    T *indices;
    __device__ void operator()(int i) const { indices[i] = i; }
};

struct Widen {
    __host__ __device__ int64_t operator()(int32_t i) const { return i; }
};

// Cuts arrays from the front of a call's scratch space, and leaves the rest to CUB.
struct Scratch {
    Call *c;
    size_t used = 0;

    template <class T> T *take(size_t count) {
        T *const front = c->scratch ? (T *)((char *)c->scratch + used) : nullptr;
        used += (count * sizeof(T) + 255) / 256 * 256;
        return front;
    }

    template <class F> cudaError_t with_rest(F call) {
        size_t bytes = c->scratch ? c->scratch_bytes - used : 0;
        const cudaError_t status = call(take<char>(0), bytes);
        if (!c->scratch) c->scratch_bytes = used + bytes;
        return status;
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
        c->scratch, c->scratch_bytes, (T *)c->a, (int *)c->out, c->outputs + 1, 0, c->outputs, c->n, c->stream);
}

template <class Offsets> cudaError_t sum_segments(Call *c, const float *x, Offsets offsets) {
    return cub::DeviceSegmentedReduce::Sum(
        c->scratch, c->scratch_bytes, x, (float *)c->out, c->outputs, offsets, offsets + 1, c->stream);
}

template <class Index> cudaError_t sort_indices(Scratch &scratch, Index *order) {
    Call *const c = scratch.c;
    float *const keys = scratch.take<float>(c->n);
    Index *const indices = scratch.take<Index>(c->n);
    if (c->scratch) {
        if (const cudaError_t status = cub::DeviceFor::Bulk(c->n, StoreIndex<Index>{indices}, c->stream)) return status;
    }
    return scratch.with_rest([&](void *rest, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(
            rest, bytes, (const float *)c->a, keys, (const Index *)indices, order, c->n, 0, 32, c->stream);
    });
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

// Like every other form, it ends with the result's length on the host.
cudaError_t select_if(Call *c) {
    Scratch scratch{c};
    int *const count = scratch.take<int>(1);
    cudaError_t status = scratch.with_rest([&](void *rest, size_t &bytes) {
        return cub::DeviceSelect::If(
            rest, bytes, (const float *)c->a, (float *)c->out, count, c->n, Positive{}, c->stream);
    });
    if (status || !c->scratch) return status;
    int kept = -1;
    if ((status = cudaMemcpyAsync(&kept, count, sizeof kept, cudaMemcpyDeviceToHost, c->stream))) return status;
    if ((status = cudaStreamSynchronize(c->stream))) return status;
    return kept == c->outputs ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t radix_sort(Call *c) {
    return cub::DeviceRadixSort::SortKeys(
        c->scratch, c->scratch_bytes, (const float *)c->a, (float *)c->out, c->n, 0, 32, c->stream);
}

cudaError_t pairs_int64(Call *c) {
    Scratch scratch{c};
    return sort_indices(scratch, (int64_t *)c->out);
}

// Narrow indices move fewer bytes in each pass, and are widened at the end.
cudaError_t pairs_int32(Call *c) {
    Scratch scratch{c};
    int32_t *const order = scratch.take<int32_t>(c->n);
    const cudaError_t status = sort_indices(scratch, order);
    if (status || !c->scratch) return status;
    return cub::DeviceTransform::Transform((const int32_t *)order, (int64_t *)c->out, c->n, Widen{}, c->stream);
}

cudaError_t segments(Call *c) { return sum_segments(c, (const float *)c->b, (const int *)c->a); }

cudaError_t rows(Call *c) { return sum_segments(c, (const float *)c->a, tabulate(RowStart{c->n / c->outputs})); }
}
