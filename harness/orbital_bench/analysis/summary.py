"""What `summary.json` holds. Accuracies are fractions of all test trials, averaged over subjects."""

from typing import Any, Literal

from orbital_bench.analysis.measurements import Measurement
from orbital_bench.analysis.scores import Variant
from orbital_bench.analysis.statistics import Interval
from orbital_bench.data.inventory import SubjectRead
from orbital_bench.options import Options


class Setting(Options):
    """What a reader must know before reading any number."""

    title: str
    simulated: bool
    subjects: tuple[str, ...]
    threat: str
    """The threat set in words, with the unit of its radius."""
    shares_training: bool
    """Folds train on the same trials, as when one subject is left out."""
    caveats: tuple[str, ...]


class Screening(Options):
    clean: float
    robust: float
    feasible: bool | None
    """None for the baseline, which feasibility is measured against."""
    pareto: bool | None


class VariantSummary(Variant):
    parameters: int
    macs: int
    """Nominal: those of the unfolded network."""
    clean: float
    attacks: dict[str, float]
    union: float
    certified: float | None
    """None where there is no verifier, or certification is off."""
    majority: float
    screening: Screening | None
    flags: tuple[str, ...]
    reliable: bool
    """False where the attacks had no usable gradients, so that the union may be far above the truth."""
    sound: bool
    """False if a flag bars it from being selected or ranked."""


class ComparisonSummary(Options):
    model: str
    name: str
    variants: tuple[str, ...] = ()
    """Those that it compares."""
    metric: str
    difference: float
    interval: Interval | None
    """Student's t, at 95%. None with one subject."""
    bootstrap_interval: Interval | None = None
    """The paper's percentile interval, which is too narrow with few subjects."""
    p: float
    p_holm: float


class Point(Options):
    model: str
    point: Literal["constraint", "robustness", "efficiency"]
    name: str | None
    """The variant, or None where no compressed candidate qualifies."""
    rule: str
    observed: bool
    """Chosen with sight of test results, so its own test figures are optimistic."""


class Summary(Setting):
    format: Literal[1] = 1
    recordings: tuple[SubjectRead, ...] = ()
    variants: tuple[VariantSummary, ...]
    comparisons: tuple[ComparisonSummary, ...]
    points: tuple[Point, ...]
    hardware: tuple[Measurement, ...]
    notes: tuple[str, ...]
    """What the attacks had to say, such as a substituted loss."""
    incomplete: tuple[str, ...]
    """Variants that lack a subject or a seed. They are in no table."""
    provenance: dict[str, Any]
