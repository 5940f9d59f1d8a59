description: Latency through any path, with any spacing between the links of the chain
pattern: chase
source: latency.cu
kernel: latency
parameters:
  path: {default: ca, values: [ca, cg, cs, lu, cv, nc, no_allocate, volatile, cp_async, tma, texture, constant, shared, cluster]}
  spacing: {default: 128, min: 4}
  order: {default: scattered, values: [scattered, sequential]}
  lap: {default: later, values: [later, first]}
  shared_kib: {default: 0, min: 0}
  then_through: {default: none, values: [none, ca, nc, texture]}
let:
  count: footprint // spacing
  in_shared: path in ('shared', 'cluster')
  staged: path in ('cp_async', 'tma')
  narrow: in_shared or path in ('texture', 'constant')
  # Near the golden ratio of the count, any stretch of the chain samples the whole buffer evenly.
  jump: 1 if order == 'sequential' else coprime(count, 0.618 * count)
  is_first: lap == 'first' or cache_control == 'all'
  continues: not is_first and count > 2 ** 15 and footprint > 2 ** 20
  visits: 0 if is_first or continues else 2 * count
  # Links touched longer ago than this have left every cache.
  warm_visits: min(2 * count, max(2 ** 17, 4 * cache_bytes // 32)) if continues else min(count, 2048)
  # A second lap would find what the first has loaded. 16 hops go into a rehearsal.
  hops: min(1024, (count - 16) // 16 * 16) if is_first or then_through != 'none' else 1024
  other: 1 if then_through == 'ca' else 2 if then_through == 'nc' else 3
  other_first: cdiv(footprint, 4096) * 4096 if then_through != 'none' else 0
  other_bytes: 4 * shared_bytes_per_sm if then_through != 'none' else 0
  size: max(footprint, other_first + other_bytes)
  dynamic_bytes: max(1024 * shared_kib, footprint if in_shared else 32 * staged)
requires:
  - {that: path != 'cp_async' or compute_capability >= 80, reason: cp.async needs compute capability 8.0}
  - {that: "path not in ('tma', 'cluster') or compute_capability >= 90", reason: TMA and clusters need compute capability 9.0}
  - {that: spacing % (4 if narrow else 16 if staged else 8) == 0, reason: "spacing must be a multiple of 8, of 16 for cp_async and tma, or of 4 on the chip and for textures"}
  - {that: count >= 1 and hops >= 16, reason: the footprint holds too few links}
  - {that: count < 2 ** 31 and other_first < 2 ** 31, reason: the footprint holds too many links}
  - {that: path != 'constant' or footprint <= 65536, reason: a module has only 64 KiB of constant memory}
  - {that: "'texture' not in (path, then_through) or size <= 2 ** 29", reason: a linear texture holds 2 ** 27 texels}
  - {that: dynamic_bytes <= shared_bytes_per_sm - 1024 * (compute_capability >= 80), reason: a block cannot have that much shared memory}
  - {that: aperture == 'device' or not (in_shared or path == 'constant'), reason: shared and constant memory have no aperture}
defines: {PATH: path, NARROW_LINKS: int(narrow), TEXTURE: int(path == 'texture'), CLUSTERED: int(path == 'cluster')}
buffers:
  chain: {size: size, copied_to: table}
  trail: {size: 24, aperture: device}
textures:
  texels: {buffer: chain, dtype: uint32, size: "size // 4 * 4 if 'texture' in (path, then_through) else 0"}
args: [chain, spacing, count, jump, visits, hops, continues, -1, other, other_first, other_bytes, texels, trail, errors]
blocks: 2 if path == 'cluster' else 1
threads: 1024
shared_bytes: dynamic_bytes
carveout: 0  # The least that holds the block, which leaves L1 the most.
setup: {kernel: link, args: [chain, spacing, count, jump, other_first, other_bytes, trail], blocks: sms}
warm_up: {kernel: lap, args: [chain, spacing, count, jump, warm_visits, -1, texels, errors]}
self_timed: {buffer: trail, accesses: hops}
