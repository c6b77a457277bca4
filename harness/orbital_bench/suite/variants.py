"""The graph of variants that a suite makes: each is a chain of steps from its parent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from orbital_bench.analysis.scores import BATCH_NORM, FULL, Variant
from orbital_bench.data.front_end import refuse_mixed_channels
from orbital_bench.decoder.decoder import Compressor
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.options import first_fault, suggestion
from orbital_bench.suite.document import merge
from orbital_bench.suite.schema import ModelStudy, Suite
from orbital_bench.suite.shorthand import Named, expanded
from orbital_bench.suite.steps import RECIPE_KEYS, Declared, Step
from orbital_bench.training.objective import Objective, label_of
from orbital_bench.training.recipe import Recipe, RecoveryRecipe

MOST_VARIANTS = 2_000

Families = dict[str | None, dict[str, str | None]]
"""For each name as it was written, its variants by the ends of their names. A sweep gives several."""


@dataclass(frozen=True)
class Compression:
    compressor: Compressor
    percent: float
    quantises: bool

    def written(self) -> dict[str, Any]:
        return {"compress": self.compressor.spec(), "by": self.percent}


@dataclass(frozen=True)
class Training:
    objective: Objective
    recipe: Recipe
    at_electrodes: bool = False

    def written(self) -> dict[str, Any]:
        objective = self.objective.spec()
        # An objective is told the threat's radius as a plain number, in the unit of its batches.
        if self.at_electrodes and isinstance(objective.get("eps"), float):
            objective["eps"] = f"{objective['eps']!r}uV"
        return {"train": objective, **self.recipe.model_dump()}


@dataclass(frozen=True)
class Fitting:
    """The one step of a model that fits itself."""

    def written(self) -> dict[str, Any]:
        return {"fit": True}


@dataclass(frozen=True)
class Derivation:
    """A variant, and how to compute it."""

    variant: Variant
    new: Model | None
    """What to build, if it is a new network."""
    steps: tuple[Compression | Training | Fitting, ...]
    architecture: Model
    """After the steps."""
    teacher: str | None = None
    """The variant that its objectives get as `batch.parent`."""
    screened: bool = True
    """Whether it can be recommended."""


def variants_of(suite: Suite, model: str) -> dict[str, Derivation]:
    """By name, each after its parent."""
    study = suite.models[model]
    if absent := [name for name, declared in study.variants.items() if declared is None]:
        raise InputError(f"variants.{absent[0]} is null, but no such variant is declared to drop")
    written = [Named(name, declared) for name, declared in study.variants.items() if declared]
    full = next((one.declared for one in written if one.name == FULL), None)
    if full and (full.needs or full.sweep or full.seeds or full.architecture or study.checkpoint):
        raise InputError(
            f"variants.{FULL} is the model's own new network, so it takes only `steps`, and no `checkpoint`"
        )
    baseline = Named(FULL, full or Declared.model_validate({"steps": {"train": "clean"}}), "baseline")
    waiting = [baseline, *expanded(suite, study), *(one for one in written if one.name != FULL)]

    made: dict[str, Derivation] = {}
    families: Families = {None: {"": None}}
    while waiting:
        if not (named := next((one for one in waiting if families.keys() >= {*one.declared.needs}), None)):
            raise InputError(_why_none_can_start(waiting, made, families))
        waiting.remove(named)
        family = families.setdefault(named.name, {})
        try:
            for suffix, member in _members(named, families[named.declared.parent], study, len(made)):
                if member.name.casefold() in map(str.casefold, made):
                    raise InputError(
                        f"two variants would be called {member.name}; "
                        "rename one, or give the objective another `label`"
                    )
                made[member.name] = _derivation(suite, model, member, made)
                family[suffix] = member.name
                families.setdefault(member.name, {"": member.name})
        except (InputError, ValidationError) as error:
            cause = first_fault(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{named.name}: {cause}") from error

    made = _with_roles(made, families, study.candidates, suite.seeds)
    for attack in (*suite.attacks, suite.screening):
        for name in attack.sources():
            if name not in made or made[name].variant.seeds != suite.seeds:
                raise InputError(
                    f"attack '{attack.name}' starts from {name}, which not every seed has; "
                    f"{suggestion(name, made)}"
                )
    return made


def _why_none_can_start(waiting: list[Named], made: dict[str, Derivation], families: Families) -> str:
    names = [one.name for one in waiting]
    for one in waiting:
        for how, name in {
            "is `from`": one.declared.parent,
            "has the `teacher`": one.declared.teacher,
        }.items():
            if name not in families and name not in names:
                remedy = suggestion(str(name), [*made, *names])
                return f"{one.name} {how} {name}, which is no variant; {remedy}"
    keys = "`from` or `teacher`" if any(one.declared.teacher for one in waiting) else "`from`"
    return f"the {keys} of {', '.join(names)} lead in a circle; start one from {FULL}"


def _with_roles(
    made: dict[str, Derivation],
    families: Families,
    candidates: tuple[str, ...] | None,
    seeds: tuple[int, ...],
) -> dict[str, Derivation]:
    """The operating points compare means over the same seeds, and costs at one precision."""
    for name in candidates or ():
        if name not in families:
            raise InputError(f"`candidates` has {name}, which is no variant; {suggestion(name, made)}")
    named, result = {member for name in candidates or () for member in families[name].values()}, {}
    for name, one in made.items():
        role, comparable = one.variant.role, one.variant.seeds == seeds and one.variant.role != "quantised"
        if role in ("candidate", "control"):
            chosen = comparable and (role == "candidate" if candidates is None else name in named)
            role = "candidate" if chosen else "control"
        # A control that was made a candidate would share its width's short name with another.
        short_name = name if (one.variant.role, role) == ("control", "candidate") else one.variant.short_name
        variant = one.variant.model_copy(update={"role": role, "short_name": short_name})
        result[name] = replace(one, variant=variant, screened=candidates is None or name in named | {FULL})
    return result


def _members(
    named: Named, parents: dict[str, str | None], study: ModelStudy, so_far: int
) -> Iterator[tuple[str, Named]]:
    """A variant for each of its sweep's values, and for each of its parent's."""
    declared, architecture = named.declared, None
    if so_far + len(parents) * math.prod(map(len, declared.sweep.values())) > MOST_VARIANTS:
        raise InputError(f"a model may have {MOST_VARIANTS:,} variants; sweep fewer values")
    if declared.architecture is not None or declared.parent is None:
        written = merge(study.architecture.spec(), declared.architecture or {})
        architecture = registry.create(Model, written).spec()
    for inherited, parent in parents.items():
        for own, member in declared.swept(architecture):
            suffix, member = inherited + own, member.model_copy(update={"parent": parent})
            yield suffix, replace(named, name=named.name + suffix, declared=member)


def _derivation(suite: Suite, model: str, named: Named, made: dict[str, Derivation]) -> Derivation:
    study, declared = suite.models[model], named.declared
    parent, teacher = made.get(declared.parent or ""), _teacher(declared, made)
    new = registry.create(Model, declared.architecture) if declared.architecture else None
    source = None if new else parent
    architecture = source.architecture if source else new or study.architecture
    quantised, trained = bool(source and source.variant.role == "quantised"), source is not None
    kept = 1 - source.variant.target / 100 if source else 1.0
    steps: list[Compression | Training | Fitting] = []
    if architecture.fits_itself:
        if named.role != "baseline" or FULL in study.variants:
            raise InputError(
                f"model '{architecture.name}' fits itself, so no step can train or compress it; "
                "for other options, list it again under `models`"
            )
        steps, trained = [Fitting()], True
    for step in () if steps else declared.steps:
        if step.train:
            recipe = _recipe(step, suite.recovery if trained else study.training)
            recipe.check_model(architecture, quantised)
            objective = step.train.against(suite.threat.without_unit())
            steps.append(Training(objective, recipe, step.train.at_electrodes(suite.threat)))
            trained = True
        elif step.compress:
            if quantised:
                raise InputError(f"{step.compress.name} cannot follow quantisation; compress first")
            if step.compress.removes == "electrodes":
                refuse_mixed_channels(suite.preprocessing)
            by = step.by if step.compress.removes == "width" else 0
            if by and (narrow := architecture.narrowed(by / 100)) == architecture:
                raise InputError(f"{by:g}% removes nothing from the widths {architecture.widths()}; raise it")
            architecture, kept = narrow if by else architecture, kept * (1 - by / 100)
            trained = trained and not step.compress.resets
            quantised = step.compress.quantises or named.role == "quantised"
            steps.append(Compression(step.compress, step.by, quantised))
    if not trained and source:
        raise InputError("its weights are reset, so it needs a `train` step after that")
    if not trained:
        raise InputError("a new network needs a `train` step; or say which variant it is `from`")

    last, record = steps[-1], [step.written() for step in steps]
    if named.role == "baseline":
        recovery, record = None, [{"checkpoint": study.checkpoint}] if study.checkpoint else record
    elif isinstance(last, Training):
        recovery = label_of(last.objective)
    else:
        recalibrated = isinstance(last, Compression) and last.compressor.name == "batch-norm"
        recovery = BATCH_NORM if recalibrated else None
    if declared.teacher:
        record = [step | {"teacher": declared.teacher} if "train" in step else step for step in record]
    seeds = min((made[name].variant.seeds for name in declared.needs), key=len, default=suite.seeds)
    resized = architecture != study.architecture or any(step.compress for step in declared.steps)
    variant = Variant(
        model=model,
        name=named.name,
        short_name=named.short_name or named.name,
        role="quantised" if quantised else named.role,
        parent=declared.parent,
        steps=(*([{"architecture": new.spec()}] if new else []), *record),
        target=round(100 * (1 - kept), 9),
        resized=resized or bool(source and source.variant.resized),
        widths=architecture.widths(),
        recovery=recovery,
        seeds=seeds[: declared.seeds],
        exports=architecture.exports,
    )
    return Derivation(variant, new, tuple(steps), architecture, teacher)


def _teacher(declared: Declared, made: dict[str, Derivation]) -> str | None:
    objectives = [step.train for step in declared.steps if step.train]
    if declared.teacher is None:
        if declared.parent is None and (pupils := [one.name for one in objectives if one.needs_parent]):
            raise InputError(f"{pupils[0]} learns from another variant; name it as the `teacher`")
        return declared.parent
    if declared.teacher not in made:
        raise InputError(f"its `teacher` is a sweep; name one variant; {suggestion(declared.teacher, made)}")
    if not any(one.uses_parent for one in objectives):
        raise InputError("no step learns from its `teacher`; train with `distil`, or leave it out")
    return declared.teacher


def _recipe(step: Step, base: Recipe) -> Recipe:
    kind = RecoveryRecipe if isinstance(base, RecoveryRecipe) else Recipe
    written = base.model_dump() | step.model_dump()
    if kind is Recipe and "anchor" in written:
        raise InputError("`anchor` holds weights near their start, so a new network's training has none")
    return kind.model_validate({key: written[key] for key in RECIPE_KEYS if key in written})
