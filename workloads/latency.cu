// One thread follows a chain of links through PATH, and times itself.
#include "paths.cuh"

// A link is the next one's address, or for a texture its index, so that a hop is one instruction.
#if NARROW_LINKS
using Link = u32;
#define LINK ".u32 %0, [%1];"
#define REGISTER "r"
#else
using Link = u64;
#define LINK ".u64 %0, [%1];"
#define REGISTER "l"
#endif

constexpr u32 UNROLLED = 16;
constexpr Link NOWHERE = ~Link(0);

// Each link leads `jump` links on. That has no factor in common with their count, so they make one cycle.
struct Chain {
  char* buffer;
  u64 spacing;
  u32 count, jump;

  __device__ u32 after(u32 index, u64 hops) const { return (index + hops % count * jump) % count; }

  __device__ Link link_to(u32 index) const { return (start_of(buffer, 1) + index * spacing) / (path == via_texture ? 4 : 1); }

  __device__ void write(char* memory, u32 index) const { *(Link*)(memory + index * spacing) = link_to(after(index, 1)); }
};

struct Trail {
  Clocks clocks;
  u32 position;
};

__device__ inline Link load(Link link, cudaTextureObject_t texels) {
#if TEXTURE
  return tex1Dfetch<u32>(texels, link);
#else
  asm volatile(PTX_LOAD(PATH) LINK : "=" REGISTER(link) : REGISTER(link) : "memory");
  return link;
#endif
}

__device__ inline Link follow(Link link, cudaTextureObject_t texels, Arrivals& arrivals) {
  const u32 landing = address_in_shared(shared);
  if constexpr (path == via_cp_async) {
    copy_async<16>(landing, link);
    asm volatile("cp.async.wait_all;" ::: "memory");
  } else if constexpr (path == via_tma) {
    arrivals.copy(landing, link, 16);
    arrivals.wait();
  }
  return load(is_staged ? landing : link, texels);
}

// The first turn is a short rehearsal, which loads the instructions.
template <class Follow>
__device__ Clocks time_hops(Link& link, u32 hops, Follow follow) {
  Clocks clocks;
#pragma unroll 1
  for (u32 turn = 0; turn < 2; ++turn) {
    const Clocks start = Clocks::now();
#pragma unroll 1
    for (u32 left = turn ? hops / UNROLLED : 1; left; --left)
#pragma unroll
      for (u32 hop = 0; hop < UNROLLED; ++hop) link = follow(link);
    // Asking makes the clock wait for the last load.
    clocks = link == NOWHERE ? Clocks{} : start.elapsed();
  }
  return clocks;
}

// Touches the `visits` links that lead up to the chain's start, a few at a time and in the chain's order.
// That leaves the caches as so many hops would, in a small part of the time.
__device__ inline bool touch(const Chain& chain, u32 visits, cudaTextureObject_t texels) {
  const u32 lanes = min(max(chain.count / 64, 1), THREADS), step = chain.after(0, lanes);
  bool is_lost = false;
  u32 index = chain.after(0, chain.count - visits % chain.count + threadIdx.x);
  for (u32 visit = threadIdx.x; threadIdx.x < lanes && visit < visits; visit += lanes) {
    const Link link = chain.link_to(index);
    is_lost |= (is_staged ? __ldcg((const Link*)u64(link)) : load(link, texels)) == NOWHERE;
    // The next load waits for this one, or lanes would run far ahead of each other.
    index += step + is_lost;
    if (index >= chain.count) index -= chain.count;
  }
  return is_lost;
}

// Reads other data through another path. Where the two share a cache, the chain is gone afterwards.
// It reads each word three times, since L1 keeps lines that were hit ahead of those that only stream through.
__device__ inline bool pass_through(Path other, const char* buffer, u32 first, u32 bytes, cudaTextureObject_t texels) {
  u32 zero = 0;
  for (u32 word = (first + threadIdx.x * 32) / 4; word < (first + bytes) / 4; word += THREADS * 8)
    for (u32 turn = 0; turn < 3; ++turn) {
      const u32* address = (const u32*)buffer + word + zero;
      zero |= other == via_ca ? __ldca(address) : other == via_nc ? __ldg(address) : tex1Dfetch<u32>(texels, word + zero);
    }
  return zero;
}

// With `sm` of 0 or more, every SM gets a block and one of them works. The others wait until all have been placed.
__device__ inline bool is_chosen(int sm) {
  if (sm < 0) return !blockIdx.x;
  u32 own;
  asm("mov.u32 %0, %%smid;" : "=r"(own));
  for (const long long start = clock64(); own != sm && clock64() - start < 4000;) {}
  return own == sm;
}

__global__ void link(char* buffer, u64 spacing, u32 count, u32 jump, u32 other_first, u32 other_bytes, Trail* trail) {
  const Chain chain = {buffer, spacing, count, jump};
  for_each(count, [&](u64 index) { chain.write(buffer, index); });
  for_each(other_bytes / 4, [&](u64 word) { ((u32*)(buffer + other_first))[word] = 0; });
  if (!blockIdx.x && !threadIdx.x) *trail = {};
}

__global__ void __launch_bounds__(THREADS, 1)
    lap(char* buffer, u64 spacing, u32 count, u32 jump, u32 visits, int sm, cudaTextureObject_t texels, u32* errors) {
  if (is_chosen(sm) && !is_in_shared && touch({buffer, spacing, count, jump}, visits, texels)) *errors = 1;
}

// A launch starts with L1 and the constant caches empty, so it fills them itself with `visits`. A chain that is too long
// for that `continues` where the last launch stopped.
__global__ void IN_PAIRS __launch_bounds__(THREADS, 1)
    latency(char* buffer, u64 spacing, u32 count, u32 jump, u32 visits, u32 hops, bool continues, int sm, u32 other,
            u32 other_first, u32 other_bytes, cudaTextureObject_t texels, Trail* trail, u32* errors) {
  const Chain chain = {buffer, spacing, count, jump};
  if (is_in_shared) {
    for (u32 index = threadIdx.x; index < count; index += THREADS) chain.write((char*)shared, index);
    synchronize();
  }
  if (!is_chosen(sm)) {
    if (path == via_cluster) synchronize();
    return;
  }
  const bool is_lost = __syncthreads_or(touch(chain, visits, texels));
  const Path by = other == 1 ? via_ca : other == 2 ? via_nc : via_texture;
  if (__syncthreads_or(pass_through(by, buffer, other_first, other_bytes, texels)) || is_lost) *errors = 1;
  // Lanes that stayed would make the timed one yield to them.
  if (threadIdx.x) return;
  Arrivals arrivals = {address_in_shared(shared + 1)};
  if constexpr (path == via_tma) arrivals.start();
  const u32 first = continues ? __ldcg(&trail->position) : 0, last = chain.after(first, UNROLLED + hops);
  // The compiler must not know that the address is the whole warp's, or it would use the uniform datapath.
  u32 lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  Link link = chain.link_to(first) + lane;
  *trail = {time_hops(link, hops, [&](Link at) { return follow(at, texels, arrivals); }), last};
  if (link != chain.link_to(last)) *errors = 1;
  if (path == via_cluster) synchronize();
}

// Each lane of a warp hops on a word of shared memory of its own, which holds its own address.
__global__ void banks(u32 spacing, u32 hops, Trail* trail, u32* errors) {
  Link* word = (Link*)((char*)shared + threadIdx.x * spacing);
  *word = address_in_shared(word);
  __syncwarp();
  Link link = *(volatile Link*)word;
  const Clocks clocks = time_hops(link, hops, [](Link at) { return load(at, 0); });
  if (link != address_in_shared(word)) *errors = 1;
  if (!threadIdx.x) trail->clocks = clocks;
}

// No block ran on the chosen SM where, as under MIG, the SMs are numbered otherwise.
__global__ void has_run(const Trail* trail, u32* errors) {
  if (!trail->clocks.cycles) *errors = 1;
}
