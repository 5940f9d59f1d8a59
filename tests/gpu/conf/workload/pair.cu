__global__ void produce(int* data) { data[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

__global__ void consume(const int* data, int* never) {
  if (data[blockIdx.x * blockDim.x + threadIdx.x] < 0) *never = 1;
}
