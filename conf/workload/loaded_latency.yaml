description: Latency of one thread's loads while the other SMs read the footprint, and the bandwidth that they get
pattern: stream
source: loaded_latency.cu
kernel: loaded
parameters:
  accesses: {default: 4, values: [1, 2, 4, 8]}
  threads: {default: 1024, min: 32, max: 1024}
  blocks: {default: 0, min: 0, max: 65536}
let:
  readers: blocks or sms - 1
  in_flight: readers * threads * accesses * 16
  groups: footprint // (512 * accesses)
  words: groups * 128 * accesses
  own_groups: max(1, footprint // in_flight)
  # The probe makes about as many hops as a reader makes visits.
  loops: cdiv(64 if aperture == 'sysmem' else 256, own_groups)
  # Under a light load, a short chain would come round again before the stream has pushed it out of L2.
  lines: 4096 if footprint <= l2_bytes else max(4096, min(2 * own_groups * loops, 4 * l2_bytes // in_flight))
requires:
  - {that: threads % 32 == 0, reason: threads must be whole warps}
  - {that: readers < sms, reason: the probe needs an SM of its own}
  - {that: footprint >= in_flight, reason: the footprint is less than the bytes in flight}
defines: {PATH: "'cg'", WRITES: 0, WIDTH: 16, ACCESSES: accesses, TEXTURE: 0, CLUSTERED: 0}
buffers:
  data: {size: 4 * words}
  chain: {size: 128 * lines}
  probe: {size: 24, aperture: device}
args: [data, groups, loops, chain, 1024, probe, errors]
blocks: readers + 1
threads: threads
setup: {kernel: link, args: [data, words, chain, lines, "coprime(lines, 0.618 * lines)", probe], blocks: 2 * sms, threads: 1024}
self_timed: {buffer: probe, accesses: 1024}
bytes_moved: 4 * words * loops
link_bytes: 4 * words * loops if aperture == 'sysmem' else max(0, 4 * words - cache_bytes) * loops
