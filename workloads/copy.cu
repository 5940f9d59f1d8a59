// Copies one buffer to another, past L1.
#include "walk.cuh"

__global__ void fill(uint4* source, uint4* target, u64 count) {
  for_each(count, [&](u64 index) {
    source[index] = pattern(index);
    target[index] = make_uint4(0, 0, 0, 0);
  });
}

// Where loads take as long as stores, waiting for the next loop's load already keeps two stores of one address apart.
__global__ void __launch_bounds__(THREADS, 1) copy(const uint4* source, uint4* target, u64 count, u32 loops, bool fences) {
  const Slice slice(count);
  source = slice.start_in(source, 1);
  target = slice.start_in(target, 1);
  slice.walk(
      loops, [&](u64 offset) { return __ldcg(source + offset); },
      [&](u64 offset, uint4 value) { __stcg(target + offset, value); }, [&] { if (fences) finish_stores(); });
}

__global__ void verify(const uint4* target, u64 count, u32* errors) { count_wrong(target, count, 1, errors); }
