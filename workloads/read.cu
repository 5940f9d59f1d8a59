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

__device__ inline u64 whole_rows(u64 count) { return (count + WARP - 1) / WARP * WARP; }

// A small slice cannot keep memory busy unless its loops overlap. Here the block treats all of them
// as one long run of `loads`, so every warp has some in flight however few elements there are.
__device__ inline u32 sum_overlapped(const uint4* start, u32 length, u64 loads) {
  if (!length) return 0;
  const u32 padded = whole_rows(length), step = THREADS % padded;
  const u64 visits = (loads + THREADS - 1 - threadIdx.x) / THREADS;
  u32 at = threadIdx.x % padded, sum = 0;
  auto next = [&] {
    // Lanes past the end repeat the last element, which adds no traffic and needs no branch.
    const uint4 value = load(start + u64(min(at, length - 1)) * STRIDE);
    at = min(at + step, at + step - padded);
    return sum_of(value);
  };
#pragma unroll IN_FLIGHT
  for (u32 left = visits; left; --left) sum += next();
  return sum;
}

// The sum is stored only when checking, so that a counted launch does nothing but read.
__global__ void __launch_bounds__(THREADS, 1)
    read(const uint4* data, u64 count, u32 loops, bool overlap, bool evenly, bool checking, u32* errors) {
  const Slice slice(count);
  const uint4* start = slice.start_in(data, STRIDE);
  u32 sum = 0;
  // Slices differ by a row, which in a small buffer would leave most SMs waiting for a few. So for
  // timing, all do the same share of the loads, and one with no slice reads the first row.
  const bool borrows = evenly && !slice.length;
  if (overlap)
    sum = sum_overlapped(borrows ? data : start, borrows ? min(count, u64(WARP)) : slice.length,
                         evenly ? count * loops / gridDim.x : whole_rows(slice.length) * loops);
  else
    slice.walk(
        loops, [&](u64 offset) { return load(start + offset * STRIDE); },
        [&](u64, uint4 value) { sum += sum_of(value); }, [] {});
  if (checking) add_over_warp(errors, sum);
}

// Takes the right sum away from the one that was read.
__global__ void verify(u64 count, u32 loops, bool overlap, u32* errors) {
  u32 sum = 0;
  const u64 padded = overlap ? whole_rows(count) : count;
  for_each(padded, [&](u64 index) { sum += sum_of(pattern(min(index, count - 1))); });
  add_over_warp(errors, -sum * loops);
}
