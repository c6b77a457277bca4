"""The geometry of the trade-off plots. They are plain SVG, whose bytes depend on no font or library."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orbital_bench.analysis.scores import mean
from orbital_bench.leaderboard.standings import Standing

WIDTH, HEIGHT = 360, 270
LEFT, RIGHT, TOP, BOTTOM = 46, 342, 12, 228
STYLES = 5
"""Pairs of a colour and a shape. Any further models share one more."""
MOST_TICKS = 8


@dataclass(frozen=True)
class Axis:
    title: str
    places: list[str]
    """Of the entries, in pixels."""
    ticks: list[tuple[str, str]]
    """A place and its label."""


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    front: str
    """The path through the ranked entries that no other beats on both axes."""


def styles(rows: Sequence[Standing]) -> dict[str, int]:
    """The most frequent models, each with the number of its style."""
    counts = Counter(sorted(row.entry.model for row in rows))
    return {model: style for style, (model, _) in enumerate(counts.most_common(STYLES))}


def trade_offs(rows: Sequence[Standing]) -> list[Plot]:
    if not rows:
        return []
    union = _linear("Union accuracy, %", [float(100 * mean(row.union)) for row in rows], BOTTOM, TOP)
    size = _logarithmic("Parameters (log scale)", [row.entry.parameters for row in rows])
    clean = _linear("Clean accuracy, %", [float(100 * mean(row.clean)) for row in rows], LEFT, RIGHT)
    return [
        Plot(size, union, _front(rows, size, union, [row.entry.parameters for row in rows])),
        Plot(clean, union, _front(rows, clean, union, [-float(mean(row.clean)) for row in rows])),
    ]


def _front(rows: Sequence[Standing], x: Axis, y: Axis, costs: Sequence[float]) -> str:
    unions = [mean(row.union) for row in rows]
    ranked = sorted((at for at, row in enumerate(rows) if row.rank), key=lambda at: (costs[at], -unions[at]))
    front: list[int] = []
    for at in ranked:
        if not front or unions[at] > unions[front[-1]]:
            front.append(at)
    start = "".join(f"M{x.places[at]} {y.places[at]}" for at in front[:1])
    return start + "".join(f"H{x.places[at]}V{y.places[at]}" for at in front[1:])


def _linear(title: str, percents: Sequence[float], start: int, end: int) -> Axis:
    low, high = min(percents) - 0.5, max(percents) + 0.5
    step = next(step for step in (1, 2, 5, 10, 20) if (high - low) / step < MOST_TICKS - 0.9)
    low, high = max(0, math.floor(low / step) * step), min(100, math.ceil(high / step) * step)
    ticks = range(int(low), int(high) + 1, step)
    labelled = zip(_placed(ticks, low, high, start, end), map(str, ticks), strict=True)
    return Axis(title, _placed(percents, low, high, start, end), list(labelled))


def _logarithmic(title: str, counts: Sequence[int]) -> Axis:
    rungs = [digit * 10**power for power in range(17) for digit in (1, 2, 5)]
    first = max((at for at, rung in enumerate(rungs) if rung < min(counts)), default=0)
    last = min(at for at, rung in enumerate(rungs) if rung > max(counts))
    ticks = rungs[first : last + 1 : math.ceil((last + 1 - first) / MOST_TICKS)]

    def placed(values: Sequence[int]) -> list[str]:
        low, high = math.log10(rungs[first]), math.log10(rungs[last])
        return _placed([math.log10(value) for value in values], low, high, LEFT, RIGHT)

    return Axis(title, placed(counts), list(zip(placed(ticks), map(_short, ticks), strict=True)))


def _placed(values: Sequence[float], low: float, high: float, start: int, end: int) -> list[str]:
    # Tenths of a pixel, far above the last bit in which maths libraries differ.
    return [f"{start + (value - low) / (high - low) * (end - start):.1f}" for value in values]


def _short(count: int) -> str:
    thousands = (len(str(count)) - 1) // 3
    return f"{count // 1000**thousands}{('', 'k', 'M', 'G', 'T', 'P')[thousands]}"
