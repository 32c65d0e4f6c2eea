from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

# C++14, as old repositories ask, and as no PyTorch since 2.1 compiles.
flags = {"cxx": ["-std=c++14"], "nvcc": ["-std=c++14"]}
setup(
    name="tiny",
    version="1.0",
    packages=["tiny"],
    install_requires=["torch", "six"],
    ext_modules=[CUDAExtension("tiny._C", ["bind.cpp", "kernel.cu"], extra_compile_args=flags)],
    cmdclass={"build_ext": BuildExtension},
)
