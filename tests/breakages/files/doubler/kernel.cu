__global__ void twice(float *values) { values[threadIdx.x] *= 2; }

void launch(float *values, cudaStream_t stream) { twice<<<1, 32, 0, stream>>>(values); }
