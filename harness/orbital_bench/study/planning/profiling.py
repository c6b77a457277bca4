"""The tasks that profile a study's decoders, for a run and for `orbital-bench profile` alike."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from orbital_bench.analysis.budget import Budget
from orbital_bench.analysis.scores import Variant
from orbital_bench.decoder.model import Model
from orbital_bench.deploy import c
from orbital_bench.deploy.board import host, power
from orbital_bench.deploy.board.engine import Platform
from orbital_bench.deploy.settings import Deployment, Profiling
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import Cell
from orbital_bench.study.planning.fingerprint import file_digest
from orbital_bench.study.planning.task import STAGES, Task, task_name

C_TEMPLATES = Path(c.__file__).with_name("templates")
"""They are code too, which a key would otherwise not see."""
Deployments = Sequence[tuple[Deployment, Platform | None]]
"""A board elsewhere has no platform here."""


def profiled(variant: Variant) -> bool:
    """A candidate with the baseline's layers would cost what the baseline does."""
    return variant.role in ("baseline", "quantised") or (variant.role == "candidate" and variant.resized)


def emulated_too(variant: Variant, budget: Budget | None) -> bool:
    """Of a screened variant. A control has a candidate's layers, so only a budget needs its own counts."""
    return variant.role != "control" or bool(budget and budget.counted)


def left_out(deployments: Deployments, decoders: Mapping[Variant, tuple[Task, Model]]) -> list[str]:
    """A line for each decoder that cannot be timed."""
    return [
        f"{variant.model} {variant.name} is not profiled, since ONNX cannot express it."
        for variant, (_, architecture) in decoders.items()
        if profiled(variant) and not architecture.exports and not all(one.emulated for one, _ in deployments)
    ]


def profiling_tasks(
    profiling: Profiling,
    deployments: Deployments,
    decoders: Mapping[Variant, tuple[Task, Model]],
    cell: Cell,
    trials: Mapping[str, Task],
    signal: Mapping[str, Task],
    threat: Threat,
    device: str | None = None,
) -> Iterator[Task]:
    """A variant's worst inputs, and then each of its measurements.

    `decoders` are the `profiled` ones, and those that are `emulated_too`.
    """
    for number, (deployment, platform) in enumerate(deployments):
        where = {"cell": cell, "backend": deployment.backend, "planned": platform and asdict(platform)}
        conditions = platform and _conditions(platform)
        for variant, (decoder, architecture) in decoders.items():
            quantised, name = variant.role == "quantised", (variant.model, variant.name)
            inputs = {"decoder": decoder, **trials, **(signal if threat.at_electrodes else {})}
            options = {"cell": cell, "threat": threat}
            replay = Task(
                task_name("replay", *name), f"{STAGES}.profile:replay", options, inputs, device=device
            )
            if deployment.emulated:
                # A whole decoder takes only the electrodes' signal, so no other threat can be replayed.
                worst = {"replay": replay} if threat.at_electrodes else {}
                yield from worst.values()
                yield Task(
                    task_name("profile", *name, "emulated", number),
                    f"{STAGES}.emulate:emulate",
                    {"model": variant.model, "name": variant.name, **where},
                    {**inputs, **signal, **worst},
                    identity=[file_digest(path) for path in sorted(C_TEMPLATES.glob("*.jinja"))],
                    device=device,
                    exclusive=True,  # Only this machine is known to have the tools.
                )
                continue
            precisions = [one for one in deployment.precisions if (one == "int8") == quantised]
            if not (precisions and profiled(variant) and architecture.exports):
                continue
            yield replay
            # Where there is only one graph, it is measured once.
            foldable = inspect.getattr_static(architecture, "deployable") is not vars(Model)["deployable"]
            forms = profiling.graphs if foldable and not quantised else profiling.graphs[:1]
            for form, precision in dict.fromkeys(product(forms, precisions)):
                export = {
                    "model": variant.model,
                    "name": variant.name,
                    "folded": form == "folded",
                    "precision": precision,
                }
                yield Task(
                    task_name("profile", *name, form, precision, number),
                    f"{STAGES}.profile:profile",
                    {"export": export, "method": profiling.on(deployment).method(), **where},
                    inputs | {"replay": replay},
                    identity=conditions,
                    device=device,
                    exclusive=True,
                    duration=profiling.on(deployment).duration,
                )


def _conditions(platform: Platform) -> list[Any]:
    """A sensor that has become readable, or another power mode, calls for a new measurement."""
    try:
        sensor = power.sensor_for(platform.gpu_uuid).source
    except power.NoSensor:
        sensor = None
    state = host.jetson_state() or {}
    return [sensor, state.get("power_mode"), state.get("fixed_clocks")]
