// The kernels of a transfer: a copy by the SMs, its set-up and check, and the gate at which all copies start.
#include "walk.cuh"

// Holds a stream until the host has queued all that follows. It gives up rather than hang.
__global__ void gate(const volatile u32* opened, u32 ticket, long long most_cycles) {
  const long long start = clock64();
  while (*opened != ticket && clock64() - start < most_cycles) {}
}

// Each copy has contents of its own, so that a copy which lands in another's buffer is seen.
__global__ void fill(uint4* source, uint4* target, u64 count, u64 first) {
  for_each(count, [&](u64 index) {
    source[index] = pattern(first + index);
    target[index] = make_uint4(0, 0, 0, 0);
  });
}

__global__ void copy(const uint4* source, uint4* target, u64 count) {
  const u64 tile = u64(blockDim.x) * IN_FLIGHT;
  for (u64 index = blockIdx.x * tile + threadIdx.x; index < count; index += gridDim.x * tile) {
    uint4 values[IN_FLIGHT];
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; ++i)
      if (index + i * blockDim.x < count) values[i] = __ldcg(source + index + i * blockDim.x);
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; ++i)
      if (index + i * blockDim.x < count) __stcg(target + index + i * blockDim.x, values[i]);
  }
}

// Two opposite copies in step, by one half of the block each. As two kernels, PCIe's writes would crowd out the reads'
// requests, and a fifth be lost.
// The barrier also keeps an element's repeated stores a load's time apart, so that none are merged.
__global__ void exchange(const uint4* source, uint4* target, const uint4* other_source, uint4* other_target, u64 count,
                         u64 repeats) {
  const u32 half = blockDim.x / 2;
  if (threadIdx.x >= half) source = other_source, target = other_target;
  for (u64 first = u64(blockIdx.x) * half; first < count; first += u64(gridDim.x) * half) {
    const u64 index = first + threadIdx.x % half;
    for (u32 left = repeats; left; --left) {
      if (index < count) __stcg(target + index, __ldcg(source + index));
      __syncthreads();
    }
  }
}

// A plain store, since `is_wrong` is in host memory, where atomics may not work.
__global__ void verify(const uint4* target, u64 count, u64 first, volatile u32* is_wrong) {
  for_each(count, [&](u64 index) {
    const uint4 got = __ldcg(target + index), wanted = pattern(first + index);
    if (got.x != wanted.x || got.y != wanted.y || got.z != wanted.z || got.w != wanted.w) *is_wrong = 1;
  });
}
