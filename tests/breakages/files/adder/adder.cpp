#include <torch/extension.h>

torch::Tensor add(torch::Tensor a, torch::Tensor b) {
  TORCH_WARN_ONCE("adding");
  return torch::zeros_like(a) + a + b;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("add", &add); }
