// y = a * x + y, with ITEMS elements a thread.

__global__ void fill(float* x, float* y, unsigned int n) {
  for (unsigned int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    x[i] = i % 1024;
    y[i] = 1;
  }
}

__global__ void saxpy(const float* x, float* y, float a, unsigned int n) {
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const unsigned int i = (blockIdx.x * ITEMS + item) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
  }
}

__global__ void verify(const float* y, float a, unsigned int n, unsigned int* errors) {
  for (unsigned int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    if (y[i] != fmaf(a, i % 1024, 1)) atomicAdd(errors, 1);
}
