// Reads every STRIDE-th 16-byte element with the LOAD operator, and optionally an L2 EVICTION policy.
#include "walk.cuh"

__device__ inline uint4 load(const uint4* address) {
  uint4 v;
#if HINTED
  u64 policy;
  asm("createpolicy.fractional.L2::evict_" TEXT(EVICTION) ".b64 %0;" : "=l"(policy));
  asm volatile(PTX_LOAD(LOAD) ".L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address), "l"(policy));
#else
  asm volatile(PTX_LOAD(LOAD) ".v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address));
#endif
  return v;
}

__device__ inline u32 sum_of(uint4 v) { return v.x + v.y + v.z + v.w; }

__global__ void fill(uint4* data, u64 count) {
  for_each(count, [&](u64 index) { data[index * STRIDE] = pattern(index); });
}

// What `terms` elements add up to, from index `first` in steps of `step`.
__device__ inline u32 right_sum(u64 first, u32 step, u32 terms) {
  return u32(first + 1) * terms + step * u32(u64(terms) * (terms - 1) / 2);
}

// No element is in flight twice, so L2 sees every load.
__device__ inline bool read_in_turn(const uint4* start, Slice slice, u32 loops) {
  u32 sum = 0;
  slice.walk(
      loops, [&](u64 offset) { return load(start + offset * STRIDE); },
      [&](u64, uint4 value) { sum += sum_of(value); }, [] {});
  return sum == loops * right_sum(slice.first + threadIdx.x, THREADS, slice.own());
}

// A small slice cannot keep L1 busy unless its loops overlap. Here the block treats all of them as one
// long run of loads, so every warp has some in flight however few elements there are.
__device__ inline bool read_overlapped(const uint4* start, Slice slice, u32 loops) {
  const u32 length = slice.length;
  if (!length) return true;
  const u32 padded = (length + WARP - 1) / WARP * WARP, step = THREADS % padded;
  const u64 visits = (u64(padded) * loops + THREADS - 1 - threadIdx.x) / THREADS;
  u32 at = threadIdx.x % padded, sum = 0;
#pragma unroll IN_FLIGHT
  for (u32 left = visits; left; --left) {
    // Lanes past the end repeat the last element, which adds no traffic and needs no branch.
    sum += sum_of(load(start + u64(min(at, length - 1)) * STRIDE));
    at = min(at + step, at + step - padded);
  }
  __shared__ u32 of_warp[THREADS / WARP];
  sum = sum_over_warp(sum);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = sum;
  __syncthreads();
  if (threadIdx.x >= WARP) return true;
  sum = sum_over_warp(of_warp[threadIdx.x]);
  const u32 once = right_sum(slice.first, 1, length) + right_sum(slice.first + length - 1, 0, padded - length);
  return threadIdx.x || sum == loops * once;
}

// It checks its own sums and writes only where one is wrong, so the launch that is checked is the one that is counted.
__global__ void __launch_bounds__(THREADS, 1) read(const uint4* data, u64 count, u32 loops, bool overlap, u32* errors) {
  const Slice slice(count);
  const uint4* start = slice.start_in(data, STRIDE);
  if (!(overlap ? read_overlapped(start, slice, loops) : read_in_turn(start, slice, loops))) atomicAdd(errors, 1);
}
