// Goes wrong in the way that `mode` names.
enum Mode { good, out_of_bounds, hang, wrong };

__global__ void faulty(volatile int* data, long long count) {
  const long long index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  data[MODE == out_of_bounds ? index + (1ll << 40) : index] = MODE == wrong ? 2 : 1;
  while (MODE == hang && data[index]) {}
}

__global__ void verify(const int* data, unsigned int* errors) { *errors = data[0] != 1; }
