description: Scales one array into another
source: STARTER.cu
kernel: STARTER_kernel
parameters:  # Each is an axis, as in grid.block=[128,256].
  block: 256
  factor: 2.0
let:
  n: footprint // 32  # Two arrays of float4 share the footprint.
buffers:  # They lie in grid.aperture: device, sysmem or peer.
  x: {size: 16 * n, random: uniform}
  y: {size: 16 * n}
args: [x, y, factor, n]
blocks: cdiv(n, block)
threads: block
check: {kernel: check_output, args: [x, y, factor, 4 * n, errors]}
bytes_moved: 32 * n  # What one launch has to read and write. It gives the bandwidth.
flops: 4 * n
