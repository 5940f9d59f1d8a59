// The launches around a measured one. The timer knows them by the start of their names.

// Evicts by reading. A fill would leave dirty lines to be written back during the measurement.
extern "C" __global__ void cachesweep_flush(const uint4* scratch, unsigned long long count, unsigned int* never) {
  unsigned int seen = 0;
  const unsigned long long threads = (unsigned long long)gridDim.x * blockDim.x;
#pragma unroll 4
  for (unsigned long long index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += threads) {
    const uint4 value = __ldcg(scratch + index);
    seen |= value.x | value.y | value.z | value.w;
  }
  if (never) *never = seen;
}

extern "C" __global__ void cachesweep_spin(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
}

// In a trace, the kernels that follow this one are a run, up to the next kernel of this file.
extern "C" __global__ void cachesweep_mark() {}

extern "C" __global__ void cachesweep_empty() {}
