description: Latency of a warp's loads from shared memory, with `spacing` bytes from each lane's word to the next
pattern: chase
source: latency.cu
kernel: banks
parameters:
  spacing: {default: 4, min: 0}
requires:
  - {that: spacing % 4 == 0 and spacing <= 1024, reason: "banks takes a spacing that is a multiple of 4, up to 1,024"}
defines: {PATH: "'shared'", NARROW_LINKS: 1, TEXTURE: 0, CLUSTERED: 0}
buffers:
  trail: {size: 24, aperture: device}
args: [spacing, 1024, trail, errors]
blocks: 1
threads: 32
shared_bytes: 32 * spacing + 4
self_timed: {buffer: trail, accesses: 1024}
