"""The median radii of some variants, and their accuracies at the marked radii."""

from collections.abc import Mapping

from orbital_bench.analysis.radii import RadiiSummary, RadiusPoint
from orbital_bench.analysis.table import Compound, Table
from orbital_bench.analysis.tables import ABSENT, percent


def radii_table(summaries: Mapping[str, RadiiSummary], unit: str, name: str, title: str) -> Table:
    """A row for each variant. `unit` is `µV` at the electrodes, and else that of the network's inputs."""
    marked = [point.radius for point in next(iter(summaries.values())).marked]

    def size(radius: float | None) -> str:
        return ABSENT if radius is None else f"{radius:.3g}"

    def cell(point: RadiusPoint) -> str:
        left, proved = percent(point.accuracy), percent(point.proved)
        return left if point.proved is None else Compound(f"{left} ({proved})", {"": left, "proved": proved})

    rows = [
        (
            variant + " (doubtful)" * one.doubtful,
            size(one.median_breaking),
            size(one.median_safe),
            *map(cell, one.marked),
        )
        for variant, one in summaries.items()
    ]
    notes = [
        f"Radii are in {unit}. Half of the correct decisions flip within the median breaking radius, and "
        "half are proved to hold up to the median safe one.",
        *["Under each radius: the percent of all test trials left standing, and in brackets proved."]
        * bool(marked),
        *["Doubtful: gradients were no sure guide on some trials, so the truth may be far lower."]
        * any(one.doubtful for one in summaries.values()),
    ]
    header = ("Variant", "Median breaking radius", "Median safe radius", *(f"At {r:g}" for r in marked))
    return Table(name, title, header, rows, notes)
