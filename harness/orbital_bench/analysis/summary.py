"""What `summary.json` holds. Accuracies are fractions of all test trials, averaged over subjects."""

from typing import Any, Literal, Self

from orbital_bench.analysis.faults import FaultSummary
from orbital_bench.analysis.measurements import Emulation, Measurement, emulated
from orbital_bench.analysis.radii import RadiiSummary
from orbital_bench.analysis.recommendation import Recommendation
from orbital_bench.analysis.scores import Scores, Sized
from orbital_bench.analysis.screening import Unscreened
from orbital_bench.analysis.statistics import Interval
from orbital_bench.data.inventory import SubjectRead
from orbital_bench.data.look_ahead import LookAhead
from orbital_bench.options import Options
from orbital_bench.robustness.balanced import Accuracies
from orbital_bench.robustness.leaning import SensitivitySummary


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
    """Balanced accuracies, where the classes are unequal."""

    clean: float
    robust: float
    feasible: bool | None
    """None unless it is a candidate for the operating points."""
    pareto: bool | None


class VariantSummary(Sized):
    clean: float
    attacks: dict[str, float]
    union: float
    certified: float | None
    """None where there is no verifier, or certification is off."""
    majority: float
    balanced: Accuracies
    screening: Screening | None
    barred_by_screening: tuple[str, ...]
    """Its flags on the screening trials, if they keep it from being chosen."""
    flags: tuple[str, ...]
    reliable: bool
    """False where the attacks had no usable gradients, so that the union may be far above the truth."""
    sound: bool
    """False if a flag bars it from being selected or ranked."""
    outside_budget: str | None = None
    """Why a candidate is not inside the suite's budget, as in "was not counted"."""
    notes: tuple[str, ...] = ()
    radii: RadiiSummary | None = None
    """This and the next two are None unless the variant was examined, as Full and the points are."""
    faults: FaultSummary | None = None
    sensitivity: SensitivitySummary | None = None

    @property
    def examined(self) -> bool:
        return any((self.radii, self.faults, self.sensitivity))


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


class Confirmed(Options):
    """What the test trials say of the recommended variant beyond its row, in the accuracy that decides."""

    above_constant: bool
    """Whether its union is significantly above a constant answer's."""
    behind_constant: tuple[str, ...] = ()
    """The subjects whose own union is no higher than a constant answer's."""
    full: Accuracies
    """Its model's Full, on the same seeds."""
    first_decoder: Accuracies
    """Of the first subject and seed, which the answer's command exports."""

    @classmethod
    def of(cls, test: Scores, full: Scores) -> Self:
        subject, by_seed = next(iter(test.outcomes.items()))
        seeds = tuple(by_seed)
        return cls(
            above_constant=test.beats_majority_under_attack(),
            behind_constant=tuple(test.behind_constant()),
            full=full.of_seeds(seeds).accuracies(test.balanced),
            first_decoder=Scores({subject: by_seed}).of_seeds(seeds[:1]).accuracies(test.balanced),
        )


class Summary(Setting):
    format: Literal[1] = 1
    recommendation: Recommendation
    confirmed: Confirmed | None = None
    unscreened: Unscreened | None = None
    unequal_classes: bool
    """One class has over 1.5 times another's training trials, so balanced accuracy decides."""
    radius_unit: str
    """Of the threat's radius, and of each trial's."""
    radius_microvolts: float | None
    """Roughly how many one such unit is in the median subject, if that is known."""
    span: tuple[float, float] | None = None
    """At the electrodes: how many seconds before and after its window the attacker changes too."""
    look_ahead: LookAhead
    """Of the preprocessing: the longest of any subject."""
    recordings: tuple[SubjectRead, ...] = ()
    variants: tuple[VariantSummary, ...]
    comparisons: tuple[ComparisonSummary, ...]
    points: tuple[Point, ...]
    hardware: tuple[Measurement, ...]
    emulated: tuple[Emulation, ...] = ()
    not_emulated: tuple[str, ...] = ()
    """Why, for each variant that an emulator was given and C cannot express."""
    notes: tuple[str, ...]
    """What the attacks had to say, such as a substituted loss."""
    incomplete: tuple[str, ...]
    """Variants that lack a subject or a seed. They are in no table."""
    failed: tuple[str, ...] = ()
    """Tasks that ended in an error, and have not succeeded since."""
    provenance: dict[str, Any]

    def variant(self, model: str, name: str) -> VariantSummary:
        return next(one for one in self.variants if (one.model, one.name) == (model, name))

    def counts(self, one: VariantSummary) -> Emulation | None:
        return emulated(self.emulated, one, self.variants)

    @property
    def models(self) -> list[str]:
        """Those with a finished variant, in the suite's order."""
        return list(dict.fromkeys(one.model for one in self.variants))

    @property
    def recommended(self) -> VariantSummary | None:
        model, name = self.recommendation.model, self.recommendation.name
        return self.variant(model, name) if model and name else None

    @property
    def folds_overlap(self) -> bool:
        """Subjects named in `split.test` are a single fold, so no two folds share training data."""
        return self.shares_training and not self.provenance["suite"]["split"]["test"]

    @property
    def kind(self) -> str:
        """The word that goes before the accuracies that decide."""
        return "balanced " * self.unequal_classes

    def deciding(self, one: VariantSummary) -> Accuracies:
        plain = Accuracies(clean=one.clean, union=one.union, certified=one.certified, constant=one.majority)
        return one.balanced if self.unequal_classes else plain
