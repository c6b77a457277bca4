"""What a suite says about its report."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from orbital_bench.analysis.scores import Variant
from orbital_bench.errors import InputError
from orbital_bench.options import Options, suggestion

Percent = Annotated[float, Field(ge=0, le=100)]


class Pair(Options):
    """Two variants to compare trial by trial."""

    of: str
    against: str
    model: str | None = None
    """By default, every model that has both."""

    def among(self, variants: Sequence[Variant]) -> list[tuple[Variant, Variant]]:
        models = dict.fromkeys(variant.model for variant in variants)
        if self.model is not None and self.model not in models:
            raise InputError(f"a pair names the model '{self.model}'; {suggestion(self.model, models)}")
        named = {(v.model, v.name): v for v in variants if self.model in (None, v.model)}
        names = dict.fromkeys(name for _, name in named)
        for name in (self.of, self.against):
            if name not in names:
                remedy = suggestion(name, names)
                raise InputError(f"a pair names {name}, which the suite does not make; {remedy}")
        found = [
            (named[model, self.of], named[model, self.against])
            for model in models
            if (model, self.of) in named and (model, self.against) in named
        ]
        if not found or self.of == self.against:
            raise InputError(f"the pair {self.of} and {self.against} must be two variants of one model")
        return found


class PublishedComparison(Options):
    difference: float
    """In percentage points."""
    p: float = Field(ge=0, le=1)


class PublishedCost(Options):
    latency_ms: PositiveFloat
    power_w: PositiveFloat
    energy_mj: PositiveFloat


class Published(Options):
    """A paper's figures, as printed there. Each mapping goes by model first."""

    source: str
    when: dict[str, JsonValue] = Field(min_length=1)
    """Part of a suite. The figures are shown only while the suite that runs agrees with all of it."""
    subjects: PositiveInt
    """How many subjects the figures average. They are shown only for a run of as many."""
    accuracies: dict[str, dict[str, dict[str, Percent]]] = Field(default_factory=dict)
    """By variant, and then `clean`, `union` or an attack."""
    comparisons: dict[str, dict[str, PublishedComparison]] = Field(default_factory=dict)
    """Of the union, by the comparison's name in Table II."""
    device: str = ""
    """Where `costs` were measured."""
    costs: dict[str, dict[str, PublishedCost]] = Field(default_factory=dict)

    def describes(self, suite: Mapping[str, Any], subjects: int) -> bool:
        return subjects == self.subjects and _agrees(suite, self.when)


class Reporting(Options):
    pairs: tuple[Pair, ...] = ()
    """Pairs for the per-trial study. The constraint and robustness points are always paired with Full."""
    radii: tuple[PositiveFloat, ...] = Field((0.25, 0.5, 2, 4), max_length=32)
    """Further radii for the accuracy curves, as multiples of `threat.eps`."""
    diagnostics: bool = True
    """Measure margins, gradients and the accuracy curves. Without it, the report leaves them out."""
    published: Published | None = None


def _agrees(whole: Any, part: JsonValue) -> bool:
    if not isinstance(part, dict):
        return bool(whole == part)
    return isinstance(whole, dict) and all(key in whole and _agrees(whole[key], part[key]) for key in part)
