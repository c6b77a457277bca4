"""What the report opens with: what to ship, what that costs and what it saves."""

import math
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Literal

from orbital_bench.analysis.budget import count_in_words, size_in_words
from orbital_bench.analysis.comparisons import Comparison, tested_family
from orbital_bench.analysis.findings import findings, seeds_caveat
from orbital_bench.analysis.measurements import Cost, against_full, costs
from orbital_bench.analysis.scores import BATCH_NORM, FULL
from orbital_bench.analysis.statistics import FEWEST_FOR_SIGNIFICANCE
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.tables import counted, electrodes_kept, p_value, percent, points
from orbital_bench.analysis.verdict import Answer, Line, answer, overdrawn
from orbital_bench.report.evidence import Evidence, ModelEvidence

LEVEL = 0.05
Metric = Literal["clean", "union"]
METRICS: dict[Metric, str] = {"clean": "Accuracy", "union": "Robustness"}


def answer_of(evidence: Evidence) -> Answer:
    """The terminal's answer, and the evidence behind it."""
    summary = evidence.summary
    lead, lines = answer(summary, "."), list[Line]()
    if chosen := summary.recommended:
        model = next(model for model in evidence.models if model.name == chosen.model)
        lines += _on_microcontroller(summary, chosen, model.variants[FULL])
        if chosen.name != FULL:
            lines += [*_costs(summary, model, chosen), *_savings(summary, chosen, model.variants[FULL])]
            lines += _recovery(summary, model, chosen)
        if (own := summary.deciding(chosen)).certified is not None:
            bracket = f"{percent(own.certified)}% (proved) and {percent(own.union)}% (unbroken)"
            truth = f"Its true {summary.kind}robust accuracy on these trials"
            lines.append(("Guarantee", f"{truth} lies between {bracket}."))
        lines += findings(summary, chosen)
        lines += _others_leaning(model, chosen)
        lines += [("Seeds", caveat) for caveat in seeds_caveat(summary) if chosen.examined]
        lines += _at_chance(model, chosen)
    decided = [model for model in evidence.models if model.points and model.compressed]
    if decided:
        models = sorted(evidence.models, key=lambda model: model.name != summary.recommendation.model)
        lines.append(("Paper's points", " ".join(_points(model) for model in models if model.points)))
    if dear := [text for model in decided for text in _no_saving(evidence, model)]:
        lines.append(("No saving", " ".join(dear)))
    return replace(lead, lines=(*lead.lines, *lines))


def in_plain_words(summary: Summary) -> str | None:
    """What the recommended decoder does, for a reader who knows none of the terms."""
    if not (chosen := summary.recommended):
        return None
    own, trials = (
        summary.deciding(chosen),
        "each class's test trials, on average" if summary.kind else "test trials",
    )
    proved = "" if own.certified is None else f", and {own.certified:.1%} are proved safe"
    return (
        f"It is right on {own.clean:.1%} of {trials}. Under attack {own.union:.1%} stay right{proved}. "
        f"Always giving one answer scores {own.constant:.1%}."
    )


def _points(model: ModelEvidence) -> str:
    if not model.compressed:
        return f"{model.name}: none, since it has no compressed candidate for them."
    purposes: dict[str, list[str]] = {}
    for purpose, point in model.points.items():
        purposes.setdefault(model.label(point.name) if point.name else "none", []).append(purpose)
    named = "; ".join(f"{name} ({', '.join(own)})" for name, own in purposes.items())
    return f"{model.name}: {named}.{'' if model.points['constraint'].name else _nearest_miss(model)}"


def _nearest_miss(model: ModelEvidence) -> str:
    widest = max(model.compressed, key=lambda variant: variant.parameters)
    mine, theirs = widest.screening, model.variants[FULL].screening
    assert mine and theirs
    return (
        f" The widest, {widest.name}, screens at {points(mine.clean - theirs.clean)} (clean) "
        f"and {points(mine.robust - theirs.robust)} (robust) against {FULL}."
        + " It is flagged there."
        * bool(widest.barred_by_screening)
    )


def _at_chance(model: ModelEvidence, chosen: VariantSummary) -> Iterator[Line]:
    if chosen.sound and (subjects := model.scores[chosen.name].at_chance()):
        who = f"subject{'s' * (len(subjects) > 1)} {', '.join(subjects)}"
        yield "Near chance", f"For {who}, it is not significantly above a constant answer even when clean."


def _others_leaning(model: ModelEvidence, chosen: VariantSummary) -> Iterator[Line]:
    if names := [
        name for name, one in model.examined("sensitivity").items() if one.leans and name != chosen.name
    ]:
        yield "Other variants", f"Leaning on signal outside the band: {', '.join(names)}."


def _recovery(summary: Summary, model: ModelEvidence, chosen: VariantSummary) -> Iterator[Line]:
    raw, control = model.control(chosen, None), model.control(chosen, BATCH_NORM)
    if raw and control:
        over_raw, over_control = (
            points(summary.deciding(chosen).union - summary.deciding(one).union) for one in (raw, control)
        )
        yield (
            "Recovery",
            f"Its {summary.kind}union is {over_raw} points against {model.label(raw.name)}, and "
            f"{over_control} against {model.label(control.name)}, which only "
            "re-estimates the batch-norm statistics. The second is what training adds.",
        )


def _no_saving(evidence: Evidence, model: ModelEvidence) -> Iterator[str]:
    """The efficiency point is the cheapest of the compressed, and Full may be cheaper still."""
    name = model.points["efficiency"].name
    if not name or not (measured := costs(evidence.summary.hardware, model.name, (FULL, name))):
        return
    what = "energy" if measured.energy else "latency"
    mine, full = (getattr(measured.rows[one], what) for one in (name, FULL))
    if not full.exceeds(mine):
        yield (
            f"The efficiency point of {model.name}, {name}, has {mine.mean / full.mean:.2f} times the {what} "
            f"of {FULL}, measured as {measured.where}."
            + " That is a tie, within timing noise."
            * mine.ties(full)
        )


def _costs(summary: Summary, model: ModelEvidence, chosen: VariantSummary) -> Iterator[Line]:
    own = {metric: Comparison(of=(chosen.name,), against=(FULL,), metric=metric) for metric in METRICS}
    # These two tests join those that the suite declares, as one family.
    unnamed = (one.model_copy(update={"name": None}) for one in (*own.values(), *model.declared))
    family = list(dict.fromkeys(unnamed))
    tests = {one: (test, p_holm) for one, test, p_holm in tested_family(family, model.scores)}
    exceeded = overdrawn(summary, chosen)
    both = [model.scores[name].of_seeds(chosen.seeds) for name in (chosen.name, FULL)]
    for metric, comparison in own.items():
        test, p_holm = tests[comparison]
        mine, theirs = (percent(scores.score(attrgetter(metric))) for scores in both)
        text = (
            f"{mine}% {summary.kind}{metric} against {theirs}% for {FULL}: {points(test.difference)} points"
        )
        if test.interval is None or test.pairs < FEWEST_FOR_SIGNIFICANCE:
            subjects = counted(test.pairs, "subject")
            text += f". With {subjects}, no test can show significance or rule out a loss."
        else:
            low, high = map(points, test.interval)
            text += f" (95% interval {low} to {high}, p = {p_value(test.p)}). "
            text += _significance(test.p, p_holm, len(family))
            if p_holm >= LEVEL and test.interval[0] < 0:
                text += f" A loss of {percent(-test.interval[0])} points is not ruled out."
        if metric in exceeded:
            text += f" The mean loss exceeds the {100 * exceeded[metric]:.3g} points that screening allows."
        yield METRICS[metric], text


def _significance(p: float, adjusted: float, family: int) -> str:
    if p >= LEVEL:
        return "Not significant."
    correction = f"after Holm's adjustment for {family} tests"
    if adjusted < LEVEL:
        return f"Significant, also {correction}."
    return f"Significant alone, but not {correction}."


def _on_microcontroller(summary: Summary, chosen: VariantSummary, full: VariantSummary) -> Iterator[Line]:
    if own := summary.counts(chosen):
        theirs = summary.counts(full) if chosen is not full else None
        stand_in = f", for {own.name}, which has the same layers" * (own.name != chosen.name)
        against = f" ({FULL}: {count_in_words(theirs.per_second)})" if theirs else ""
        yield (
            "As C",
            f"{count_in_words(own.per_second)} instructions a second{against}, {size_in_words(own.ram)} of "
            f"RAM and {size_in_words(own.flash)} of flash, with a decision every "
            f"{1e3 * own.hop / own.rate:.0f} ms. Counted on {own.place}{stand_in}.",
        )


def _savings(summary: Summary, chosen: VariantSummary, full: VariantSummary) -> Iterator[Line]:
    def change(own: int, base: int, noun: str) -> str:
        if own == base or not base:
            return f"{own:,} {noun}{f', like {FULL}' * (own == base)}"
        way = "more" if own > base else "fewer"
        return f"{percent(abs(1 - own / base))}% {way} {noun} ({own:,} against {base:,})"

    if not chosen.resized:
        yield (
            "Size",
            f"It has the layers of {FULL}, and its {chosen.parameters:,} parameters.",
        )
        return
    size = change(chosen.parameters, full.parameters, "parameters")
    size += f" and {change(chosen.macs, full.macs, 'MACs')}."
    if kept := electrodes_kept(chosen, full):
        size += f" It reads {kept}."
    yield "Size", size + " It is quantised to INT8." * (chosen.role == "quantised")
    if not (pair := against_full(summary.hardware, chosen, summary.variants)):
        what = "Time and energy were not" if summary.counts(chosen) else "Not"
        yield "Device cost", f"{what} measured. Fewer MACs need not mean less time or energy."
        return
    mine, theirs = pair
    precision = " against ".join(dict.fromkeys(one.precision.upper() for one in pair))
    stand_in = f", on {mine.name}, which has the same layers" * (mine.name != chosen.name)
    parts = [
        f"Measured as {mine.form} {precision} on {mine.place}{stand_in}.",
        _change("Latency", mine.latency, theirs.latency, "ms"),
        _change("Energy", mine.energy, theirs.energy, "mJ"),
    ]
    if mine.departures or theirs.departures:
        parts.append("The device was not in the state that the suite asks for.")
    yield "Device cost", " ".join(parts)


def _change(what: str, mine: Cost | None, theirs: Cost | None, unit: str) -> str:
    if mine is None or theirs is None:
        return f"{what} was not measured."
    means = f"({mine.mean:.4f} against {theirs.mean:.4f} {unit})"
    if math.isinf(mine.noise + theirs.noise):
        return f"{what} ties {means}: a single run cannot tell a difference from noise."
    if mine.ties(theirs):
        return f"{what} ties {means}: the difference is within timing noise."
    change = mine.mean / theirs.mean - 1
    return f"{what} is {abs(change):.1%} {'higher' if change > 0 else 'lower'} {means}."
