"""A variant's accuracies, as exact fractions of its trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from operator import attrgetter, mul
from statistics import mean
from typing import Any, Literal, TypeVar

import numpy as np

from orbital_bench.options import Options
from orbital_bench.robustness.balanced import Accuracies, balanced_share, beats_guessing
from orbital_bench.robustness.outcomes import (
    CONSTANT,
    NOT_ABOVE_CONSTANT,
    NOT_ABOVE_MAJORITY,
    Outcomes,
    beats_chance,
)

FULL = "Full"
BATCH_NORM = "BN"
"""The recovery of the control that only re-estimates a raw variant's batch-norm statistics."""

Role = Literal["baseline", "candidate", "control", "quantised"]
Metric = Callable[[Outcomes], np.ndarray]


class Variant(Options):
    """A row of the results, as a run's folder records it."""

    model: str
    name: str
    short_name: str
    """For a figure's axis. The variants that `widths` makes of one width share it."""
    role: Role
    """The baseline is Full. The operating points are chosen among the candidates."""
    parent: str | None
    steps: tuple[dict[str, Any], ...]
    """As a suite would write them, with every option. A new network's first is its `architecture`."""
    target: float
    """The percentage of the width that its steps, and its ancestors', were asked to remove."""
    resized: bool
    """Whether its layers differ from the baseline's, so that it has costs of its own."""
    widths: tuple[int, ...]
    recovery: str | None
    """The label of its last step's objective, or `BATCH_NORM`. None for the baseline and for raw pruning."""
    seeds: tuple[int, ...]
    exports: bool = True
    """Whether ONNX can express it."""

    def __hash__(self) -> int:
        return hash((self.model, self.name))

    @property
    def contends(self) -> bool:
        """Whether it takes part in choosing the operating points: the baseline, and the candidates."""
        return self.role in ("baseline", "candidate")

    @property
    def declared(self) -> bool:
        """Whether the suite spells it out under `variants`, so that its name may not say what it is."""
        if self.role == "baseline":
            return [step.get("train", {}).get("name") for step in self.steps[1:]] not in (["clean"], [None])
        return self.short_name == self.name

    def lineage(self, variants: Mapping[str, "Variant"]) -> list[dict[str, Any]]:
        """Every step since its network was new. `variants` are its model's, by name."""
        steps, ancestor = list(self.steps), self
        while ancestor.parent and "architecture" not in steps[0]:
            ancestor = variants[ancestor.parent]
            steps[:0] = ancestor.steps
        return steps

    def control(self, recovery: str | None, variants: Mapping[str, "Variant"]) -> str | None:
        """The variant that differs only in its last step: it has that recovery, or lacks the step."""
        before = self.lineage(variants)[:-1]
        for other in variants.values():
            steps = other.lineage(variants)
            same_start = (steps[:-1] if recovery else steps) == before
            if other.name != self.name and same_start and recovery in (None, other.recovery):
                return other.name
        return None


class Sized(Variant):
    """A compressor may leave each of its decoders another size. The largest flatters least."""

    parameters: int
    macs: int
    """Nominal: those of the unfolded network."""
    electrodes: int
    channels: tuple[str, ...]
    """Those that any of its decoders reads. Each may have kept others."""

    @property
    def layers(self) -> tuple[Any, ...]:
        """Variants for which this is the same cost the same on a device."""
        return self.model, self.role == "quantised", self.widths, self.parameters, self.macs, self.electrodes


AnyVariant = TypeVar("AnyVariant", bound=Variant)


def named_from(model: str, variants: Sequence[AnyVariant]) -> dict[str, AnyVariant]:
    """As one model's comparisons name them: any variant as `MODEL/NAME`, and its own by name alone too."""
    own = {variant.name: variant for variant in variants if variant.model == model}
    return own | {f"{variant.model}/{variant.name}": variant for variant in variants}


@dataclass(frozen=True)
class Scores:
    """The outcomes of one variant, by subject and then by seed."""

    outcomes: Mapping[str, Mapping[int, Outcomes]]
    balanced: bool = False
    """Whether balanced accuracy decides, because the classes are unequal."""

    def all(self) -> list[Outcomes]:
        return [outcomes for by_seed in self.outcomes.values() for outcomes in by_seed.values()]

    def of_seeds(self, seeds: tuple[int, ...]) -> "Scores":
        return replace(
            self, outcomes={name: {one: by[one] for one in seeds} for name, by in self.outcomes.items()}
        )

    def by_subject(self, metric: Metric, balanced: bool = False) -> list[Fraction]:
        """Seeds are averaged within a subject first. Wrong trials always count in the divisor."""

        def share(one: Outcomes) -> Fraction:
            correct = metric(one)
            return (
                balanced_share(correct, one.labels)
                if balanced
                else Fraction(int(correct.sum()), len(correct))
            )

        return [mean(map(share, by_seed.values())) for by_seed in self.outcomes.values()]

    def mean(self, metric: Metric, balanced: bool = False) -> Fraction:
        return mean(self.by_subject(metric, balanced))

    def subject_scores(self, metric: Metric) -> list[Fraction]:
        """In the accuracy that decides."""
        return self.by_subject(metric, self.balanced)

    def score(self, metric: Metric) -> Fraction:
        return mean(self.subject_scores(metric))

    def constant_score(self) -> Fraction:
        return self.score(attrgetter("in_majority_class"))

    def accuracies(self, balanced: bool) -> Accuracies:
        def figure(name: str) -> float:
            return float(self.mean(attrgetter(name), balanced))

        certified = figure("certified") if all(one.certified is not None for one in self.all()) else None
        return Accuracies(
            clean=figure("clean"),
            union=figure("union"),
            certified=certified,
            constant=figure("in_majority_class"),
        )

    def balanced_accuracies(self) -> Accuracies:
        return self.accuracies(balanced=True)

    def attacks(self) -> list[str]:
        """Those that every subject and seed faced."""
        return [name for name in self.all()[0].survived if all(name in one.survived for one in self.all())]

    def survival(self, attack: str) -> Fraction:
        return self.mean(lambda one: one.survived[attack])

    def majority_rate(self) -> Fraction:
        """What a decoder scores that always answers each subject's most frequent class."""
        return self.mean(lambda one: one.in_majority_class)

    def beats_majority(self) -> bool:
        """Subjects' trials are pooled. Seeds see the same trials, so they count once."""
        if self.balanced:
            return self._beats_guessing
        sizes = [len(next(iter(by_seed.values())).clean) for by_seed in self.outcomes.values()]

        def count(metric: Metric) -> Fraction:
            return sum(map(mul, self.by_subject(metric), sizes), Fraction())

        correct, majority = count(lambda one: one.clean), count(lambda one: one.in_majority_class)
        return beats_chance(correct, sum(sizes), majority / sum(sizes))

    @cached_property
    def _beats_guessing(self) -> bool:
        subjects = (list(by_seed.values()) for by_seed in self.outcomes.values())
        return beats_guessing((own[0].labels, [one.predictions for one in own]) for own in subjects)

    def beats_majority_under_attack(self) -> bool:
        """The same test, of the union. A broken trial counts as an answer of the next class."""

        def attacked(one: Outcomes) -> Outcomes:
            classes = np.unique(one.labels)
            following = np.roll(classes, -1)[np.searchsorted(classes, one.labels)]
            answers = np.where(one.clean & ~one.union, following, one.predictions)
            return Outcomes(labels=one.labels, predictions=answers, survived={}, certified=None)

        outcomes = {name: {seed: attacked(by[seed]) for seed in by} for name, by in self.outcomes.items()}
        return Scores(outcomes, self.balanced).beats_majority()

    def at_chance(self) -> list[str]:
        """The subjects whose own trials do not beat the majority class, which pooling can hide."""
        alone = {name: replace(self, outcomes={name: seeds}) for name, seeds in self.outcomes.items()}
        return [name for name, own in alone.items() if not own.beats_majority()]

    def behind_constant(self) -> list[str]:
        """The subjects whose own union is no higher than a constant answer's."""
        unions, constants = (self.subject_scores(attrgetter(name)) for name in ("union", "in_majority_class"))
        rows = zip(self.outcomes, unions, constants, strict=True)
        return [name for name, union, constant in rows if union <= constant]

    def flags(self) -> tuple[str, ...]:
        """Reasons to distrust the variant. Of a single decoder, they are its own `Outcomes.flags`."""
        flags = [flag for outcomes in self.all() for flag in outcomes.attack_flags]
        if subjects := self.constant():
            names = ", ".join(dict.fromkeys(subjects))
            which = f"{len(subjects)} of {len(self.all())} decoders; subject {names}"
            flags.append(CONSTANT if len(self.all()) == 1 else f"{CONSTANT} ({which})")
        if not self.beats_majority():
            flags.append(NOT_ABOVE_CONSTANT if self.balanced else NOT_ABOVE_MAJORITY)
        return tuple(dict.fromkeys(flags))

    def constant(self) -> list[str]:
        """The subject of each decoder that always gives one answer. Even one lifts the mean union."""
        return [subject for subject, seeds in self.outcomes.items() for one in seeds.values() if one.constant]

    def reliable(self) -> bool:
        return all(outcomes.reliable for outcomes in self.all())

    def eligible(self) -> bool:
        """Whether it may be selected and ranked."""
        return self.beats_majority() and self.reliable() and not self.constant()


@dataclass(frozen=True)
class Finished:
    """A variant with every subject and seed."""

    variant: Variant
    sized: Sized
    test: Scores
    screen: Scores | None
