"""Built-in backends."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.backends.eager import Torch
from orbital_bench.plugins.backends.onnxruntime.plugin import OnnxRuntime
from orbital_bench.plugins.backends.tensorrt.plugin import TensorRT


@hookimpl
def register_backends(register: Register) -> None:
    for backend in (Torch, OnnxRuntime, TensorRT):
        register(backend)
