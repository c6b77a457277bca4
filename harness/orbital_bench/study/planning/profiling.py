"""The tasks that profile a study's decoders, for a run and for `orbital-bench profile` alike."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

from orbital_bench.analysis.scores import Variant
from orbital_bench.decoder.model import Model
from orbital_bench.deploy.board import host, power
from orbital_bench.deploy.board.engine import Platform
from orbital_bench.deploy.settings import Deployment, Profiling
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import Cell
from orbital_bench.study.planning.task import STAGES, Task, task_name


def profiled(variant: Variant) -> bool:
    """A candidate with the baseline's layers would cost what the baseline does."""
    return variant.role in ("baseline", "quantised") or (variant.role == "candidate" and variant.resized)


def left_out(decoders: Mapping[Variant, tuple[Task, Model]]) -> list[str]:
    """A line for each decoder that cannot be measured."""
    return [
        f"{variant.model} {variant.name} is not profiled, since ONNX cannot express it."
        for variant, (_, architecture) in decoders.items()
        if not architecture.exports
    ]


def profiling_tasks(
    profiling: Profiling,
    deployments: Sequence[tuple[Deployment, Platform | None]],
    decoders: Mapping[Variant, tuple[Task, Model]],
    cell: Cell,
    trials: Mapping[str, Task],
    threat: Threat,
    device: str | None = None,
) -> Iterator[Task]:
    """A variant's worst inputs, and then each of its exports. A board elsewhere has no platform here."""
    for number, (deployment, platform) in enumerate(deployments):
        where = {
            "backend": deployment.backend,
            "planned": platform and asdict(platform),
            "method": profiling.on(deployment).method(),
        }
        conditions = platform and _conditions(platform)
        for variant, (decoder, architecture) in decoders.items():
            quantised, name = variant.role == "quantised", (variant.model, variant.name)
            precisions = [one for one in deployment.precisions if (one == "int8") == quantised]
            if not precisions or not architecture.exports:
                continue
            inputs = {"decoder": decoder, **trials}
            options = {"cell": cell, "threat": threat}
            yield (
                replay := Task(
                    task_name("replay", *name), f"{STAGES}.profile:replay", options, inputs, device=device
                )
            )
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
                    {"cell": cell, "export": export, **where},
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
