"""A board's trade-off plots, as SVG in which each point is a link to its entry."""

import io
from collections import Counter
from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple
from xml.dom import minidom

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from orbital_bench.leaderboard.standings import Standing, Standings
from orbital_bench.leaderboard.tables import entry_title
from orbital_bench.report.figures import canvas


class Mark(NamedTuple):
    colour: str
    marker: str
    symbol: str
    """For the legend, which is HTML so that a model's name can wrap and be in any script."""


MARKS = (
    Mark(canvas.BLUE, "o", "●"),
    Mark(canvas.VERMILION, "s", "■"),
    Mark(canvas.GREEN, "^", "▲"),
    Mark(canvas.PURPLE, "D", "◆"),
    Mark(canvas.ORANGE, "v", "▼"),
)
OTHERS = Mark(canvas.GREY, ".", "•")
CONSTANT_LINE = "constant"


def marks(rows: Sequence[Standing]) -> dict[str, Mark]:
    """For the models with the most entries. The rest share `OTHERS`."""
    counts = Counter(sorted(row.entry.model for row in rows))
    return {model: mark for (model, _), mark in zip(counts.most_common(), MARKS, strict=False)}


def against_size(standings: Standings) -> Markup:
    sizes = [row.entry.parameters for row in standings.rows]
    return _against_count(standings, standings.rows, sizes, "Parameters")


def against_cost(standings: Standings) -> Markup:
    """Of the entries that were counted."""
    counted = [(row, max(1, row.costs.per_second)) for row in standings.rows if row.costs]
    if not counted:
        return Markup()
    rows, costs = zip(*counted, strict=True)
    return _against_count(standings, rows, costs, "Emulated instructions a second")


def _against_count(
    standings: Standings, rows: Sequence[Standing], sizes: Sequence[int], label: str
) -> Markup:
    low, high = max(0.8, min(sizes) / 2.25), max(sizes) * 2.25  # room for two ticks, even around one entry
    with canvas.house_style():
        axes = _scatter(standings, rows, sizes, lower_is_better=True)
        axes.set(xlabel=f"{label} (log scale)", xscale="log", xlim=(low, high))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.minorticks_off()
        return _linked_svg(axes, standings)


def against_clean(standings: Standings) -> Markup:
    cleans = [float(100 * mean(row.clean)) for row in standings.rows]
    with canvas.house_style():
        axes = _scatter(standings, standings.rows, cleans, lower_is_better=False)
        axes.set(xlabel=_label("clean", standings.rows), xlim=_percent_limits(cleans))
        return _linked_svg(axes, standings)


def _label(measure: str, rows: Sequence[Standing]) -> str:
    return f"{'balanced ' * any(row.scores.balanced for row in rows)}{measure} accuracy, %".capitalize()


def _scatter(
    standings: Standings, rows: Sequence[Standing], xs: Sequence[float], *, lower_is_better: bool
) -> Axes:
    """The union of each entry against `xs`, the ranked ones' Pareto front, and the constant answer."""
    unions, by_model = [float(100 * mean(row.union)) for row in rows], marks(standings.rows)
    constant = float(100 * standings.constant.constant_score())
    axes = Figure(figsize=(3.2, 2.4)).add_axes((0.16, 0.17, 0.79, 0.8))
    axes.set(ylabel=_label("union", rows), ylim=_percent_limits([*unions, constant]))
    axes.axhline(constant, color=canvas.GREY, lw=1.2, clip_on=False, gid=CONSTANT_LINE)
    axes.grid(color=canvas.GREY, alpha=0.3, linewidth=0.4)
    ranked = [(x, union) for row, x, union in zip(rows, xs, unions, strict=True) if row.rank]
    front: list[tuple[float, float]] = []
    for x, union in sorted(ranked, key=lambda point: (point[0] if lower_is_better else -point[0], -point[1])):
        if not front or union > front[-1][1]:
            front.append((x, union))
    axes.step([x for x, _ in front], [y for _, y in front], "--", where="post", color=canvas.GREY, lw=0.8)
    for row, x, union in zip(rows, xs, unions, strict=True):
        colour, marker, _ = by_model.get(row.entry.model, OTHERS)
        fill = (colour, 0.7 if row.rank else 0)
        axes.plot(x, union, marker, mec=colour, mfc=fill, ms=5, clip_on=False, gid=f"entry/{row.name}")
    return axes


def _percent_limits(percents: Sequence[float]) -> tuple[float, float]:
    return max(0, min(percents) - 2), min(100, max(percents) + 2)


def _linked_svg(axes: Axes, standings: Standings) -> Markup:
    content, description = io.StringIO(), f"{axes.get_ylabel()} against {axes.get_xlabel()}"
    # All plots share one page, so each needs ids of its own: the salt sets those of the markers.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": f"{standings.name} {description}"}):
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        axes.figure.figure.savefig(content, format="svg", transparent=True, metadata=no_metadata)
    document = minidom.parseString(content.getvalue())
    (svg,) = document.getElementsByTagName("svg")
    svg.setAttribute("aria-label", description)
    rows = {f"entry/{row.name}": row for row in standings.rows}
    for group in svg.getElementsByTagName("g"):
        if row := rows.get(group.getAttribute("id")):
            group.tagName = "a"
            group.setAttribute("href", f"{standings.name}/{row.name}.html")
            group.setAttribute("data-entry", row.name)
            group.setAttribute("tabindex", "-1")  # the table has the same links
            tooltip = group.appendChild(document.createElement("title"))
            tooltip.appendChild(document.createTextNode(entry_title(row)))
        if group.getAttribute("id") == CONSTANT_LINE:
            group.setAttribute("class", CONSTANT_LINE)
        if group.hasAttribute("id"):
            group.removeAttribute("id")
    return Markup(svg.toxml())
