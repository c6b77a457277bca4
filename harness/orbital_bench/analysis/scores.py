"""A variant's accuracies, as exact fractions of its trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import mul
from statistics import mean
from typing import Any, Literal, TypeVar

import numpy as np

from orbital_bench.options import Options
from orbital_bench.robustness.outcomes import CONSTANT, NOT_ABOVE_MAJORITY, Outcomes, beats_chance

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
    """The baseline is Full. Selection chooses among the candidates."""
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

    def __hash__(self) -> int:
        return hash((self.model, self.name))

    @property
    def contends(self) -> bool:
        """Whether it is screened and takes part in selection: the baseline, and the candidates."""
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


AnyVariant = TypeVar("AnyVariant", bound=Variant)


def named_from(model: str, variants: Sequence[AnyVariant]) -> dict[str, AnyVariant]:
    """As one model's comparisons name them: any variant as `MODEL/NAME`, and its own by name alone too."""
    own = {variant.name: variant for variant in variants if variant.model == model}
    return own | {f"{variant.model}/{variant.name}": variant for variant in variants}


@dataclass(frozen=True)
class Scores:
    """The outcomes of one variant, by subject and then by seed."""

    outcomes: Mapping[str, Mapping[int, Outcomes]]

    def all(self) -> list[Outcomes]:
        return [outcomes for by_seed in self.outcomes.values() for outcomes in by_seed.values()]

    def of_seeds(self, seeds: tuple[int, ...]) -> "Scores":
        return Scores({subject: {seed: by[seed] for seed in seeds} for subject, by in self.outcomes.items()})

    def by_subject(self, metric: Metric) -> list[Fraction]:
        """Seeds are averaged within a subject first. The divisor is always all of its trials."""
        return [
            mean([Fraction(int(metric(one).sum()), len(one.clean)) for one in by_seed.values()])
            for by_seed in self.outcomes.values()
        ]

    def mean(self, metric: Metric) -> Fraction:
        return mean(self.by_subject(metric))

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
        sizes = [len(next(iter(by_seed.values())).clean) for by_seed in self.outcomes.values()]

        def count(metric: Metric) -> Fraction:
            return sum(map(mul, self.by_subject(metric), sizes), Fraction())

        correct, majority = count(lambda one: one.clean), count(lambda one: one.in_majority_class)
        return beats_chance(correct, sum(sizes), majority / sum(sizes))

    def at_chance(self) -> list[str]:
        """The subjects whose own trials do not beat the majority class, which pooling can hide."""
        return [name for name, seeds in self.outcomes.items() if not Scores({name: seeds}).beats_majority()]

    def flags(self) -> tuple[str, ...]:
        """Reasons to distrust the variant. Of a single decoder, they are its own `Outcomes.flags`."""
        flags = [flag for outcomes in self.all() for flag in outcomes.attack_flags]
        if subjects := self.constant():
            names = ", ".join(dict.fromkeys(subjects))
            which = f"{len(subjects)} of {len(self.all())} decoders; subject {names}"
            flags.append(CONSTANT if len(self.all()) == 1 else f"{CONSTANT} ({which})")
        return tuple(dict.fromkeys(flags + [NOT_ABOVE_MAJORITY] * (not self.beats_majority())))

    def constant(self) -> list[str]:
        """The subject of each decoder that always gives one answer. Even one lifts the mean union."""
        return [subject for subject, seeds in self.outcomes.items() for one in seeds.values() if one.constant]

    def reliable(self) -> bool:
        return all(outcomes.reliable for outcomes in self.all())

    def eligible(self) -> bool:
        """Whether it may be selected and ranked."""
        return self.beats_majority() and self.reliable() and not self.constant()
