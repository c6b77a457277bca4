"""What a backend is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from orbital_bench.errors import InputError

if TYPE_CHECKING:
    import numpy as np

Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Graph:
    """An exported decoder. At every precision it takes float32 trials and gives float32 logits."""

    precision: Precision
    onnx: bytes
    """The file that ships."""
    wide_onnx: bytes
    """The file before FP16 was written into it, for a runtime that is told the precision by a flag."""
    wide_nodes: tuple[str, ...]
    """The nodes that such a runtime must keep in FP32, because they could overflow."""
    module: Any = None
    """The torch module that was exported. A board has none."""


@dataclass(frozen=True)
class Platform:
    """Where a backend runs. It names every measurement, and is part of its cache key."""

    device: str
    runtime: str
    precisions: tuple[Precision, ...]
    gpu_uuid: str | None = None
    """Which GPU's energy counter to read. None on a CPU."""
    stand_in: bool = False
    """The runtime is an imitation. What it measures is refused by every result."""

    def require(self, precision: str) -> None:
        if precision not in self.precisions:
            raise InputError(
                f"{self.runtime} does not compute in {precision} on {self.device}; "
                f"choose from {', '.join(self.precisions)}"
            )


@dataclass(frozen=True)
class Engine:
    infer: Callable[[np.ndarray], np.ndarray]
    """From one trial `(1, channels, samples)` to its logits `(1, classes)`, both in host memory."""
    facts: dict[str, Any] = field(default_factory=dict)
    """How it was built, as JSON. Tables show `layer_precisions` (a count of each), `reformats` and `notes`.

    A `log` stays out of the summary.
    """
    close: Callable[[], object] = lambda: None
