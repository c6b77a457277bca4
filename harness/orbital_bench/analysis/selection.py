"""Feasibility, the Pareto set and the three operating points."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol, TypeVar

from pydantic import Field

from orbital_bench.analysis.measurements import Cost
from orbital_bench.options import Options

COUNTS_TIE = 0.01
"""Weights and signal move an instruction count a little, so counts that differ by this share or less tie."""
INSTRUCTIONS = "instructions a second"


class Tolerances(Options):
    """How far below the standard full-width model a candidate may fall, as fractions of the trials."""

    clean: float = Field(0.03, ge=0, le=1)
    """Screened clean accuracy, for the recommendation and for feasibility."""
    robust: float = Field(0.02, ge=0, le=1)
    """Screened robust accuracy, for both too. The recommendation measures it from the most robust."""
    union: float = Field(0.02, ge=0, le=1)
    """Confirmed union accuracy, for the efficiency point."""


@dataclass(frozen=True)
class Candidate:
    name: str
    parameters: int
    macs: int
    screened_clean: Fraction
    screened_robust: Fraction
    union: Fraction
    eligible_on_screen: bool = True
    """From screening alone: no test outcome may move feasibility, the Pareto set or the constraint point."""
    eligible_on_test: bool = True
    energy: Cost | None = None
    latency: Cost | None = None
    instructions: float | None = None


@dataclass(frozen=True)
class Selection:
    """Each point is a compressed candidate, or None where none qualifies."""

    feasible: tuple[str, ...]
    pareto: tuple[str, ...]
    constraint: str | None
    robustness: str | None
    efficiency: str | None
    cost: str
    """What the efficiency point minimises."""
    tied: tuple[str, ...]
    """The others whose measured cost the noise cannot tell from the least. They have no fewer MACs."""


def select(full: Candidate, candidates: Sequence[Candidate], tolerances: Tolerances) -> Selection:
    screened = [candidate for candidate in candidates if candidate.eligible_on_screen]
    feasible = [
        candidate
        for candidate in screened
        if within(candidate.screened_clean, full.screened_clean, tolerances.clean)
        and within(candidate.screened_robust, full.screened_robust, tolerances.robust)
    ]
    pareto = [one for one in screened if not any(_dominates(other, one) for other in screened)]

    # Smallest first, so that every tie goes to the smaller model.
    compressed = sorted((c for c in candidates if c.parameters < full.parameters), key=lambda c: c.parameters)
    confirmed = [candidate for candidate in compressed if candidate.eligible_on_test]
    close = [candidate for candidate in confirmed if within(candidate.union, full.union, tolerances.union)]
    known = {
        "measured energy": "energy",
        INSTRUCTIONS: "instructions",
        "measured latency": "latency",
        "MACs": "macs",
    }
    cost, field = next(
        (cost, field)
        for cost, field in known.items()
        if all(getattr(candidate, field) is not None for candidate in close or [full])
    )
    cheapest = close
    if field == "instructions":
        cheapest = fewest_instructions(close) or []
    elif field != "macs":
        measured = [getattr(candidate, field) for candidate in close]
        cheapest = [one for one in close if not any(map(getattr(one, field).exceeds, measured))]
    efficiency = min(cheapest, key=lambda candidate: candidate.macs).name if cheapest else None
    return Selection(
        feasible=tuple(candidate.name for candidate in feasible),
        pareto=tuple(candidate.name for candidate in pareto),
        constraint=next((candidate.name for candidate in compressed if candidate in feasible), None),
        robustness=max(confirmed, key=lambda candidate: candidate.union).name if confirmed else None,
        efficiency=efficiency,
        cost=cost,
        tied=tuple(one.name for one in cheapest if field != "macs" and one.name != efficiency),
    )


class Counted(Protocol):
    @property
    def instructions(self) -> float | None: ...


AnyCounted = TypeVar("AnyCounted", bound=Counted)


def fewest_instructions(candidates: Sequence[AnyCounted]) -> list[AnyCounted] | None:
    """Those that tie for it, in their order. None unless all were counted."""
    counts = [one.instructions for one in candidates if one.instructions is not None]
    if len(counts) < len(candidates):
        return None
    pairs = zip(candidates, counts, strict=True)
    return [one for one, count in pairs if count <= (1 + COUNTS_TIE) * min(counts)]


def within(value: Fraction, reference: Fraction, tolerance: float) -> bool:
    # The tolerance as it was typed: the float nearest to 0.03 is a little less than 3/100.
    return value >= reference - Fraction(str(tolerance))


def _dominates(one: Candidate, other: Candidate) -> bool:
    mine, theirs = ((c.screened_clean, c.screened_robust, Fraction(-c.parameters)) for c in (one, other))
    return mine != theirs and all(a >= b for a, b in zip(mine, theirs, strict=True))
