"""`widths`, `random_control` and `qat`: the paper's grid, written out as variants."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orbital_bench.analysis.scores import BATCH_NORM, FULL, Role
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.suite.schema import ModelStudy, Suite
from orbital_bench.suite.steps import Declared
from orbital_bench.training.objective import label_of

RAW = "raw"
"""The label of a pruned network that has not been recovered."""


@dataclass(frozen=True)
class Named:
    name: str
    declared: Declared
    role: Role = "candidate"
    short_name: str | None = None


def expanded(suite: Suite, study: ModelStudy) -> Iterator[Named]:
    """Each width starts from Full, so that an objective's parent is the network before pruning."""
    standing_for = _distinct_widths(study.architecture, () if study.widths is None else (0, *study.widths))
    *controls, chosen = suite.recovery.objectives

    def named(width: float, label: str, role: Role, *steps: Any, **more: Any) -> Named:
        short_name = f"S{width:g}" if width else FULL
        declared = Declared.model_validate({"from": FULL, "steps": steps, **more})
        return Named(f"{short_name}-{label}", declared, role, short_name)

    def listed(widths: tuple[float, ...], key: str) -> list[float]:
        if absent := [width for width in widths if width not in standing_for]:
            raise InputError(f"`{key}` has {absent[0]:g}, which `widths` lacks; add it there or drop it")
        return list(dict.fromkeys(standing_for[width] for width in widths))

    owners = {label.casefold(): f"the {label} control" for label in (RAW, BATCH_NORM)}
    for objective in suite.recovery.objectives:
        owner = f"the objective '{objective.name}'"
        if (first := owners.setdefault(label_of(objective).casefold(), owner)) != owner:
            raise InputError(
                f"{first} and {owner} would both label their variants {label_of(objective)}; "
                f"give {type(objective).__name__} another `label`"
            )

    for width in sorted(set(standing_for.values())):
        pruning = [{"compress": suite.pruning, "by": width}] if width else []
        if width:
            yield named(width, RAW, "control", *pruning)
            recalibration = {"compress": {"name": "batch-norm", "batch": suite.recovery.batch}, "by": 0}
            yield named(width, BATCH_NORM, "control", *pruning, recalibration)
        for objective in controls:
            yield named(width, label_of(objective), "control", *pruning, {"train": objective})
        yield named(width, label_of(chosen), "candidate", *pruning, {"train": chosen})
    for width in filter(None, listed(study.random_control, "random_control")):
        yield named(
            width,
            f"random-{label_of(chosen)}",
            "control",
            {"compress": "random", "by": width},
            {"train": chosen},
        )
    if qat := study.qat:
        steps = {"compress": qat.compressor, "by": 0}, {"train": qat.objective, **qat.training.model_dump()}
        for width in listed(qat.widths, "qat.widths"):
            source = {"from": named(width, label_of(chosen), "candidate", *steps).name, "seeds": qat.seeds}
            yield named(width, f"{label_of(chosen)}-QAT", "quantised", *steps, **source)


def _distinct_widths(model: Model, widths: tuple[float, ...]) -> dict[float, float]:
    """Several percentages may give one network. It is named by the one nearest to what it really removes."""
    narrow = {width: model.narrowed(width / 100) if width else model for width in widths}
    standing_for = {}
    for width, network in narrow.items():
        removed = 100 * (1 - sum(network.widths()) / sum(model.widths())) if model.widths() else width
        alike = sorted(other for other in narrow if narrow[other] == network and bool(other) == bool(width))
        standing_for[width] = min(alike, key=lambda other: abs(other - removed))
    return standing_for
