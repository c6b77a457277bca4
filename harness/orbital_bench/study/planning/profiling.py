"""The profiling stage of a plan: which exports are measured, and on what."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from orbital_bench.analysis.scores import Variant
from orbital_bench.decoder.model import Model
from orbital_bench.deploy.board import host, power
from orbital_bench.deploy.board.engine import Platform, Precision
from orbital_bench.deploy.settings import Profiling, Target
from orbital_bench.study.planning.task import task_name

if TYPE_CHECKING:
    from orbital_bench.study.planning.plan import Plan

STAGE = "orbital_bench.study.stages.profile"


def add_profiling(plan: Plan, profiling: Profiling) -> tuple[str, ...]:
    """Add the tasks, or raise `InputError` if a backend is absent. Returns the lines to show first."""
    available = profiling.availability()
    subject, seed = plan.subjects[0], plan.suite.seeds[0]
    for number, (target, platform) in enumerate(available.ready):
        conditions = _conditions(platform)
        for variant in profiled(plan.variants):
            decoder = plan.decoder(variant, subject, seed)
            architecture = plan.suite.models[variant.model].architecture
            for folded, precision in exports(variant, architecture, target, profiling):
                replay = plan.add_on_fold(
                    task_name("replay", variant.model, variant.name),
                    f"{STAGE}:replay",
                    subject,
                    seed,
                    {"threat": plan.suite.threat},
                    {"decoder": decoder},
                )
                form = "folded" if folded else "unfolded"
                plan.add_on_fold(
                    task_name("profile", variant.model, variant.name, form, precision, number),
                    f"{STAGE}:profile",
                    subject,
                    seed,
                    options(variant, folded, precision, target, platform, profiling),
                    {"decoder": decoder, "replay": replay},
                    identity=conditions,
                    exclusive=True,
                    duration=profiling.duration,
                )
    return available.substitutions


def profiled(variants: Iterable[Variant]) -> list[Variant]:
    """Full, every narrower candidate and the QAT variants. A recovered Full would cost what Full does."""
    return [
        variant
        for variant in variants
        if variant.role in ("baseline", "quantised") or (variant.role == "candidate" and variant.target)
    ]


def exports(
    variant: Variant, architecture: Model, target: Target, profiling: Profiling
) -> Iterator[tuple[bool, Precision]]:
    """Whether to fold, and the precision, for each export of a variant."""
    quantised = variant.role == "quantised"
    foldable = inspect.getattr_static(architecture, "deployable") is not vars(Model)["deployable"]
    # Where there is only one graph, it is measured once.
    forms = dict.fromkeys(profiling.graphs if foldable and not quantised else profiling.graphs[:1])
    for form in forms:
        for precision in dict.fromkeys(target.precisions):
            if (precision == "int8") == quantised:
                yield form == "folded", precision


def options(
    variant: Variant,
    folded: bool,
    precision: Precision,
    target: Target,
    platform: Platform,
    profiling: Profiling,
) -> dict[str, Any]:
    """The arguments of one measurement. They leave out the other targets and seeds, so those may change."""
    return {
        "variant": variant.model_copy(update={"seeds": variant.seeds[:1]}),
        "folded": folded,
        "precision": precision,
        "backend": target.backend,
        "planned": asdict(platform),
        "method": profiling.method(),
    }


def _conditions(platform: Platform) -> list[Any]:
    """A sensor that has become readable, or another power mode, calls for a new measurement."""
    try:
        sensor = power.sensor_for(platform.gpu_uuid).source
    except power.NoSensor:
        sensor = None
    state = host.jetson_state() or {}
    return [sensor, state.get("power_mode"), state.get("fixed_clocks")]
