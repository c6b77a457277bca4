"""What a suite can say. Science lives here; where it runs (workers, device, folders) does not."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationInfo, field_validator

from orbital_bench.analysis.budget import Budget
from orbital_bench.analysis.comparisons import Comparison
from orbital_bench.analysis.selection import Tolerances
from orbital_bench.data.dataset import Dataset
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split
from orbital_bench.decoder.model import Model
from orbital_bench.deploy.settings import Profiling
from orbital_bench.extension.fields import ByName
from orbital_bench.options import Options
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.fault import EVERYDAY, Fault, distinct
from orbital_bench.robustness.threat import Threat
from orbital_bench.suite.document import merge
from orbital_bench.suite.reporting import EXAMINATIONS, Reporting
from orbital_bench.suite.steps import AnyCompressor, AnyObjective, Declared, Listed, Percent
from orbital_bench.training.recipe import Recipe, RecoveryRecipe

MOST_MODELS, MOST_WIDTHS, MOST_DECLARED, MOST_SEEDS = 100, 100, 1_000, 1_000


def _distinct(values: Sequence[Hashable]) -> Sequence[Hashable]:
    names = [one.column() if isinstance(one, Attack) else getattr(one, "name", one) for one in values]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{twice[0]!r} is listed twice")
    return values


def _fit_to_name(name: str) -> str:
    if not name.strip() or len(name) > 60 or "/" in name or not name.isprintable():
        raise ValueError("a variant's name has 1 to 60 printable characters, and no /")
    return name


Distinct = AfterValidator(_distinct)
Widths = Annotated[tuple[Percent, ...], Field(max_length=MOST_WIDTHS), Listed]
Seed = Annotated[int, Field(ge=0, strict=True)]
Seeds = Annotated[tuple[Seed, ...], Field(max_length=MOST_SEEDS), Listed, Distinct, Field(min_length=1)]

AnyAttack = Annotated[Attack, ByName(Attack)]
AnyFault = Annotated[Fault, ByName(Fault)]


def _default(written: Any) -> Any:
    """A default as a suite would write it. It becomes a plugin only when a suite is read."""
    return Field(written, validate_default=True)


class Recovery(RecoveryRecipe):
    """Every width, the full one too, is recovered with each objective, and also reported raw."""

    objectives: Annotated[tuple[AnyObjective, ...], Listed, Distinct, Field(min_length=1)] = _default(
        ["clean", "trades"]
    )
    """The last one makes the candidates for selection; the others are its controls."""


class Quantisation(Options):
    """Quantisation-aware training of the candidates at some widths."""

    widths: Widths
    seeds: int = Field(1, ge=1)
    """How many of the suite's seeds, from the first."""
    compressor: AnyCompressor = _default("qat")
    objective: AnyObjective = _default("trades")
    training: RecoveryRecipe = RecoveryRecipe()


class ModelStudy(Options):
    """One architecture, and the variants to make of it."""

    architecture: Annotated[Model, ByName(Model)]
    """By default, the plugin named by this entry's key."""
    training: Recipe = Recipe()
    checkpoint: str | None = None
    """Start from these weights instead of training. `{subject}` and `{seed}` are filled in."""
    widths: Widths | None = _default((0,))
    """Percentages to remove. Those that give one network are computed once. `null` makes none."""
    random_control: Widths = ()
    """Widths at which random channels are kept too, and recovered like the candidates."""
    qat: Quantisation | None = None
    variants: dict[Annotated[str, AfterValidator(_fit_to_name)], Declared | None] = Field(
        default_factory=dict, max_length=MOST_DECLARED
    )
    """Any further variants, by name. `null` drops one that an extended suite has."""
    candidates: Annotated[tuple[str, ...], Listed] | None = None
    """Narrows the variants that can be recommended, beside Full, or be an operating point."""
    comparisons: tuple[Comparison, ...] = ()
    """Paired tests, in which `shallow/Full` is another model's. Holm's adjustment takes them as a family."""

    @field_validator("training", "widths", "random_control", "qat")
    @classmethod
    def _not_if_it_fits_itself(cls, given: Any, info: ValidationInfo) -> Any:
        """Such a model has no widths at all, since even the full one would be recovered."""
        if not (model := info.data.get("architecture")) or not model.fits_itself:
            return given
        if given and given != cls.model_fields[str(info.field_name)].default:
            raise ValueError(
                f"model '{model.name}' fits itself, and is not trained, pruned or quantised; remove this key"
            )
        return None if info.field_name == "widths" else given


class Setup(Options):
    """The trials, and how a decoder is judged on them."""

    dataset: Annotated[Dataset, ByName(Dataset)] = _default("simulated")
    preprocessing: Preprocessing = Preprocessing()
    threat: Threat = Threat()
    attacks: Annotated[tuple[AnyAttack, ...], Listed, Distinct, Field(min_length=1)] = _default(
        ["pgd", "apgd-ce", "apgd-dlr", "fab"]
    )
    """The confirmation attacks. The union counts the trials that survive them all."""
    certify: bool = True
    faults: Annotated[tuple[AnyFault, ...], Listed, AfterValidator(distinct)] = _default(list(EVERYDAY))
    """Everyday faults at the electrodes. They are averages, and stay out of the union."""


class Suite(Setup):
    """A study, from the recordings to the operating points."""

    model_config = ConfigDict(title="orbital-bench suite")

    title: str = ""
    split: Split = Split()
    seeds: Seeds = (1, 48, 550)
    models: dict[str, ModelStudy] = Field(min_length=1, max_length=MOST_MODELS)
    """By the name that results carry. `null` drops one that an extended suite has."""
    pruning: AnyCompressor = _default("magnitude")
    recovery: Recovery = _default({})
    screening: AnyAttack = _default({"name": "pgd", "steps": 20, "restarts": 1})
    screen_on: Literal["validation", "test"] = "validation"
    tolerances: Tolerances = Tolerances()
    budget: Budget | None = None
    """What the device can afford. The recommendation stays inside it."""
    profiling: Profiling | None = None
    report: Reporting = Reporting()

    @property
    def examinations(self) -> list[str]:
        """The stages that run on Full, the operating points and `report.examine.variants`."""
        # Where one perturbation serves all trials, no trial has a radius of its own.
        impossible = {"radii": self.threat.universal, "faults": not self.faults}
        return [stage for stage in EXAMINATIONS if self.report.asks_for(stage) and not impossible.get(stage)]

    @field_validator("models", mode="before")
    @classmethod
    def _name_architectures(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            return models
        if empty := [name for name, study in models.items() if study is None]:
            raise ValueError(
                f"'{empty[0]}' has no value, and there is no such model to drop; write {{}} for defaults"
            )
        return {name: merge({"architecture": name}, study) for name, study in models.items()}


def editor_schema() -> dict[str, Any]:
    """The JSON Schema of one file, which may leave anything to the suite that it extends."""
    schema = Suite.model_json_schema()
    schema["properties"]["extends"] = {"type": "string", "description": "A path, or a packaged suite's name."}
    models = schema["properties"]["models"]
    models["additionalProperties"] = {"anyOf": [models["additionalProperties"], {"type": "null"}]}
    del schema["required"], schema["$defs"]["ModelStudy"]["required"]
    return schema
