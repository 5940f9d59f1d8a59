// The launches around a measured one.

// Evicts by reading. A fill would leave dirty lines to be written back during the measurement.
__global__ void flush(const uint4* scratch, unsigned long long count, unsigned int* never) {
  unsigned int seen = 0;
  const unsigned long long threads = (unsigned long long)gridDim.x * blockDim.x;
#pragma unroll 4
  for (unsigned long long index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += threads) {
    const uint4 value = __ldcg(scratch + index);
    seen |= value.x | value.y | value.z | value.w;
  }
  if (never) *never = seen;
}

// Keeps the stream busy, without touching memory, while the host queues what follows.
__global__ void hold(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
}

__global__ void empty() {}
