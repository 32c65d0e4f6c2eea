#include <ATen/cuda/CUDAContext.h>
#include <pybind11/pybind11.h>

void launch(float *values, cudaStream_t stream);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("double", [](long address) {
    launch(reinterpret_cast<float *>(address), at::cuda::getCurrentCUDAStream());
  });
}
