"""The `onnxruntime` backend."""

from typing import Literal

from pydantic import Field

import orbital_bench as ob
from orbital_bench.plugins.backends.onnxruntime import runtime


class OnnxRuntime(ob.Backend):
    """ONNX Runtime, held to one execution provider."""

    name = "onnxruntime"
    libraries = ("onnxruntime", "onnxruntime-gpu")
    portable = runtime.__name__

    provider: Literal["cpu", "cuda", "tensorrt"] = "cpu"
    """The last two need the `onnxruntime-gpu` extra."""
    threads: int = Field(1, ge=1, le=256)
    grouped: bool = Field(True, exclude_if=bool)
    """False gives it an equal graph without grouped convolutions, which TensorRT may fail to build."""
    integer_kernels: bool = Field(True, exclude_if=bool)
    """As in a default session. False multiplies INT8 values as floats on the CPU, which is quicker."""

    def takes_groups(self) -> bool:
        return self.grouped

    def usual_precisions(self) -> tuple[ob.Precision, ...]:
        return runtime.PRECISIONS[self.provider]

    def platform(self) -> ob.Platform:
        return runtime.platform(self.provider, self.threads, self.grouped, self.integer_kernels)

    def load(self, graph: ob.Graph) -> ob.Engine:
        return runtime.load(graph, self.provider, self.threads, self.grouped, self.integer_kernels)
