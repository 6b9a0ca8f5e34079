// Small CUDA programs for test_programs.py. They come through nvcc, so they owe nothing to soac's generator.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
typedef unsigned long long u64;
constexpr unsigned ALL = ~0u;

KERNEL axpy(float a, const float4* __restrict__ x, float4* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float4 u = x[i], v = y[i];
        y[i] = make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, a * u.w + v.w);
    }
}

template <int Pad> __device__ void transpose(const int* in, int* out, int n) {
    __shared__ int tile[32][32 + Pad];
    int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int y = threadIdx.y; y < 32; y += blockDim.y) tile[y][x] = in[(top + y) * n + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += blockDim.y) out[(left + y) * n + top + x] = tile[x][y];
}
KERNEL transpose_plain(const int* in, int* out, int n) { transpose<0>(in, out, n); }
KERNEL transpose_padded(const int* in, int* out, int n) { transpose<1>(in, out, n); }

KERNEL sort_tiles(int* keys) {
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    __shared__ Sort::TempStorage storage;
    int mine[4], *start = keys + blockIdx.x * 512 + threadIdx.x * 4;
    for (int i = 0; i < 4; i++) mine[i] = start[i];
    Sort(storage).Sort(mine);
    for (int i = 0; i < 4; i++) start[i] = mine[i];
}

// Decoupled look-back. A state is 0 (nothing yet), 1 (the tile's sum) or 2 (its prefix), above the value.
// `seen` counts polls that met an empty state, windows without a prefix, and the most windows of one tile.
KERNEL scan(const int4* in, int4* out, volatile u64* states, int* next, int* seen) {
    using Scan = cub::BlockScan<int, 128, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage storage;
    __shared__ int tile, before;
    if (threadIdx.x == 0) tile = atomicAdd(next, 1);
    __syncthreads();
    int4 v = in[tile * 128 + threadIdx.x];
    int offset, total, lane = threadIdx.x;
    Scan(storage).ExclusiveSum(v.x + v.y + v.z + v.w, offset, total);
    if (lane < 32) {
        if (lane == 0) states[tile] = 1ull << 32 | unsigned(total);
        int sum = 0, windows = 0, waits = 0;
        for (int other = tile - 1 - lane;; other -= 32) {
            u64 state;
            while (state = other < 0 ? 2ull << 32 : states[other], __any_sync(ALL, state == 0)) waits = 1;
            unsigned done = __ballot_sync(ALL, state >> 32 == 2);
            sum += __reduce_add_sync(ALL, !done || lane < __ffs(done) ? int(state) : 0);
            if (done) break;
            windows++;
        }
        if (lane == 0) {
            states[tile] = 2ull << 32 | unsigned(sum + total);
            before = sum;
            atomicAdd(seen, waits), atomicAdd(seen + 1, windows), atomicMax(seen + 2, windows + 1);
        }
    }
    __syncthreads();
    v.x += before + offset, v.y += v.x, v.z += v.y, v.w += v.z;
    out[tile * 128 + threadIdx.x] = v;
}

KERNEL locked_count(int* lock, volatile int* count, int* failures, int locking) {
    for (bool done = false; !done;) {
        if (!locking || atomicCAS(lock, 0, 1) == 0) {
            __threadfence();
            *count = *count + 1;
            __threadfence();
            atomicExch(lock, 0);
            done = true;
        } else {
            atomicAdd(failures, 1);
        }
    }
}

KERNEL histogram(const unsigned char* bytes, int n, unsigned* bins) {
    extern __shared__ unsigned mine[];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) mine[i] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(mine + bytes[i], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(bins + i, mine[i]);
}

struct alignas(16) Pair { long long low, high; };
KERNEL pair_sum(Pair* total, double* real, __half* half) {
    Pair old{0, 0}, seen;
    while (seen = atomicCAS(total, old, Pair{old.low + 1, old.high - threadIdx.x}), seen.low != old.low) old = seen;
    atomicAdd(real, 0.5);
    atomicAdd(half, __float2half(2.0f));
}

__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int launches;
struct Affine { char shift; long long scale; short unused[5]; };
__device__ __noinline__ int bump(int* anywhere, int by) { __syncwarp(); return *anywhere += by; }
KERNEL spaces(int* out, Affine f, int pick) {
    __shared__ int common[32];
    int t = threadIdx.x, own[4] = {t, 2 * t, 3 * t, 4 * t};
    common[t] = out[t];
    int sum = bump(own + pick, primes[t % 4]) + bump(common + t, 1) + bump(out + t, 100);
    out[t] = sum * f.scale + f.shift + launches;
    __syncthreads();
    if (t == 0) launches++;
}
