// Latency: one thread follows a chain of pointers, one to a 128-byte line, by loads or by atomics.
#include "walk.cuh"

constexpr u64 WORDS_PER_LINE = 16;

// The chain jumps by a fixed number of lines. Near the golden ratio of their count, any stretch of
// it samples the whole buffer evenly; with no factor in common, it is one cycle through every line.
__device__ u32 jump_for(u32 lines) {
  for (u32 jump = max(1u, u32(lines * 0.618f));; ++jump) {
    u32 a = lines, b = jump;
    while (b) {
      const u32 rest = a % b;
      a = b;
      b = rest;
    }
    if (a == 1) return jump;
  }
}

__device__ inline u64 follow(u64 address) {
#if ATOMIC
  asm volatile("atom.global.or.b64 %0, [%0], 0;" : "+l"(address)::"memory");
#else
  asm volatile(PTX_LOAD(LOAD) ".u64 %0, [%0];" : "+l"(address)::"memory");
#endif
  return address;
}

__device__ inline u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

// The launch's own clocks, and where it stopped. The next goes on from there, so repeating it laps the chain.
struct Trail {
  u64 cycles, nanoseconds, address;
};

__global__ void link(u64* chain, u32 lines, Trail* trail) {
  const u32 jump = jump_for(lines);
  for_each(lines, [&](u64 line) {
    const u64 next = line + jump;
    chain[line * WORDS_PER_LINE] = u64(chain + (next < lines ? next : next - lines) * WORDS_PER_LINE);
    if (!line) trail->address = u64(chain);
  });
}

// The block touches the `count` lines that lead up to the chain's start, together and in the chain's order.
// That leaves the caches as so many hops would, in a thousandth of the time.
__device__ inline bool touch_lines(u64* chain, u32 lines, u32 count) {
  const u64 jump = jump_for(lines), stride = jump * THREADS % lines;
  u64 line = (u64(lines - count % lines) + threadIdx.x) * jump % lines, seen = 0;
  for (u32 hop = threadIdx.x; hop - threadIdx.x < count; hop += THREADS) {
    if (hop < count) seen |= follow(u64(chain + line * WORDS_PER_LINE));
    line += stride;
    if (line >= lines) line -= lines;
  }
  // No pointer is odd; asking makes the barrier wait for the loads.
  return __syncthreads_or(seen & 1);
}

__global__ void __launch_bounds__(THREADS, 1) lap(u64* chain, u32 lines, u32 count, u32* errors) {
  if (touch_lines(chain, lines, count)) *errors = 1;
}

// L1 does not outlive a launch, so a chain that it can hold is first touched here, as `l1_lines`.
__global__ void __launch_bounds__(THREADS, 1) chase(u64* chain, u32 lines, u32 l1_lines, u32 hops, Trail* trail) {
  if ((l1_lines && touch_lines(chain, lines, l1_lines)) || threadIdx.x) return;
  u64 address = __ldcg(&trail->address);
  if (address & 1) return;
  const u64 start_ns = nanoseconds(), start = clock64();
#pragma unroll 16
  for (u32 hop = 0; hop < hops; ++hop) address = follow(address);
  if (address & 1) return;
  const u64 cycles = clock64() - start;
  *trail = {cycles, nanoseconds() - start_ns, address};
}

__global__ void verify(const u64* chain, u32 lines, u32 hops, const Trail* trail, u32* errors) {
  *errors = trail->address != u64(chain + u64(hops) * jump_for(lines) % lines * WORDS_PER_LINE);
}
