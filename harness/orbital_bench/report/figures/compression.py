"""What pruning and recovery do, width by width."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from matplotlib.axes import Axes

from orbital_bench.analysis.per_trial import Estimate, subject_means
from orbital_bench.analysis.scores import BATCH_NORM, FULL
from orbital_bench.analysis.summary import VariantSummary
from orbital_bench.analysis.table import stem
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Plot,
    canvas,
    legend,
    shortened,
    strips,
)

# Outlines that nest, so that points on one variant all show.
POINTS = {"constraint": ("o", 12.5, GREEN), "robustness": ("s", 15, ORANGE), "efficiency": ("D", 7, PURPLE)}
MOST_NAMED = 12


def trade_off(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    candidates = [variant for variant in model.contenders if variant.role == "candidate"]
    candidates.sort(key=lambda variant: -variant.parameters)
    if not model.compressed:
        return
    full = model.variants[FULL]
    cut = {variant.name: 100 * (1 - variant.parameters / full.parameters) for variant in candidates}
    chosen = {point.name for point in model.points.values()}
    declared = sorted((one.name for one in candidates if one.declared), key=lambda name: name not in chosen)
    named, title = declared[:MOST_NAMED], f"Accuracy against size: {model.name}"
    figure, panels = canvas(evidence, title, max(3.9, 2 + 0.3 * len(named)), nrows=2, sharex=True)
    entries: dict[str, object] = {}
    for axes, metric in zip(panels, ("clean", "union"), strict=True):
        height = {v.name: 100 * getattr(evidence.summary.deciding(v), metric) for v in (full, *candidates)}
        place = {name: (cut[name], height[name]) for name in cut}
        baseline = axes.axhline(height[FULL], color=GREY, ls="--", lw=0.9)
        entries[f"{model.label(FULL)}, the baseline"] = baseline
        # Only the variants of `widths` differ in nothing but their width.
        series = [variant.name for variant in candidates if not variant.declared]
        axes.plot([cut[name] for name in series], [height[name] for name in series], color=BLUE)
        _name_points(axes, {name: place[name] for name in named})
        # Filled markers last, so that no hollow one hides them.
        for variant in sorted(candidates, key=lambda one: _standing(one)[2] == BLUE):
            label, marker, fill = _standing(variant)
            (entries[label],) = axes.plot(*place[variant.name], marker, color=BLUE, mfc=fill)
        for name, point in model.points.items():
            if point.name:
                marker, size, colour = POINTS[name]
                (entries[f"{name.capitalize()}: {model.variants[point.name].short_name}"],) = axes.plot(
                    *place[point.name], marker, ms=size, color=colour, mfc="none", mew=1.2
                )
        axes.set_ylabel(evidence.axis_label(metric))
        axes.margins(0.08, 0.3)
    panels[1].set_xlabel("Parameters removed (%)")
    if series:
        _name_widths(panels[0], {model.variants[name].short_name: cut[name] for name in series})
    figure.align_ylabels()
    legend(figure, dict(sorted(entries.items(), key=lambda entry: ":" in entry[0])))
    caption = (
        f"Test accuracy of the {_objectives(candidates)} candidates of {model.name}, as means over subjects. "
        f"The Pareto set and the constraint point come from screening on {evidence.suite['screen_on']} "
        "trials; the other points were chosen from test results. The vertical axes do not start at zero."
        + f" Only {len(named)} of the {len(declared)} declared variants are named."
        * (named != declared)
    )
    yield Plot(stem("trade-off", model.name), figure, caption, stem("confirmation", model.name))


def _standing(variant: VariantSummary) -> tuple[str, str, str]:
    """Its label, marker and fill."""
    pareto = variant.screening and variant.screening.pareto
    kind, marker = ("Declared", "^") if variant.declared else (variant.recovery, "o")
    if not variant.sound:
        return f"{kind}, flagged", "+" if variant.declared else "x", "white"
    if pareto is None:
        return f"{kind}", marker, "white"
    return (f"{kind}, Pareto", marker, BLUE) if pareto else (f"{kind}, not Pareto", marker, "white")


def _objectives(candidates: list[VariantSummary]) -> str:
    return "/".join(dict.fromkeys(variant.recovery or "raw" for variant in candidates))


def _name_points(axes: Axes, places: dict[str, tuple[float, float]]) -> None:
    """In a column beside the axes, evenly spaced so that none can overlap, each with a line to its point."""
    line = {"arrowstyle": "-", "color": GREY, "ls": ":", "lw": 0.5, "relpos": (0, 0.5), "shrinkA": 0}
    for rank, name in enumerate(sorted(places, key=lambda name: places[name][::-1])):
        beside = 1.06, (rank + 0.5) / len(places)
        text = shortened(name, 18)
        axes.annotate(
            text, places[name], beside, textcoords="axes fraction", arrowprops=line, size=6, va="center"
        )


def _name_widths(axes: Axes, positions: dict[str, float]) -> None:
    """Along the top, as many as have room."""
    room, kept = max(positions.values(), default=0) / 10, dict[str, float]()
    for label, position in positions.items():
        if all(position - other >= room for other in kept.values()):
            kept[label] = position
    axes.secondary_xaxis("top").set_ticks(list(kept.values()), list(kept))


def _dagger(*variants: VariantSummary) -> str:
    return "" if all(variant.sound for variant in variants) else "†"


def _variant_axis(labels: Iterable[str]) -> str:
    return "Variant" + " († flagged)" * any(label.endswith("†") for label in labels)


def recovery_gain(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    """The candidates against the first objective's recovery or, with one objective, against none.

    A gain over none includes re-estimating batch norm, so the gain over that control stands beside it.
    """
    candidates = [variant for variant in model.contenders if variant.recovery not in (None, BATCH_NORM)]
    if not candidates:
        return
    recoveries = (variant.recovery for variant in model.variants.values() if variant.role == "control")
    control = next((one for one in recoveries if one not in (None, BATCH_NORM, candidates[0].recovery)), None)
    yield from _gain(evidence, model, candidates, control, "recovery-gain")
    if control is None:
        yield from _gain(evidence, model, candidates, BATCH_NORM, "training-gain")


def _gain(
    evidence: Evidence,
    model: ModelEvidence,
    candidates: list[VariantSummary],
    recovery: str | None,
    kind: str,
) -> Iterator[Plot]:
    gains: dict[str, Estimate | None] = {}
    for variant in candidates:
        if control := model.control(variant, recovery):
            mine = model.scores[variant.name].subject_scores(attrgetter("union"))
            theirs = model.scores[control.name].subject_scores(attrgetter("union"))
            label = variant.short_name + _dagger(variant, control)
            gains[label] = Estimate.of([100 * (a - b) for a, b in zip(mine, theirs, strict=True)])
    if not gains:
        return
    objective = _objectives([one for one in candidates if model.control(one, recovery)])
    against = "re-estimated batch norm" if recovery == BATCH_NORM else f"{recovery or 'no'} recovery"
    figure, (axes,) = canvas(evidence, f"{objective} over {against}: {model.name}", 2.5)
    axes.axhline(0, color=GREY, lw=0.6)
    strips(figure, axes, gains)
    axes.set(xlabel=_variant_axis(gains), ylabel=f"Gain in {evidence.summary.kind}union (points)")
    pruned = any(variant.resized for variant in candidates)
    caption = f"What {objective} recovery adds to the union accuracy of {model.name} over {against}"
    caption += ", at each width." if pruned else "."
    if recovery is None and pruned:
        caption += " It includes re-estimating the batch-norm statistics, which pruning leaves stale."
    yield Plot(stem(kind, model.name), figure, f"{caption} {evidence.interval_caveat}")


def gradients(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    estimates: dict[str, Estimate | None] = {}
    for variant in model.contenders:
        if variant.name in model.diagnoses:
            label = variant.short_name if variant.resized else variant.name.replace("-", "-\n")
            gradient = 1e3 * subject_means(model.diagnosed(variant.name, "gradient_rms"))
            estimates[label + _dagger(variant)] = Estimate.of(gradient.tolist())
    if not estimates:
        return
    figure, (axes,) = canvas(evidence, f"Input gradient: {model.name}", 2.5)
    strips(figure, axes, estimates)
    axes.set(xlabel=_variant_axis(estimates), ylabel="Gradient RMS (10⁻³ per unit)")
    axes.set_ylim(0, 1.1 * axes.dataLim.ymax or None)
    caption = (
        "Root mean square of the cross-entropy's gradient with respect to the clean test trials, for the "
        f"baseline of {model.name} and its recovered candidates. A small gradient does not by itself mean "
        f"robustness. {evidence.interval_caveat}"
    )
    yield Plot(stem("gradients", model.name), figure, caption, stem("gradients", model.name))
