"""What each everyday fault costs."""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np
from matplotlib.lines import Line2D

from orbital_bench.analysis.fault_tables import strengths_of
from orbital_bench.analysis.faults import FaultSummary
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


def fault_losses(
    evidence: Evidence, model: ModelEvidence, records: Mapping[str, FaultSummary]
) -> Iterator[Plot]:
    if not records or not (faults := next(iter(records.values())).faults):
        return
    height = 1.0 + len(faults) * max(0.3, 0.09 * len(records))
    figure, (axes,) = canvas(evidence, f"Everyday faults: {model.name}", height)
    entries: dict[str, object] = {}
    colours = cycle(["black", BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE])
    offsets = np.linspace(-0.45, 0.45, len(records) + 2)[1:-1]
    for (name, record), colour, offset in zip(records.items(), colours, offsets, strict=False):
        for row, fault in enumerate(record.faults):
            lost = 100 * (record.clean - np.array(fault.accuracies))
            places = np.full(len(lost), row + offset)
            axes.plot([0, *lost], [row + offset, *places], color=colour, lw=0.6)
            axes.scatter(lost, places, np.linspace(5, 2, len(lost))[::-1] ** 2, color=colour, lw=0, zorder=3)
            if worst := fault.worst_electrode:
                axes.plot(100 * (record.clean - worst.accuracy), row + offset, "x", color=colour, mew=0.8)
                entries["Worst electrode"] = Line2D([], [], color=GREY, marker="x", ls="")
        entries[model.label(name)] = Line2D([], [], color=colour, marker="o", lw=0.6)
    axes.axvline(0, color=GREY, lw=0.6, zorder=0)
    axes.set_yticks(
        range(len(faults)), [f"{fault.name[:24]}\n{strengths_of(fault)[:24]}" for fault in faults]
    )
    axes.set(xlabel="Accuracy lost (points)", ylim=(len(faults) - 0.5, -0.5))
    legend(figure, dict(sorted(entries.items(), key=lambda entry: entry[0] == "Worst electrode")))
    caption = (
        "What each variant loses from its own clean accuracy, averaged over subjects. Larger dots are "
        "stronger faults. The worst electrode is at the greatest strength, and was chosen on these trials."
    )
    yield Plot(stem("faults", model.name), figure, caption, stem("faults", model.name))
