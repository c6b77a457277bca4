"""A suite's `profiling:` block."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.board.engine import Platform, Precision
from orbital_bench.deploy.emulator import Emulator
from orbital_bench.errors import InputError
from orbital_bench.extension.fields import ByName
from orbital_bench.options import Options

Form = Literal["folded", "unfolded"]
# Every latency is kept for the percentiles, and an hour of them fills a few hundred megabytes.
LONGEST = 3600
FALLBACK_SECONDS, FALLBACK_WARM_UP = 2.0, 0.5
ON_A_BOARD = ". To measure on another machine, use `orbital-bench profile RUN --bundle DIR`"


class Deployment(Options):
    """A backend, and the precisions to measure on it."""

    backend: Annotated[Backend, ByName(Backend)]
    precisions: tuple[Precision, ...] = Field(
        default_factory=lambda given: given["backend"].usual_precisions() if given else (), min_length=1
    )
    """int8 is measured on the QAT variants, and the others on the rest. By default, the backend's usual."""
    otherwise: Fallback | None = None
    """What to measure where this backend is absent. The run says so. Without it, absence is an error."""
    optional: bool = Field(False, exclude_if=operator.not_)
    """Where this backend is absent, or cannot take the front end, the run goes on without it and says so."""

    @property
    def emulated(self) -> bool:
        return isinstance(self.backend, Emulator)

    def platform(self, preprocessing: Preprocessing) -> Platform:
        if self.emulated and not preprocessing.causal:
            raise InputError(
                f"the {self.backend.name} backend runs a streaming decoder, and this front end reads later "
                "samples; train with `preprocessing: {causal: true}`"
            )
        return self.backend.platform()

    def chain(self) -> list[Deployment]:
        """This deployment, and each that may take its place."""
        return [self, *(self.otherwise.chain() if self.otherwise else [])]


class Fallback(Deployment):
    """It is not the device that the suite is about, so it is timed briefly."""

    seconds: float | None = Field(None, gt=0)
    """The length of each run. By default the block's, up to 2, the shortest whose power is measured."""
    warm_up: float | None = Field(None, ge=0, le=LONGEST)
    """By default the block's, up to half a second."""


class Jetson(Options):
    """The state that a Jetson should be in. A measurement taken in another is marked."""

    power_mode: str | None = None
    """As `nvpmodel -q` names it, such as MAXN_SUPER."""
    fixed_clocks: bool | None = None
    """Whether `jetson_clocks` has pinned the CPU, GPU and memory clocks."""


@dataclass(frozen=True)
class Availability:
    ready: tuple[tuple[Deployment, Platform], ...]
    """What this machine measures."""
    substitutions: tuple[str, ...]
    """A line to show for each target that gave way to its `otherwise`, or was skipped."""


class Profiling(Options):
    """How the exported decoders are measured, one trial at a time."""

    targets: tuple[Deployment, ...] = Field(
        default_factory=lambda: (Deployment.model_validate({"backend": "onnxruntime"}),), min_length=1
    )
    graphs: tuple[Form, ...] = Field(("folded",), min_length=1)
    """`unfolded` is the graph layer for layer, as in the paper. A QAT variant keeps the form it learned."""
    runs: int = Field(5, ge=1, le=1000)
    seconds: float = Field(60, gt=0)
    """The length of each run."""
    warm_up: float = Field(5, ge=0, le=LONGEST)
    """Seconds of inference before the first run."""
    jetson: Jetson = Jetson()

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        longest = max(self.runs * self.on(one).seconds for target in self.targets for one in target.chain())
        if longest > LONGEST:
            raise ValueError(f"runs × seconds is {longest:g}, and the limit is {LONGEST}")
        return self

    def on(self, deployment: Deployment) -> Self:
        """This block, with the timing that a deployment gets."""
        if not isinstance(deployment, Fallback):
            return self
        brief = {
            "seconds": min(self.seconds, FALLBACK_SECONDS),
            "warm_up": min(self.warm_up, FALLBACK_WARM_UP),
        }
        return self.model_copy(update=brief | deployment.model_dump(include=set(brief), exclude_none=True))

    @property
    def duration(self) -> float:
        """Seconds for one export."""
        return self.warm_up + self.runs * self.seconds

    def timing(self) -> dict[str, Any]:
        """The arguments of the measuring loop."""
        return self.model_dump(include={"runs", "seconds", "warm_up"})

    def method(self) -> dict[str, Any]:
        """How each export is measured, without what is measured or where."""
        return self.model_dump(exclude={"targets", "graphs"})

    def availability(self, preprocessing: Preprocessing, option: str | None = None) -> Availability:
        """Which targets this machine measures. Raises `InputError` if a required one cannot be.

        `option` is what the user typed, where the target came from the command line.
        """
        ready, substitutions = [], []
        for index, target in enumerate(self.targets):
            for depth, deployment in enumerate(target.chain()):
                place = option or f"profiling.targets.{index}" + ".otherwise" * depth
                name = deployment.backend.name
                try:
                    platform = deployment.platform(preprocessing)
                except InputError as error:
                    if fallback := deployment.otherwise:
                        substitutions.append(
                            f"Profiling with {fallback.backend.name} in the place of {name}: {error}. "
                            f"Its runs last {self.on(fallback).seconds:g} s (`{place}.otherwise.seconds`)."
                        )
                    elif target.optional or deployment.optional:
                        substitutions.append(f"Skipping {name}: {error}.")
                    else:
                        advice = ON_A_BOARD if deployment.backend.portable else ""
                        raise InputError(f"{place}: {error}{advice}") from error
                    continue
                try:
                    for precision in deployment.precisions:
                        platform.require(precision)
                except InputError as error:
                    raise InputError(f"{option or f'{place}.precisions'}: {error}") from error
                if platform.stand_in:
                    raise InputError(
                        f"{place}: {platform.runtime} is a stand-in, so its figures mean nothing"
                    )
                ready.append((deployment, platform))
                break
        return Availability(tuple(ready), tuple(substitutions))
