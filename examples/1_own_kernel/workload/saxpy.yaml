source: saxpy.cu
kernel: saxpy
parameters:  # Each becomes an axis: grid.block=[128,256]
  a: 2.0
  block: 256
  items: 4
  y_in: {default: device, values: [device, sysmem, peer]}
let:
  n: footprint // 8
defines: {ITEMS: items}
buffers:
  x: {size: 4 * n}  # Follows grid.aperture.
  y: {size: 4 * n, aperture: y_in}
args: [x, y, a, n]
blocks: cdiv(n, block * items)
threads: block
setup: {kernel: fill, args: [x, y, n]}
check: {kernel: verify, args: [y, a, n, errors]}
bytes_moved: 12 * n
link_bytes: max(0, 4 * n - cache_bytes)  # Of x, whatever the caches keep.
expect:
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: 2 * cdiv(n, 8)
