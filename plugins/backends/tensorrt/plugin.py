"""The `tensorrt` backend."""

from typing import Literal

from pydantic import Field

import orbital_bench as ob
from orbital_bench.plugins.backends.tensorrt import runtime


class TensorRT(ob.Backend):
    """TensorRT 10.3 to 11, on a Jetson or another NVIDIA GPU. It has not yet run on hardware."""

    name = "tensorrt"
    portable = runtime.__name__

    cuda_graph: bool = True
    """Replay the copies and the kernels as one CUDA graph. If capture fails, so does the measurement."""
    typing: Literal["auto", "strong", "weak"] = "auto"
    """Strong takes each layer's precision from the file; weak lets TensorRT choose, and is gone in 11.

    `auto` is strong from 10.12, where NVIDIA calls it complete.
    """
    grouped: bool = Field(True, exclude_if=bool)
    """False gives it an equal graph without grouped convolutions, which TensorRT may fail to build."""

    def takes_groups(self) -> bool:
        return self.grouped

    def usual_precisions(self) -> tuple[ob.Precision, ...]:
        return ("fp16", "int8")

    def platform(self) -> ob.Platform:
        return runtime.platform(self.cuda_graph, self.typing, self.grouped)

    def load(self, graph: ob.Graph) -> ob.Engine:
        return runtime.load(graph, self.cuda_graph, self.typing, self.grouped)
