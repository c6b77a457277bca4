"""The paired comparisons that a suite declares."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from operator import attrgetter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orbital_bench.analysis.scores import Scores
from orbital_bench.analysis.statistics import PairedTest, holm, paired_test
from orbital_bench.options import Options

Side = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1, max_length=2),
]


class Comparison(Options):
    """One variant against another. A side of two variants stands for the first's gain over the second."""

    name: str | None = None
    of: Side
    against: Side
    metric: Literal["union", "clean"] = "union"

    @model_validator(mode="after")
    def _sides_match(self) -> Self:
        if len(self.of) != len(self.against):
            raise ValueError("compare a variant with a variant, or a gain with a gain")
        return self

    @property
    def title(self) -> str:
        return self.name or f"{' over '.join(self.of)} vs. {' over '.join(self.against)}"

    def test(self, scores: Mapping[str, Scores]) -> PairedTest:
        """Over subjects, on the seeds that every variant in it has."""
        seeds = min(
            (tuple(next(iter(scores[name].outcomes.values()))) for name in self.of + self.against), key=len
        )

        def side(names: Sequence[str]) -> list[Fraction]:
            means = [scores[name].of_seeds(seeds).by_subject(attrgetter(self.metric)) for name in names]
            return [first - sum(others) for first, *others in zip(*means, strict=True)]

        return paired_test(side(self.of), side(self.against))


def tested_family(
    family: Sequence[Comparison], scores: Mapping[str, Scores]
) -> list[tuple[Comparison, PairedTest, float]]:
    """Each comparison that can be made, its test, and Holm's p. The others still count in the family."""
    tests = [one.test(scores) if set(one.of + one.against) <= scores.keys() else None for one in family]
    adjusted = holm([test.p if test else 1.0 for test in tests])
    return [(one, test, p) for one, test, p in zip(family, tests, adjusted, strict=True) if test]
