"""Accuracy against the radius of the threat."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from orbital_bench.analysis.findings import seeds_caveat
from orbital_bench.analysis.radii import RadiiSummary
from orbital_bench.analysis.table import stem
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    Plot,
    canvas,
    legend,
)

COLOURS = "black", BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY


def radius_curves(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    if not (variants := model.labelled("radii")):
        return
    figure, axes = _canvas(evidence, model, len(variants) + 4)
    radii = [point.radius for one in variants.values() for point in one.marked]
    # The first breaks can lie decades below the rest, and the axis would be spent on a flat line.
    start = min(*radii, *(_first_fall(one) for one in variants.values())) / 1.3
    end = max(one.curve[-1].radius for one in variants.values()) * 1.3
    entries: dict[str, object] = {}
    for (label, one), colour in zip(variants.items(), cycle(COLOURS)):
        entries[label + " (doubtful)" * one.doubtful] = _draw(axes, one, colour, start, end)
    if proved := any(one.curve[0].proved is not None for one in variants.values()):
        entries["Proved"] = Line2D([], [], color=GREY, ls="--", lw=0.7)
    entries["Median flip"] = Line2D([], [], color=GREY, ls="", marker="D", mfc="white", ms=4)
    axes.set(xscale="log", xlim=(start, end), ylabel="Accuracy (%)")
    for axis in _finish(evidence, figure, axes, entries):
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 3) if end / start < 1e3 else (1,)))
        axis.xaxis.set_major_formatter("{x:g}")
        axis.xaxis.set_minor_formatter(NullFormatter())
    caption = [
        "A solid line counts the test trials that nothing broke within a radius, so it is an upper bound.",
        *["The true accuracy lies between it and the dashed line, which counts the proved ones."] * proved,
        "At the threat's radius it is the union. Dots mark the radii of the table, and a diamond the radius "
        "that flips half of the correct decisions.",
        *seeds_caveat(evidence.summary),
    ]
    yield Plot(stem("radius", model.name), figure, " ".join(caption), stem("radii", model.name))


def stored_curves(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    """For a run of an earlier release, which attacked at a few radii."""
    multiples, curves = model.stored_curves()
    if not (variants := [variant for variant in model.contenders if variant.name in curves]):
        return
    figure, axes = _canvas(evidence, model, len(variants))
    radii = evidence.threat.eps * np.array([0, *multiples])
    entries: dict[str, object] = {}
    for variant, colour, marker in zip(variants, cycle(COLOURS), cycle("os^vDP<>")):
        accuracy = 100 * np.array([variant.clean, *curves[variant.name]])
        (entries[model.label(variant.name)],) = axes.plot(
            radii, accuracy, color=colour, marker=marker, ms=3, lw=0.9, clip_on=False
        )
    axes.set(ylabel="Accuracy, upper bound (%)")
    for axis in _finish(evidence, figure, axes, entries):
        axis.locator_params("x", nbins=5)
    caption = (
        "At the threat's radius each point is the union. The others come from a short margin attack, with "
        "every break carried to larger radii. They are upper bounds, and the lines only guide the eye."
    )
    yield Plot(stem("radius", model.name), figure, caption, stem("radii", model.name))


def _first_fall(one: RadiiSummary) -> float:
    clean = one.curve[0].accuracy
    return next((point.radius for point in one.curve if point.accuracy < 0.95 * clean), np.inf)


def _draw(axes: Axes, one: RadiiSummary, colour: str, start: float, end: float) -> Line2D:
    """Between two points, each side keeps the value that leaves it a bound."""
    radii = np.clip([*(point.radius for point in one.curve), end], start, end)
    upper = 100 * np.array([point.accuracy for point in (*one.curve, one.curve[-1])])
    (line,) = axes.step(radii, upper, where="post", color=colour, lw=0.9)
    if one.curve[0].proved is not None:
        lower = 100 * np.array([*(point.proved for point in one.curve), 0])
        axes.step(radii, lower, where="pre", color=colour, lw=0.6, ls="--")
    marks = [point.radius for point in one.marked], [100 * point.accuracy for point in one.marked]
    axes.plot(*marks, "o", color=colour, ms=2.5, clip_on=False)
    if one.median_breaking:
        axes.plot(one.median_breaking, upper[0] / 2, "D", color=colour, mfc="white", ms=4, mew=0.9, zorder=3)
    return line


def _canvas(evidence: Evidence, model: ModelEvidence, entries: int) -> tuple[Figure, Axes]:
    figure, (axes,) = canvas(evidence, f"Accuracy against radius: {model.name}", 2.8 + 0.07 * entries)
    return figure, axes


def _finish(evidence: Evidence, figure: Figure, axes: Axes, entries: dict[str, object]) -> list[Any]:
    """Returns the axes that show radii."""
    threat, scale = evidence.threat, evidence.summary.radius_microvolts
    entries["The threat's radius"] = axes.axvline(threat.eps, color=GREY, ls=":", lw=0.9)
    norm, place = "ℓ∞" if threat.norm == "linf" else "ℓ2", " at the electrodes" * threat.at_electrodes
    axes.set(xlabel=f"{norm} radius{place} ({evidence.summary.radius_unit})", ylim=(0, None))
    legend(figure, entries)
    if scale is None or scale == 1:
        return [axes]
    top = axes.secondary_xaxis(
        "top", functions=(lambda r: np.multiply(r, scale), lambda v: np.divide(v, scale))
    )
    top.set_xlabel("Approximate radius (µV)")
    return [axes, top]
