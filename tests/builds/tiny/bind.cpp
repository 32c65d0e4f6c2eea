// Without <torch/extension.h>, which takes a minute to compile.
#include <ATen/core/Tensor.h>
#include <Python.h>
#include <torch/library.h>

void launch(float *x, int n);

at::Tensor twice(at::Tensor x) {
  if (x.is_cpu()) return x.mul(2);
  at::Tensor y = x.clone();
  launch(y.data_ptr<float>(), y.numel());
  return y;
}

TORCH_LIBRARY(tiny, m) { m.def("twice", twice); }

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
