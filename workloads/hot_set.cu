// A hot set is read, a stream passes through L2, and the hot set is read again.
#include "read.cu"

// What the stream holds does not matter, but the compiler must not know that.
__global__ void pass(const uint4* data, u64 count, u32* never) {
  u32 sum = 0;
  for_each(count, [&](u64 index) { sum += sum_of(__ldcg(data + index)); });
  if (never) *never = sum;
}
