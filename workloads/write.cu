// Writes every STRIDE-th 16-byte element.
#include "walk.cuh"

__global__ void clear(uint4* data, u64 count) {
  for_each(count, [&](u64 index) { data[index * STRIDE] = make_uint4(0, 0, 0, 0); });
}

// A small slice cannot keep its SM storing, and L1 merges stores that come round again while the last are on their way.
// So all loops make one long run of warp-wide rows, and each block takes a stretch of that, round the whole buffer.
__device__ inline void write_in_stretches(uint4* data, u32 count, u32 loops) {
  constexpr u32 WARPS = THREADS / WARP;
  const u32 rows = (count + WARP - 1) / WARP, warp = threadIdx.x / WARP;
  const u64 all = u64(rows) * loops, first = all * blockIdx.x / gridDim.x, end = all * (blockIdx.x + 1) / gridDim.x;
  u32 row = (first + warp) % rows;
#pragma unroll 1
  for (u32 left = (end - first + WARPS - 1 - warp) / WARPS; left; --left) {
    const u32 index = row * WARP + threadIdx.x % WARP;
    if (index < count) __stcg(data + u64(index) * STRIDE, pattern(index));
    row = min(row + WARPS, row + WARPS - rows);
  }
}

__global__ void __launch_bounds__(THREADS, 1) write(uint4* data, u64 count, u32 loops, bool in_stretches) {
  if (in_stretches) return write_in_stretches(data, count, loops);
  const Slice slice(count);
  uint4* start = slice.start_in(data, STRIDE);
  slice.walk(
      loops, [&](u64 offset) { return pattern(slice.first + offset); },
      [&](u64 offset, uint4 value) { __stcg(start + offset * STRIDE, value); }, [] { finish_stores(); });
}

__global__ void verify(const uint4* data, u64 count, u32* errors) { count_wrong(data, count, STRIDE, errors); }
