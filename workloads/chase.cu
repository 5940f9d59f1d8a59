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

__global__ void link(u64* chain, u32 lines) {
  const u32 jump = jump_for(lines);
  for_each(lines, [&](u64 line) {
    const u64 next = line + jump;
    chain[line * WORDS_PER_LINE] = u64(chain + (next < lines ? next : next - lines) * WORDS_PER_LINE);
  });
}

// A whole lap by one thread would take up to a second, and L1 does not outlive a launch. So the
// block first touches the last `warm_lines` lines of the lap together, in the chain's order. That
// leaves the caches as a lap would, and the timed hops begin at the line that is the longest unused.
__global__ void __launch_bounds__(THREADS, 1) chase(u64* chain, u32 lines, u32 warm_lines, u32 hops, u64* clock) {
  const u64 jump = jump_for(lines), stride = jump * THREADS % lines;
  u64 line = (u64(lines - warm_lines) + threadIdx.x) * jump % lines, seen = 0;
  for (u32 hop = threadIdx.x; hop - threadIdx.x < warm_lines; hop += THREADS) {
    if (hop < warm_lines) seen |= follow(u64(chain + line * WORDS_PER_LINE));
    line += stride;
    if (line >= lines) line -= lines;
  }
  // No pointer is odd; asking makes the barrier wait for the loads.
  if (__syncthreads_or(seen & 1) || threadIdx.x) return;

  u64 address = u64(chain);
  const u64 start_ns = nanoseconds(), start = clock64();
#pragma unroll 16
  for (u32 hop = 0; hop < hops; ++hop) address = follow(address);
  if (address & 1) return;
  const u64 cycles = clock64() - start, elapsed_ns = nanoseconds() - start_ns;
  clock[0] = cycles;
  clock[1] = elapsed_ns;
  clock[2] = address;
}

__global__ void verify(const u64* chain, u32 lines, u32 hops, const u64* clock, u32* errors) {
  *errors = clock[2] != u64(chain + u64(hops) * jump_for(lines) % lines * WORDS_PER_LINE);
}
