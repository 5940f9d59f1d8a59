source: pair.cu
kernel: produce
buffers:
  data: {size: footprint}
args: [data]
blocks: footprint // 1024
threads: 256
then:
  - {kernel: consume, args: [data, errors]}
bytes_moved: 3 * footprint
