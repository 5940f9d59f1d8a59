// Reads or writes through PATH, with ACCESSES of WIDTH bytes in flight from each thread.
//
// A warp goes over groups of ACCESSES rows, and waits for one before it asks for the next. In global memory each warp
// has groups of its own, so no load is in flight twice. On the chip, every warp goes over all of its block's memory.
#include "paths.cuh"

constexpr u32 WORDS = WIDTH / 4, ROW = WARP * WIDTH, GROUP = ACCESSES * ROW;

// Every word holds its own index.
struct alignas(WIDTH) Element {
  u32 words[WORDS];
};

#if WIDTH == 4
#define VALUE ".u32"
#define REGISTERS "%1"
#define EACH(mode, of) mode(of[0])
#elif WIDTH == 8
#define VALUE ".v2.u32"
#define REGISTERS "{%1, %2}"
#define EACH(mode, of) mode(of[0]), mode(of[1])
#else
#define VALUE ".v4.u32"
#define REGISTERS "{%1, %2, %3, %4}"
#define EACH(mode, of) mode(of[0]), mode(of[1]), mode(of[2]), mode(of[3])
#endif

#if WRITES
__device__ inline void store(u64 address, u32 first_word) {
  Element value;
#pragma unroll
  for (u32 word = 0; word < WORDS; ++word) value.words[word] = first_word + word;
  asm volatile(PREFIXED(STORE_, PATH) VALUE " [%0], " REGISTERS ";" ::"l"(address), EACH("r", value.words) : "memory");
}
#elif TEXTURE
__device__ inline Element load(u64 offset, cudaTextureObject_t texels) {
  const auto texel = tex1Dfetch<PREFIXED(uint, CHANNELS)>(texels, u32(offset) / WIDTH);
  return *(const Element*)&texel;
}
#else
__device__ inline Element load(u64 address, cudaTextureObject_t) {
  Element value;
  asm volatile(PTX_LOAD(PATH) VALUE " " REGISTERS ", [%0];" : "+l"(address), EACH("=r", value.words)::"memory");
  return value;
}
#endif

// One thread's part.
struct Stream {
  u64 start;
  u32 groups, first_group, first_word, step;
  // Its warp's room in shared memory, for staged paths.
  u32 landing = address_in_shared(shared) + threadIdx.x / WARP * GROUP, lane_offset = threadIdx.x % WARP * WIDTH;
  Arrivals arrivals = {address_in_shared(shared) + blockDim.x / WARP * GROUP + threadIdx.x / WARP * 8};

  // Each block has one stretch of the groups, which spreads evenly over L1's sets, and its warps take turns at them.
  __device__ Stream(const void* buffer, u32 all_groups, u32 blocks) {
    const u32 warps = blockDim.x / WARP, warp = threadIdx.x / WARP;
    const u32 first = u64(all_groups) * blockIdx.x / blocks + warp, end = u64(all_groups) * (blockIdx.x + 1) / blocks;
    groups = is_on_chip ? all_groups : (end - first + warps - 1) / warps;
    first_group = is_on_chip ? warp * groups / warps : 0;
    step = is_on_chip ? GROUP : warps * GROUP;
    const u64 offset = lane_offset + (is_on_chip ? 0 : u64(first) * GROUP);
    first_word = offset / 4;
    start = start_of(buffer, ~blockIdx.x & 1) + offset;
  }

#if WRITES
  __device__ u32 visit(u32 group, cudaTextureObject_t) {
    const u64 address = start + u64(group) * step;
#pragma unroll
    for (u32 row = 0; row < ACCESSES; ++row)
      store((is_staged ? landing + lane_offset : address) + row * ROW, first_word + group * (step / 4) + row * ROW / 4);
    if constexpr (path == via_tma) {
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncwarp();
      if (!lane_offset)
        asm volatile(
            "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(address), "r"(landing), "n"(GROUP)
            : "memory");
      __syncwarp();
    }
    return 0;
  }
#else
  // Gives the sum of the words that it read.
  __device__ u32 visit(u32 group, cudaTextureObject_t texels) {
    const u64 address = start + u64(group) * step;
    if constexpr (path == via_cp_async) {
#pragma unroll
      for (u32 row = 0; row < ACCESSES; ++row) copy_async<WIDTH>(landing + lane_offset + row * ROW, address + row * ROW);
      asm volatile("cp.async.wait_all;" ::: "memory");
    } else if constexpr (path == via_tma) {
      __syncwarp();
      if (!lane_offset) arrivals.copy(landing, address, GROUP);
      arrivals.wait();
    }
    Element values[ACCESSES];
#pragma unroll
    for (u32 row = 0; row < ACCESSES; ++row) values[row] = load((is_staged ? landing + lane_offset : address) + row * ROW, texels);
    u32 sum = 0;
#pragma unroll
    for (u32 word = 0; word < ACCESSES * WORDS; ++word) sum += values[word / WORDS].words[word % WORDS];
    return sum;
  }
#endif

  __device__ bool is_right_after(u32 loops, cudaTextureObject_t texels) {
    u32 sum = 0, group = first_group;
#pragma unroll 1
    for (u32 left = groups * loops; left; --left) {
      sum += visit(group, texels);
      if (++group == groups) group = 0;
    }
    constexpr u32 inside_group = WORDS * (ROW / 4) * (ACCESSES * (ACCESSES - 1) / 2) + ACCESSES * (WORDS * (WORDS - 1) / 2);
    const u32 first_words = groups * first_word + u32(u64(groups) * (groups - 1) / 2) * (step / 4);
    return WRITES || sum == loops * (ACCESSES * WORDS * first_words + groups * inside_group);
  }
};

__global__ void fill(u32* data, u64 words) {
  for_each(words, [&](u64 word) { data[word] = WRITES ? ~0u : word; });
}

__global__ void verify(const u32* data, u64 words, u32* errors) {
  if (WRITES && !is_on_chip) for_each(words, [&](u64 word) {
    if (data[word] != u32(word)) *errors = 1;
  });
}

__global__ void IN_PAIRS __launch_bounds__(THREADS, 1)
    stream(const void* data, u32 groups, u32 loops, cudaTextureObject_t texels, u32* errors) {
  Stream own(data, groups, gridDim.x);
  const u32 shared_words = is_in_shared ? groups * GROUP / 4 : 0;
  for (u32 word = threadIdx.x; word < shared_words; word += blockDim.x) ((u32*)shared)[word] = WRITES ? ~0u : word;
  if constexpr (path == via_tma)
    if (!own.lane_offset) own.arrivals.start();
  synchronize();
  if (!own.is_right_after(loops, texels)) *errors = 1;
  if (is_in_shared) synchronize();
  for (u32 word = threadIdx.x; WRITES && word < shared_words; word += blockDim.x)
    if (((u32*)shared)[word] != word) *errors = 1;
}
