"""What all figures share: a journal's column, colours that survive colour blindness, and their labels."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orbital_bench.analysis.per_trial import Estimate
from orbital_bench.report.figures.scripts import legible, make_legible

if TYPE_CHECKING:  # The leaderboard draws with this module, where a study's libraries are not installed.
    from orbital_bench.report.evidence import Evidence

COLUMN_INCHES = 3.5
# From Okabe and Ito's palette.
BLUE, SKY, ORANGE, VERMILION, GREEN, PURPLE = "#0072B2", "#56B4E9", "#E69F00", "#D55E00", "#009E73", "#CC79A7"
GREY, SILVER, PALE = "#707070", "#B0B0B0", "#D4D4D4"

STYLE: dict[str, Any] = {
    "font.size": 8,
    "figure.titlesize": 9,  # not bold: each face that a PDF embeds takes as long as the drawing
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "text.parse_math": False,  # a dollar in a name stays a dollar
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "orbital-bench",  # the same bytes each time
}


@dataclass(frozen=True)
class Plot:
    name: str
    """A file stem."""
    figure: Figure
    caption: str
    table: str | None = None
    """The name of the table that has its numbers."""

    def __post_init__(self) -> None:
        make_legible(self.figure)

    def rendered(self) -> dict[str, bytes]:
        """By file suffix."""
        files = {}
        for suffix, undated in {"svg": "Date", "pdf": "CreationDate"}.items():
            content = io.BytesIO()
            self.figure.savefig(content, format=suffix, metadata={undated: None})
            files[suffix] = content.getvalue()
            # Laying out takes as long as drawing, and once is enough.
            self.figure.set_layout_engine(None)
        return files


def house_style() -> AbstractContextManager[None]:
    """Whatever the user's own matplotlib settings, which it restores."""
    return style.context(STYLE, after_reset=True)


def canvas(evidence: "Evidence", title: str, height: float, **grid: Any) -> tuple[Figure, list[Axes]]:
    """A figure may be shown alone, so it says itself if its data is simulated or its run partial."""
    labels = ["simulated data"] * evidence.summary.simulated + list(filter(None, [evidence.state]))
    lines = textwrap.wrap(legible(title), 42, max_lines=3, placeholder="…") + [
        f"({', '.join(labels)})"
    ] * bool(labels)
    figure = Figure(figsize=(COLUMN_INCHES, height + 0.14 * len(lines)), layout="constrained")
    figure.suptitle("\n".join(lines))
    return figure, list(figure.subplots(squeeze=False, **grid).flat)


def legend(figure: Figure, entries: Mapping[str, Any], columns: int = 2) -> None:
    """Below the axes, where it hides nothing. Long labels get a line each."""
    labels = [shortened(label, 50) for label in entries]
    columns = max(1, min(columns, 64 // (max(map(len, labels)) + 7)))
    box = figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)
    for line in box.get_lines():
        line.set_markersize(min(line.get_markersize(), 5.5))


def shortened(name: str, most: int) -> str:
    """Without its middle, since names often differ only at one end."""
    name = legible(" ".join(name.split()))
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def name_ticks(axes: Axes, labels: Sequence[str], room: int = 44) -> None:
    """Label the positions 0, 1, ..., at a slant if neighbours would touch. `room` is in characters."""
    labels = list(map(legible, labels))
    lengths = [max(map(len, label.splitlines())) for label in labels]
    crowded = any(((left + right) / 2 + 1) * len(labels) > room for left, right in pairwise(lengths))
    if crowded:
        single = [shortened(label.replace("-\n", "-"), 26) for label in labels]
        axes.set_xticks(range(len(labels)), single, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def strips(figure: Figure, axes: Axes, estimates: Mapping[str, Estimate | None]) -> None:
    """Under each label, a dot for each subject, and beside them their mean and its interval."""
    entries: dict[str, object] = {}
    for position, estimate in enumerate(estimates.values()):
        if estimate is None:
            continue
        count = len(estimate.by_subject)
        spread = position - 0.18 + np.linspace(-0.1, 0.1, count + 2)[1:-1]
        (entries["Subject"],) = axes.plot(spread, estimate.by_subject, "o", color=SKY, markersize=3, mew=0)
        if estimate.interval:
            entries["95% interval"] = axes.vlines(position + 0.1, *estimate.interval, color="black", lw=1)
        (entries["Mean"],) = axes.plot(position + 0.1, estimate.mean, "D", color="black")
    name_ticks(axes, list(estimates))
    legend(figure, entries, columns=3)
