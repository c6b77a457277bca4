"""A suite's `profiling:` block."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from orbital_bench.deploy.board.engine import Platform, Precision
from orbital_bench.errors import InputError
from orbital_bench.extension.fields import ByName
from orbital_bench.extension.kinds.backend import Backend
from orbital_bench.options import Options

Form = Literal["folded", "unfolded"]


class Target(Options):
    """A backend, and the precisions to measure on it."""

    backend: Annotated[Backend, ByName(Backend)]
    precisions: tuple[Precision, ...] = Field(("fp32", "int8"), min_length=1)
    """int8 is measured on the QAT variants, and the others on the rest."""
    otherwise: Target | None = None
    """What to measure where this backend is absent. The run says so. Without it, absence is an error."""


class Jetson(Options):
    """The state that a Jetson should be in. A measurement taken in another is marked."""

    power_mode: str | None = None
    """As `nvpmodel -q` names it, such as MAXN_SUPER."""
    fixed_clocks: bool | None = None
    """Whether `jetson_clocks` has pinned the CPU, GPU and memory clocks."""


@dataclass(frozen=True)
class Availability:
    ready: tuple[tuple[Target, Platform], ...]
    """What this machine measures."""
    absent: tuple[tuple[Target, str], ...]
    """The targets that gave way to their `otherwise`, each with the reason."""


class Profiling(Options):
    """How the exported decoders are measured, one trial at a time."""

    targets: tuple[Target, ...] = Field(
        default_factory=lambda: (Target.model_validate({"backend": "onnxruntime"}),), min_length=1
    )
    graphs: tuple[Form, ...] = Field(("folded",), min_length=1)
    """`unfolded` is the graph layer for layer, as in the paper. A QAT variant keeps the form it learned."""
    runs: int = Field(5, ge=1, le=1000)
    seconds: float = Field(60, gt=0, le=3600)
    """The length of each run."""
    warm_up: float = Field(5, ge=0, le=3600)
    """Seconds of inference before the first run."""
    jetson: Jetson = Jetson()

    def availability(self) -> Availability:
        """Which targets this machine measures. Raises `InputError` if one can be neither met nor replaced."""
        ready, absent = [], []
        for index, target in enumerate(self.targets):
            place = f"profiling.targets.{index}"
            while True:
                try:
                    platform = target.backend.platform()
                    break
                except InputError as error:
                    if target.otherwise is None:
                        raise InputError(f"{place}: {error}") from error
                    absent.append((target, str(error)))
                    target, place = target.otherwise, f"{place}.otherwise"
            if lacking := [each for each in target.precisions if each not in platform.precisions]:
                raise InputError(
                    f"{place}.precisions: {platform.runtime} does not compute in {lacking[0]} on "
                    f"{platform.device}; choose from {', '.join(platform.precisions)}"
                )
            if platform.stand_in:
                raise InputError(f"{place}: {platform.runtime} is a stand-in, so its figures mean nothing")
            ready.append((target, platform))
        return Availability(tuple(ready), tuple(absent))
