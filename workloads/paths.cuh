// The ways in which an SM reaches memory. PATH names one, and WIDTH is the bytes of a thread's access.
#pragma once
#include "walk.cuh"

enum Path {
  via_ca, via_cg, via_cs, via_lu, via_cv, via_nc, via_no_allocate, via_volatile, via_wb, via_wt,
  via_cp_async, via_tma, via_texture, via_constant, via_shared, via_cluster
};
#define PASTED(left, right) left##right
#define PREFIXED(prefix, word) PASTED(prefix, word)
constexpr Path path = PREFIXED(via_, PATH);
constexpr bool is_in_shared = path == via_shared || path == via_cluster;
constexpr bool is_on_chip = is_in_shared || path == via_constant;
// These copy global memory to shared memory, where a thread then reads it.
constexpr bool is_staged = path == via_cp_async || path == via_tma;

#define PTX_cs "ld.global.cs"
#define PTX_lu "ld.global.lu"
#define PTX_cv "ld.global.cv"
#define PTX_no_allocate "ld.global.L1::no_allocate"
#define PTX_constant "ld.const"
#define PTX_shared "ld.shared"
#define PTX_cluster "ld.shared::cluster"
#define PTX_cp_async PTX_shared
#define PTX_tma PTX_shared

#define STORE_wb "st.global.wb"
#define STORE_cg "st.global.cg"
#define STORE_cs "st.global.cs"
#define STORE_wt "st.global.wt"
#define STORE_volatile "st.volatile.global"
#define STORE_shared "st.shared"
#define STORE_cluster "st.shared::cluster"
#define STORE_tma STORE_shared

#if CLUSTERED
#define IN_PAIRS __cluster_dims__(2, 1, 1)
#else
#define IN_PAIRS
#endif

constexpr u32 CONSTANT_BYTES = 65536;
__constant__ uint4 table[path == via_constant ? CONSTANT_BYTES / 16 : 1];
extern __shared__ uint4 shared[];

__device__ inline u32 address_in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Where this path's memory starts, in its own address space. A cluster's is the shared memory of block `rank`.
__device__ inline u64 start_of(const void* buffer, u32 rank) {
  u32 start = address_in_shared(shared);
#if CLUSTERED
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(start) : "r"(rank));
#endif
  return is_in_shared ? start : path == via_constant ? __cvta_generic_to_constant(table) : path == via_texture ? 0 : u64(buffer);
}

// For the blocks that share this path's memory.
__device__ inline void synchronize() {
#if CLUSTERED
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

template <u32 BYTES>
__device__ void copy_async(u32 target, u64 source) {
  // Only a copy of 16 bytes can go past L1.
  if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(source), "n"(BYTES) : "memory");
}

// Tells when one thread's bulk copies have landed in shared memory.
struct Arrivals {
  u32 barrier, phase = 0;

  __device__ void start() const {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  }

  __device__ void copy(u32 target, u64 source, u32 bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(target),
        "l"(source), "r"(bytes), "r"(barrier)
        : "memory");
  }

  __device__ void wait() {
    for (u32 is_done = 0; !is_done;)
      asm volatile("{.reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done;}"
                   : "=r"(is_done) : "r"(barrier), "r"(phase) : "memory");
    phase ^= 1;
  }
};

// What `self_timed` reads.
struct Clocks {
  u64 cycles, nanoseconds;

  __device__ static Clocks now() {
    Clocks clocks;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(clocks.nanoseconds)::"memory");
    clocks.cycles = clock64();
    return clocks;
  }

  __device__ Clocks elapsed() const {
    const u64 end = clock64();
    return {end - cycles, now().nanoseconds - nanoseconds};
  }
};
