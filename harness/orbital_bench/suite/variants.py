"""The variants that a suite makes of one architecture, and how each comes from another."""

from dataclasses import dataclass
from typing import Any

from orbital_bench.analysis.scores import BATCH_NORM, FULL, Role, Variant
from orbital_bench.decoder.decoder import Compressor
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.options import suggestion
from orbital_bench.suite.schema import Suite
from orbital_bench.training.objective import Objective
from orbital_bench.training.recipe import RecoveryRecipe

RAW = "raw"
"""The labels of a pruned network as it is, and with only its batch-norm statistics re-estimated."""


@dataclass(frozen=True)
class Derivation:
    """Take the source variant, or the base model if there is none; compress it; recover it."""

    variant: Variant
    source: str | None = None
    compressor: Compressor | None = None
    reduction: float = 0
    objective: Objective | None = None
    recipe: RecoveryRecipe | None = None


def variants_of(suite: Suite, model: str) -> dict[str, Derivation]:
    """By name, each after its source."""
    study = suite.models[model]
    recipe = RecoveryRecipe.model_validate(suite.recovery.model_dump(exclude={"objectives"}))
    objectives = [objective.against(suite.threat) for objective in suite.recovery.objectives]
    target_of = _realised_targets(study.architecture, (0, *study.widths))
    _refuse_equal_labels(objectives)
    made: dict[str, Derivation] = {}

    def add(
        name: str,
        role: Role,
        target: float,
        seeds: tuple[int, ...] = suite.seeds,
        recovery: str | None = None,
        **steps: Any,
    ) -> None:
        if name.casefold() in map(str.casefold, made):
            raise InputError(f"two variants would be called {name}; give the objective another `label`")
        narrow = study.architecture.narrowed(target / 100) if target else study.architecture
        objective = steps.get("objective")
        variant = Variant(
            model=model,
            name=name,
            role=role,
            target=target,
            widths=narrow.widths(),
            recovery=_label(objective) if objective else recovery,
            seeds=seeds,
        )
        made[name] = Derivation(variant, **steps)

    def listed(targets: tuple[float, ...], key: str) -> list[float]:
        if absent := [target for target in targets if target not in target_of]:
            raise InputError(
                f"`{key}` has the target {absent[0]:g}, which `widths` lacks; add it there or drop it"
            )
        return list(dict.fromkeys(target_of[target] for target in targets))

    add(FULL, "baseline", 0)
    for target in sorted(set(target_of.values())):
        raw = f"{_stem(target)}-{RAW}" if target else FULL
        if target:
            add(raw, "control", target, source=FULL, compressor=suite.pruning, reduction=target / 100)
            add(
                f"{_stem(target)}-{BATCH_NORM}",
                "control",
                target,
                recovery=BATCH_NORM,
                source=raw,
                compressor=registry.create(Compressor, {"name": "batch-norm", "batch": recipe.batch}),
            )
        for objective in objectives:
            role: Role = "candidate" if objective is objectives[-1] else "control"
            add(
                f"{_stem(target)}-{_label(objective)}",
                role,
                target,
                source=raw,
                objective=objective,
                recipe=recipe,
            )

    chosen = _label(objectives[-1])
    for target in filter(None, listed(study.random_control, "random_control")):
        add(
            f"{_stem(target)}-random-{chosen}",
            "control",
            target,
            source=FULL,
            compressor=registry.create(Compressor, "random"),
            reduction=target / 100,
            objective=objectives[-1],
            recipe=recipe,
        )
    if qat := study.qat:
        for target in listed(qat.widths, "qat.widths"):
            source = f"{_stem(target)}-{chosen}"
            add(
                f"{source}-QAT",
                "quantised",
                target,
                suite.seeds[: qat.seeds],
                source=source,
                compressor=qat.compressor,
                objective=qat.objective.against(suite.threat),
                recipe=qat.training,
            )

    for comparison in study.comparisons:
        for name in comparison.of + comparison.against:
            if name not in made:
                raise InputError(
                    f"the comparison '{comparison.title}' needs {name}, which the suite does not make; "
                    f"change it, or set `comparisons: []`; {suggestion(name, made)}"
                )
    for attack in (*suite.attacks, suite.screening):
        for name in attack.sources():
            if name not in made or made[name].variant.seeds != suite.seeds:
                raise InputError(
                    f"attack '{attack.name}' starts from {name}, which not every seed has; "
                    f"{suggestion(name, made)}"
                )
    return made


def _refuse_equal_labels(objectives: list[Objective]) -> None:
    """Without regard to case, as in the names of files."""
    owners = {label.casefold(): f"the {label} control" for label in (RAW, BATCH_NORM)}
    for objective in objectives:
        label, owner = _label(objective), f"the objective '{objective.name}'"
        if first := owners.get(label.casefold()):
            raise InputError(
                f"{first} and {owner} would both label their variants {label}; "
                f"give {type(objective).__name__} another `label`"
            )
        owners[label.casefold()] = owner


def _realised_targets(model: Model, targets: tuple[float, ...]) -> dict[float, float]:
    """For each target, the one that names its network: of those that give it, the nearest to the real cut."""
    narrow = {target: model.narrowed(target / 100) for target in targets if target}
    named = {0.0: 0.0}
    for target, network in narrow.items():
        if network == model:
            raise InputError(
                f"the width target {target:g} removes nothing from widths {model.widths()}; raise it"
            )
        realised = 100 * (1 - sum(network.widths()) / sum(model.widths()))
        alike = sorted(other for other in narrow if narrow[other] == network)
        named[target] = min(alike, key=lambda other: abs(other - realised))
    return named


def _stem(target: float) -> str:
    return f"S{target:g}" if target else FULL


def _label(objective: Objective) -> str:
    return objective.label or objective.name
