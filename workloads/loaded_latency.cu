// One thread times dependent loads on an SM of its own, while the other SMs stream.
#include "stream.cu"

constexpr u32 LINE_WORDS = 16, HOPS = 8;

struct Probe {
  Clocks clocks;  // Scaled to `accesses` hops.
  u32 finished;   // How many blocks have streamed to their end, over all launches.
};

__global__ void link(u32* data, u64 words, u64* chain, u32 lines, u32 jump, Probe* probe) {
  for_each(words, [&](u64 word) { data[word] = word; });
  for_each(lines, [&](u64 line) { chain[line * LINE_WORDS] = u64(chain + (line + jump) % lines * LINE_WORDS); });
  if (!blockIdx.x && !threadIdx.x) *probe = {};
}

// It stops when the first block has ended, and leaves out its first hops, so all that it times are under the full load.
__device__ inline void time_hops(const u64* chain, u32 accesses, Probe* probe, u32* errors) {
  const volatile u32* finished = &probe->finished;
  const u32 before = *finished / (gridDim.x - 1) * (gridDim.x - 1);
  Clocks total = {};
  u64 turns = 0;
  do {
    const Clocks start = Clocks::now();
#pragma unroll
    for (u32 hop = 0; hop < HOPS; ++hop) chain = (const u64*)__ldcg(chain);
    if (!chain) return;
    const Clocks turn = start.elapsed();
    if (turns++) total = {total.cycles + turn.cycles, total.nanoseconds + turn.nanoseconds};
  } while (*finished == before);
  if (turns < 3) *errors = 1;
  const u64 hops = max(turns - 1, 1ull) * HOPS;
  probe->clocks = {total.cycles * accesses / hops, total.nanoseconds * accesses / hops};
}

__global__ void __launch_bounds__(THREADS, 1)
    loaded(const void* data, u32 groups, u32 loops, const u64* chain, u32 accesses, Probe* probe, u32* errors) {
  if (blockIdx.x == gridDim.x - 1) {
    if (!threadIdx.x) time_hops(chain, accesses, probe, errors);
    return;
  }
  if (!Stream(data, groups, gridDim.x - 1).is_right_after(loops, 0)) *errors = 1;
  __syncthreads();
  if (!threadIdx.x) atomicAdd(&probe->finished, 1);
}
