// How the bandwidth kernels go over a buffer.
//
// Each block owns one contiguous slice and each thread its own elements of it. So one loop touches
// every element once, later loops return to the same SM's L1, and no element is in flight twice,
// which would let the GPU merge the accesses before L2 counts them.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 WARP = 32;
constexpr u32 THREADS = 1024;
// Accesses that each thread issues before it waits for the first.
constexpr u32 IN_FLIGHT = 4;

struct Slice {
  u64 first;
  u32 length;

  __device__ explicit Slice(u64 count) {
    // Slices start on warp-wide rows, so that no request straddles a cache line.
    const u32 rows = (count + WARP - 1) / WARP;
    const u32 each = rows / gridDim.x, spare = rows % gridDim.x;
    first = min(u64(blockIdx.x * each + min(blockIdx.x, spare)) * WARP, count);
    length = min(u64(each + (blockIdx.x < spare)) * WARP, count - first);
  }

  // The compiler must not see how this address was made, or it redoes the sum for every access.
  template <class T>
  __device__ T* start_in(T* buffer, u32 stride) const {
    buffer += first * stride;
    asm("" : "+l"(buffer));
    return buffer;
  }

  // How many of its elements this thread has.
  __device__ u32 own() const { return (length + THREADS - 1 - threadIdx.x) / THREADS; }

  // Calls use(offset, fetch(offset)) for this thread's elements, and between() after each loop but the last.
  template <class Fetch, class Use, class Between>
  __device__ void walk(u32 loops, Fetch fetch, Use use, Between between) const {
    const u32 own = this->own();
    auto group = [&](u64 offset, u32 size) {
      decltype(fetch(0)) values[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; ++i)
        if (i < size) values[i] = fetch(offset + i * THREADS);
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; ++i)
        if (i < size) use(offset + i * THREADS, values[i]);
    };
#pragma unroll 1
    for (u32 left = own ? loops : 0; left; --left) {
      u64 offset = threadIdx.x;
#pragma unroll 1
      for (u32 groups = own / IN_FLIGHT; groups; --groups, offset += IN_FLIGHT * THREADS) group(offset, IN_FLIGHT);
      group(offset, own % IN_FLIGHT);
      if (left > 1) between();
    }
  }
};

// Stores do not wait. Without this, L1 and L2 merge the next loop's into those still on their way.
__device__ inline void finish_stores() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// What element `index` holds: four words that add up to index + 1, and that memory cannot compress.
__device__ inline uint4 pattern(u64 index) {
  const u32 x = u32(index) * 2654435761u + 1, y = x ^ 0x9e3779b9u, z = x >> 7;
  return make_uint4(x, y, z, u32(index) + 1 - x - y - z);
}

// For set-up and check kernels, which go over the buffer by other means than the measured one.
template <class Visit>
__device__ void for_each(u64 count, Visit visit) {
  const u64 threads = u64(gridDim.x) * blockDim.x;
  for (u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x; index < count; index += threads) visit(index);
}

// The first lane gets it.
__device__ inline u32 sum_over_warp(u32 value) {
  for (u32 lanes = WARP / 2; lanes; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
  return value;
}

__device__ inline void add_over_warp(u32* total, u32 value) {
  value = sum_over_warp(value);
  if (threadIdx.x % WARP == 0 && value) atomicAdd(total, value);
}

__device__ inline void count_wrong(const uint4* data, u64 count, u32 stride, u32* errors) {
  u32 wrong = 0;
  for_each(count, [&](u64 index) {
    const uint4 got = data[index * stride], wanted = pattern(index);
    wrong += got.x != wanted.x || got.y != wanted.y || got.z != wanted.z || got.w != wanted.w;
  });
  add_over_warp(errors, wrong);
}

#define TEXT_OF(word) #word
#define TEXT(word) TEXT_OF(word)

// The PTX load for each value of the `load` parameter.
#define PTX_ca "ld.global.ca"
#define PTX_cg "ld.global.cg"
#define PTX_nc "ld.global.nc"
#define PTX_volatile "ld.volatile.global"
#define PTX_OF(load) PTX_##load
#define PTX_LOAD(load) PTX_OF(load)
