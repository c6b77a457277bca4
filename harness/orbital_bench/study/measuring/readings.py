"""From the measuring loop's raw reading, which may come from another machine, to a measurement."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from orbital_bench.analysis.measurements import Measurement, Shipped, Spread
from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.board import host
from orbital_bench.deploy.board.engine import Platform
from orbital_bench.deploy.settings import Profiling
from orbital_bench.errors import InputError, RunError
from orbital_bench.options import Options


class Run(Options):
    inferences: PositiveInt
    seconds: PositiveFloat


class Power(Options):
    source: str
    settings: dict[str, str]
    watts: tuple[PositiveFloat, ...]


class JetsonState(Options):
    power_mode: str | None
    fixed_clocks: bool | None
    clocks: tuple[str, ...]


class EngineFacts(BaseModel, extra="allow"):
    layer_precisions: dict[str, NonNegativeInt] = Field(default_factory=dict)
    reformats: NonNegativeInt | None = None
    notes: tuple[str, ...] = ()


class Reading(Options):
    platform: Platform
    engine: EngineFacts
    runs: tuple[Run, ...] = Field(min_length=1)
    p50_seconds: PositiveFloat
    p99_seconds: PositiveFloat
    power: Power | None
    unmetered: str | None
    jetson: tuple[JetsonState, ...]
    """Before and after."""
    predictions: tuple[NonNegativeInt, ...]
    worst_predictions: tuple[NonNegativeInt, ...]

    @model_validator(mode="after")
    def _power_of_each_run(self) -> Self:
        if self.power and len(self.power.watts) != len(self.runs):
            raise ValueError("there must be one power for each run")
        return self


class Job(Options):
    """An export, with all that is needed to score its reading. This stays with the run."""

    shipped: Shipped
    labels: tuple[int, ...]
    predictions: tuple[int, ...]
    """The source model's."""

    def scored(
        self, reading: Reading, backend: dict[str, Any], profiling: Profiling, imported: bool = False
    ) -> Measurement:
        """Every figure that reaches a result passes through here."""
        platform, runs, power = reading.platform, reading.runs, reading.power
        if platform.stand_in:
            raise InputError(f"{platform.runtime} is a stand-in, so its figures mean nothing")
        if not len(reading.predictions) == len(reading.worst_predictions) == len(self.labels):
            raise InputError(f"there must be a prediction for each of the {len(self.labels)} trials")
        if len(runs) != profiling.runs or min(run.seconds for run in runs) < profiling.seconds:
            raise InputError(f"there must be {profiling.runs} runs of {profiling.seconds:g} s")
        milliseconds = [1e3 * run.seconds / run.inferences for run in runs]
        states = [state.model_dump() for state in reading.jetson]
        expected = profiling.jetson.model_dump()
        clean, replay = accuracies(self.labels, reading.predictions, reading.worst_predictions)
        return Measurement(
            **dict(self.shipped),
            backend=backend,
            device=platform.device,
            runtime=platform.runtime,
            imported=imported,
            recorded=datetime.now(UTC),
            runs=profiling.runs,
            seconds=profiling.seconds,
            latency_ms=Spread.of(milliseconds),
            p50_ms=1e3 * reading.p50_seconds,
            p99_ms=1e3 * reading.p99_seconds,
            throughput=sum(run.inferences for run in runs) / sum(run.seconds for run in runs),
            power_w=Spread.of(power.watts) if power else None,
            energy_mj=Spread.of(np.multiply(power.watts, milliseconds).tolist()) if power else None,
            power_source=power.source if power else None,
            unmetered=reading.unmetered,
            sensor=power.settings if power else {},
            jetson=states[0] if states else None,
            departures=tuple(dict.fromkeys(d for state in states for d in host.departures(state, expected))),
            trials=len(self.labels),
            agreement=float(np.equal(reading.predictions, self.predictions).mean()),
            clean=clean,
            replay=replay,
            engine=reading.engine.model_dump(exclude={"log"}, exclude_defaults=True),
        )


def platform_as_planned(backend: Backend, planned: dict[str, Any]) -> Platform:
    """`planned` is the platform that a task's key names."""
    if asdict(platform := backend.platform()) != planned:
        raise RunError(
            f"this worker has {platform.runtime} on {platform.device}, but the run was planned for "
            f"{planned['runtime']} on {planned['device']}; use `orbital-bench profile` afterwards"
        )
    return platform


def accuracies(labels: Any, predictions: Any, worst_predictions: Any) -> tuple[float, float]:
    """Clean and replay. As in the union, a trial that is wrong when clean never counts as robust."""
    clean = np.equal(predictions, labels)
    return float(clean.mean()), float((clean & np.equal(worst_predictions, labels)).mean())
