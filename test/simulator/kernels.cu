// Kernels in the style of hand-written CUDA, which test_nvcc.py runs on the simulator.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cstdint>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

extern "C" __global__ void tiledProduct(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][17], right[16][17];
  int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    left[threadIdx.y][threadIdx.x] =
        row < n && k + threadIdx.x < n ? a[row * n + k + threadIdx.x] : 0;
    right[threadIdx.y][threadIdx.x] =
        column < n && k + threadIdx.y < n ? b[(k + threadIdx.y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < 16; ++i)
      sum += left[threadIdx.y][i] * right[i][threadIdx.x];
    __syncthreads();
  }
  if (row < n && column < n)
    c[row * n + column] = sum;
}

/// A running sum in one pass: each block waits for the total of those before it.
extern "C" __global__ void chainedScan(int *values, volatile int *totals, volatile int *ready) {
  extern __shared__ int warpSums[];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = cg::inclusive_scan(warp, values[index]);
  if (warp.thread_rank() == 31)
    warpSums[warp.meta_group_rank()] = sum;
  __syncthreads();
  for (unsigned before = 0; before < warp.meta_group_rank(); ++before)
    sum += warpSums[before];
  while (blockIdx.x > 0 && !ready[blockIdx.x - 1])
    __nanosleep(20);
  __threadfence();
  values[index] = sum += blockIdx.x > 0 ? totals[blockIdx.x - 1] : 0;
  if (threadIdx.x == blockDim.x - 1) {
    totals[blockIdx.x] = sum;
    __threadfence();
    ready[blockIdx.x] = 1;
  }
}

/// Keeps the positive values, with one atomic for each group of lanes that has some.
extern "C" __global__ void compact(const int *values, int *kept, int *countAndSum) {
  int value = values[blockIdx.x * blockDim.x + threadIdx.x];
  if (value <= 0)
    return;
  auto group = cg::coalesced_threads();
  int sum = cg::reduce(group, value, cg::plus<int>());
  int start = 0;
  if (group.thread_rank() == 0) {
    start = atomicAdd(countAndSum, group.size());
    atomicAdd(countAndSum + 1, sum);
  }
  kept[group.shfl(start, 0) + group.thread_rank()] = value;
}

__constant__ int weights[5] = {3, -1, 4, -1, 5};

__device__ __noinline__ void mergeSort(int *values, int count) {
  if (count < 2)
    return;
  int half = count / 2, merged[16];
  mergeSort(values, half);
  mergeSort(values + half, count - half);
  for (int i = 0, a = 0, b = half; i < count; ++i)
    merged[i] = b == count || (a < half && values[a] <= values[b]) ? values[a++] : values[b++];
  for (int i = 0; i < count; ++i)
    values[i] = merged[i];
}

__device__ int weigh(int value, int i) { return value * weights[i % 5]; }
__device__ int keep(int value, int) { return value; }
__device__ int (*finishers[2])(int, int) = {keep, weigh};

/// Thread t sorts the first t % 17 values of its row on its stack.
extern "C" __global__ void sortRows(int *rows) {
  int row[16], count = threadIdx.x % 17;
  for (int i = 0; i < count; ++i)
    row[i] = rows[threadIdx.x * 16 + i];
  mergeSort(row, count);
  for (int i = 0; i < count; ++i)
    rows[threadIdx.x * 16 + i] = finishers[threadIdx.x % 2](row[i], i);
}

extern "C" __global__ void wideIntegers(const uint64_t *pairs, uint64_t *results) {
  uint64_t a = pairs[2 * threadIdx.x], b = pairs[2 * threadIdx.x + 1];
  unsigned __int128 product = static_cast<unsigned __int128>(a) * b + a;
  uint64_t *mine = results + 4 * threadIdx.x;
  mine[0] = product >> 64;
  mine[1] = product % (b >> 7 | 1);
  mine[2] = static_cast<int64_t>(a) / static_cast<int32_t>(b | 1);
  mine[3] = __brevll(a) + __popcll(b) + __clzll(a >> b % 64);
}

extern "C" __global__ void packed(const __half2 *halves, const __nv_bfloat162 *bfloats,
                                  float2 *results) {
  __half2 h = halves[threadIdx.x];
  __nv_bfloat162 b = bfloats[threadIdx.x];
  results[threadIdx.x] = __half22float2(__hmax2(__hfma2(h, h, h), __hneg2(h)));
  results[blockDim.x + threadIdx.x] =
      __bfloat1622float2(__hmul2(__hadd2(b, __lowhigh2highlow(b)), b));
}

/// Large arguments take the slow path of the trigonometric functions, with its tables and carries.
template <typename T>
__device__ void evaluate(const T *inputs, T *results) {
  T x = inputs[threadIdx.x], huge = x * T(1ULL << 60);
  T values[] = {sin(huge), cos(huge),      tan(x),         exp(x),          expm1(x),
                log2(x),   cbrt(x),        asinh(x),       erfc(x),         cosh(x),
                tgamma(x), atan2(x, T(3)), hypot(x, T(3)), fmod(huge, T(7))};
  for (T value : values) {
    results[threadIdx.x] = value;
    results += blockDim.x;
  }
}
extern "C" __global__ void singles(const float *inputs, float *results) {
  evaluate(inputs, results);
}
extern "C" __global__ void doubles(const double *inputs, double *results) {
  evaluate(inputs, results);
}

extern "C" __global__ void report(int limit) {
  printf("%d: %5.2f %s %#llx %c%% %*hhd\n", threadIdx.x, 1.5, "text", 1ULL << 40, 'z', 4, 255);
  assert(threadIdx.x < limit);
}
