"""Built-in backends."""

import orbital_bench as ob
from orbital_bench.plugins.backends.cortex_m.plugin import CortexM
from orbital_bench.plugins.backends.eager import Torch
from orbital_bench.plugins.backends.onnxruntime.plugin import OnnxRuntime
from orbital_bench.plugins.backends.tensorrt.plugin import TensorRT


@ob.hookimpl
def register_backends(register: ob.Register) -> None:
    for backend in (Torch, OnnxRuntime, TensorRT, CortexM):
        register(backend)
