// One 32-bit atomic OP on each 32-byte sector. Every thread has its own words, so the compiler
// cannot merge a warp's atomics into one, and every returned value is known.
#include "walk.cuh"

constexpr u32 WORDS_PER_SECTOR = 8;
enum Op { add, cas, red };

__global__ void fill(u32* words, u64 count) {
  for_each(count, [&](u64 index) { words[index * WORDS_PER_SECTOR] = index; });
}

__global__ void __launch_bounds__(THREADS, 1) atomic(u32* words, u64 count, u32 loops, u32* errors) {
  const Slice slice(count);
  u32* start = slice.start_in(words, WORDS_PER_SECTOR);
  u32 loop = 0, least = ~0u, most = 0;
  auto apply = [&](u64 offset) {
    u32* word = start + offset * WORDS_PER_SECTOR;
    const u32 fresh = slice.first + offset;
    u32 old = fresh + loop;
    if (OP == red) asm volatile("red.global.add.u32 [%0], 1;" ::"l"(word) : "memory");
    if (OP == add) asm volatile("atom.global.add.u32 %0, [%1], 1;" : "=r"(old) : "l"(word) : "memory");
    // The last loop restores the word, so that every swap of every launch succeeds.
    const u32 next = loop + 1 < loops ? old + 1 : fresh;
    if (OP == cas) asm volatile("atom.global.cas.b32 %0, [%1], %0, %2;" : "+r"(old) : "l"(word), "r"(next) : "memory");
    return old;
  };
  // Earlier launches have added the same to every word.
  auto note = [&](u64 offset, u32 old) {
    const u32 added = old - u32(slice.first + offset) - loop;
    least = min(least, added);
    most = max(most, added);
  };
  slice.walk(loops, apply, note, [&] { ++loop; });
  if (least < most) atomicAdd(errors, 1);
}

__global__ void verify(const u32* words, u64 count, u32 loops, u32* errors) {
  u32 wrong = 0;
  for_each(count, [&](u64 index) { wrong += words[index * WORDS_PER_SECTOR] != u32(index + (OP == cas ? 0 : loops)); });
  add_over_warp(errors, wrong);
}
