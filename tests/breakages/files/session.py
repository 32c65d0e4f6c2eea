"""Fails if ONNX Runtime cannot load its CUDA provider. With no GPU, using it fails later."""

import subprocess
import sys

CODE = """
import onnxruntime
from onnxruntime.datasets import get_example

providers = onnxruntime.get_available_providers()
assert "CUDAExecutionProvider" in providers, providers
onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
"""
log = subprocess.run([sys.executable, "-c", CODE], stderr=subprocess.PIPE, text=True).stderr
sys.stderr.write(log)
sys.exit("cannot open shared object" in log or "AssertionError" in log or "ImportError" in log)
