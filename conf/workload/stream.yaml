description: Bandwidth through any path, with any width and any number of bytes in flight
pattern: stream
source: stream.cu
kernel: stream
parameters:
  path: {default: cg, values: [ca, cg, cs, lu, cv, nc, no_allocate, volatile, wb, wt, cp_async, tma, texture, constant, shared, cluster]}
  direction: {default: read, values: [read, write]}
  width: {default: 16, values: [4, 8, 16]}
  accesses: {default: 4, values: [1, 2, 4, 8]}
  threads: {default: 1024, min: 32, max: 1024}
  blocks: {default: 0, min: 0, max: 65536}
  loops: {default: 1, min: 1, max: 1000000}
let:
  writes: direction == 'write'
  in_shared: path in ('shared', 'cluster')
  on_chip: in_shared or path == 'constant'
  staged: path in ('cp_async', 'tma')
  grid: blocks or (sms // 2 * 2 if path == 'cluster' else sms)
  in_flight: grid * threads * accesses * width
  group: 32 * accesses * width
  groups: footprint // group
  words: groups * group // 4
  # How many groups a warp goes over in one loop.
  own_groups: groups if on_chip else cdiv(groups * group, in_flight)
  moved: groups * loops * (in_flight if on_chip else group)
  sectors: moved // 32
  dynamic_bytes: 4 * words if in_shared else (threads * accesses * width + 256) * staged
  past_l1: path in ('cg', 'cv', 'volatile', 'tma') or (path == 'cp_async' and width == 16)
  fits_l1: not (writes or past_l1 or path in ('lu', 'no_allocate')) and footprint <= 0.9 * grid * shared_bytes_per_sm
  # What each block moves in a few hundred microseconds, so that the start of a launch weighs under 1%.
  sustained: 2 ** 20 if path == 'constant' else 2 ** 25 if path == 'shared' or fits_l1 else 2 ** 23
  visits: min(sustained // (threads * accesses * width), 2048 if on_chip or fits_l1 else 512)
requires:
  - {that: path != 'cp_async' or compute_capability >= 80, reason: cp.async needs compute capability 8.0}
  - {that: "path not in ('tma', 'cluster') or compute_capability >= 90", reason: TMA and clusters need compute capability 9.0}
  - {that: "not writes or path in ('wb', 'cg', 'cs', 'wt', 'volatile', 'tma', 'shared', 'cluster')", reason: this path only reads}
  - {that: "writes or path not in ('wb', 'wt')", reason: this path only writes}
  - {that: threads % 32 == 0, reason: threads must be whole warps}
  - {that: footprint >= (group if on_chip else in_flight), reason: the footprint is less than the bytes in flight}
  - {that: groups < 2 ** 31, reason: the footprint is too large}
  # Stores do not wait, and an SM merges those that come round again too soon.
  - {that: not writes or on_chip or loops == 1 or footprint >= 2 ** 15 * grid, reason: stores that loop need 32 KiB a block}
  - {that: path != 'constant' or footprint <= 65536, reason: a module has only 64 KiB of constant memory}
  - {that: "path != 'texture' or footprint <= min(2 ** 27 * width, 2 ** 31)", reason: the footprint is too large for a linear texture}
  - {that: dynamic_bytes <= shared_bytes_per_sm - 1024 * (compute_capability >= 80), reason: a block cannot have that much shared memory}
  - {that: aperture == 'device' or not on_chip, reason: shared and constant memory have no aperture}
  - {that: path != 'cluster' or grid % 2 == 0, reason: clusters need an even number of blocks}
defines:
  PATH: path
  WRITES: int(writes)
  WIDTH: width
  CHANNELS: width // 4
  ACCESSES: accesses
  TEXTURE: int(path == 'texture')
  CLUSTERED: int(path == 'cluster')
buffers:
  data: {size: 4 * words, copied_to: table}
textures:
  texels: {buffer: data, dtype: uint32, channels: width // 4, size: 4 * words if path == 'texture' else 0}
args: [data, groups, loops, texels, errors]
blocks: grid
threads: threads
shared_bytes: dynamic_bytes
setup: {kernel: fill, args: [data, words], blocks: 2 * sms, threads: 1024}
check: {kernel: verify, args: [data, words, errors], blocks: 2 * sms, threads: 1024}
repeat: loops
repeat_count: 1 if aperture == 'sysmem' and not fits_l1 else cdiv(visits, max(1, own_groups))
bytes_moved: moved
link_bytes: 0 if on_chip else moved if aperture == 'sysmem' and (writes or past_l1) else max(0, 4 * words - cache_bytes) * loops
expect:
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: -1 if writes or on_chip or path in ('tma', 'texture') else sectors
  l1tex__t_sectors_pipe_tex.sum: sectors if path == 'texture' else -1
  l1tex__t_sectors_pipe_lsu_mem_dshared.sum: sectors if path == 'cluster' else -1
  l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum: moved // 128 if path == 'shared' and not writes else -1
  l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum: (moved + 4 * words * grid) // 128 if path == 'shared' and writes else -1
  idc__requests.sum: moved // min(width, 8) if path == 'constant' else -1
  lts__t_sectors_srcunit_tex_op_read.sum: sectors if past_l1 and not writes else -1
  lts__t_sectors_srcunit_tex_op_write.sum: sectors if writes and not on_chip else -1
