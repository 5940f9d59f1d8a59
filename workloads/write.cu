// Writes every STRIDE-th 16-byte element.
#include "walk.cuh"

__global__ void clear(uint4* data, u64 count) {
  for_each(count, [&](u64 index) { data[index * STRIDE] = make_uint4(0, 0, 0, 0); });
}

__global__ void __launch_bounds__(THREADS, 1) write(uint4* data, u64 count, u32 loops) {
  const Slice slice(count);
  uint4* start = slice.start_in(data, STRIDE);
  slice.walk(
      loops, [&](u64 offset) { return pattern(slice.first + offset); },
      [&](u64 offset, uint4 value) { __stcg(start + offset * STRIDE, value); }, [] { finish_stores(); });
}

__global__ void verify(const uint4* data, u64 count, u32* errors) { count_wrong(data, count, STRIDE, errors); }
