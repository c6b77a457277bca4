"""How robust the decoders are: the bracket around the truth, and what an attack looks like."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from orbital_bench.analysis.scores import FULL
from orbital_bench.analysis.shortlist import label, shortlist
from orbital_bench.analysis.summary import VariantSummary
from orbital_bench.analysis.table import stem
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import (
    BLUE,
    ORANGE,
    PALE,
    SILVER,
    SKY,
    VERMILION,
    Plot,
    canvas,
    legend,
    shortened,
)
from orbital_bench.report.figures.scripts import legible

DETAIL_SECONDS = 0.5


def overview(evidence: Evidence) -> Plot | None:
    """The answer's picture. Its words need no explaining."""
    summary = evidence.summary
    if not (variants := shortlist(summary)):
        return None
    rows = {one: label(summary, one) for one in variants}
    words = "Proved safe", "No attack found", "Broken by attack"
    figure = _bars(evidence, "Correct decisions under attack", rows, words)
    caption = "Each bar is a decoder's accuracy with no attack. An attacker takes away its grey part."
    return Plot("overview", figure, caption, "shortlist")


def bracket(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    if all(variant.certified is None for variant in model.contenders):
        return
    rows = {v: model.label(v.name) + " (no verifier)" * (v.certified is None) for v in model.contenders}
    figure = _bars(evidence, f"Certified to union: {model.name}", rows, ("Certified", "Undecided", "Broken"))
    caption = (
        "Each bar is a variant's clean accuracy. Its true robust accuracy lies within the undecided part, "
        "which runs from what the verifier proved to what no attack broke (the union)."
    )
    yield Plot(stem("bracket", model.name), figure, caption, stem("confirmation", model.name))


def _bars(evidence: Evidence, title: str, rows: Mapping[VariantSummary, str], words: Sequence[str]) -> Figure:
    """Each variant's clean accuracy in three parts, which `words` name: certified, undecided and broken."""
    labels = [textwrap.fill(legible(text), 24) for text in rows.values()]
    lines = max(text.count("\n") + 1 for text in labels)
    figure, (axes,) = canvas(evidence, title, 0.95 + (0.09 + 0.1 * lines) * len(rows))
    places, figures = range(len(rows)), list(map(evidence.summary.deciding, rows))
    edges = 100 * np.array([[0, one.certified or 0, one.union, one.clean] for one in figures]).T
    entries: dict[str, object] = {}
    for word, colour, (start, end) in zip(words, (BLUE, ORANGE, SILVER), pairwise(edges), strict=True):
        entries[word] = axes.barh(places, end - start, left=start, color=colour, height=0.65)
    entries["Constant answer"] = axes.axvline(100 * figures[0].constant, color="black", ls=":", lw=0.9)
    axes.set_yticks(places, labels)
    for tick, variant in zip(axes.get_yticklabels(), rows, strict=True):
        if variant is evidence.summary.recommended:
            tick.set_color(BLUE)
    mean = ", by class" * evidence.summary.unequal_classes
    axes.set(xlabel=f"Share of test trials{mean} (%)", xlim=(0, 100))
    axes.invert_yaxis()
    legend(figure, entries)
    return figure


def example_trial(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    if (example := model.example()) is None:
        return
    subject, arrays = example
    layout, signals = evidence.layout, arrays["example/signals"]  # The clean trial, then the attacked one.
    channel = int(np.square(np.diff(signals, axis=0)[0]).sum(1).argmax())
    clean, attacked = signals[:, channel]
    time = (evidence.suite["preprocessing"]["start"] or 0) + np.arange(layout.samples) / layout.rate
    detail = np.abs(time - time.mean()) <= DETAIL_SECONDS / 2
    title = f"A trial and its attack: {model.name} {FULL}"
    figure, (whole, close) = canvas(evidence, title, 3.2, nrows=2, height_ratios=(3, 2))
    entries = {
        "Clean": whole.plot(time, clean, color=SKY, lw=1.3)[0],
        "Attacked": whole.plot(time, attacked, color="black", lw=0.35)[0],
        "Shown below": whole.axvspan(*time[detail][[0, -1]], color=PALE, alpha=0.6, lw=0, zorder=0),
    }
    whole.set(xlabel="Time after the cue (s)", ylabel=shortened(layout.channels[channel], 16))
    close.plot(time[detail], (attacked - clean)[detail], color=VERMILION, lw=0.8)
    close.set(xlabel="Time after the cue (s)", ylabel="Attacked − clean")
    figure.supylabel(f"Amplitude ({_unit(evidence)})", fontsize="medium")
    figure.align_ylabels()
    legend(figure, entries, columns=3)
    before, after = (layout.classes[answer] for answer in arrays["example/answers"])
    changed = f"turns the answer from {before} to {after}"
    result = changed if before != after else f"leaves the answer at {before}"
    caption = (
        f"Subject {subject}, test trial {arrays['example/trial'].item()}, on the most perturbed channel. "
        f"The attack {result}. Note the scale of the lower panel."
        + " This is the network's input, after the front end."
        * evidence.threat.at_electrodes
    )
    yield Plot(stem("example", model.name), figure, caption)


def _unit(evidence: Evidence) -> str:
    return Preprocessing.model_validate(evidence.suite["preprocessing"]).unit
