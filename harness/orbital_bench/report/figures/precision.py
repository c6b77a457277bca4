"""Precision against latency and energy."""

from collections.abc import Iterator
from typing import Any

from orbital_bench.analysis.hardware import device_stem
from orbital_bench.analysis.measurements import Measurement
from orbital_bench.analysis.tables import percent
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import BLUE, ORANGE, SKY, Plot, canvas, legend, name_ticks

BAR: dict[str, Any] = {"ec": "white", "lw": 0.4, "hatch": "", "error_kw": {"lw": 0.8}}
LOOKS = {"fp32": {"color": BLUE}, "fp16": {"color": SKY}, "int8": {"color": ORANGE, "hatch": "////"}}
COSTS = {"latency_ms": "Latency (ms)", "energy_mj": "Energy (mJ)"}


def precision_costs(evidence: Evidence, model: ModelEvidence) -> Iterator[Plot]:
    """One figure for each device and form of the graph, since only there are the bars comparable."""
    groups: dict[tuple[str, str], list[Measurement]] = {}
    for one in evidence.summary.hardware:
        if one.model == model.name and one.name in model.variants:
            groups.setdefault((one.place, one.form), []).append(one)
    for (place, form), rows in groups.items():
        costs = {cost: label for cost, label in COSTS.items() if any(getattr(one, cost) for one in rows)}
        title = f"Cost of {model.name}, {form}, on {place}"
        figure, panels = canvas(evidence, title, 1 + 1.3 * len(costs), nrows=len(costs), sharex=True)
        by_width: dict[str, list[Measurement]] = {}
        rows.sort(key=lambda one: (model.variants[one.name].target, list(LOOKS).index(one.precision)))
        for one in rows:
            by_width.setdefault(model.variants[one.name].short_name, []).append(one)
        step = 0.8 / max(2, *map(len, by_width.values()))
        entries = {}
        for axes, (cost, label) in zip(panels, costs.items(), strict=True):
            for position, group in enumerate(by_width.values()):
                for slot, one in enumerate(group):
                    if spread := getattr(one, cost):
                        x = position + step * (slot - (len(group) - 1) / 2)
                        look = {**BAR, **LOOKS[one.precision], "yerr": spread.sd}
                        (entries[one.precision.upper()],) = axes.bar(x, spread.mean, step, **look)
            axes.set_ylabel(label)
        labels = [width + "*" * any(one.departures for one in group) for width, group in by_width.items()]
        name_ticks(panels[-1], labels)
        panels[-1].set_xlabel("Width")
        figure.align_ylabels()
        legend(figure, entries, columns=3)
        device = device_stem(evidence.summary, rows[0])
        yield Plot(f"precision-{device}-{form}", figure, _caption(rows, place), f"hardware-{device}")


def _caption(rows: list[Measurement], place: str) -> str:
    repeated = any(one.runs > 1 for one in rows)
    sentences = [f"One inference on {place}" + (", as mean ± SD over runs." if repeated else ".")]
    if agreements := [one.agreement for one in rows if one.precision == "int8"]:
        sentences.append(
            "The lowest agreement of an INT8 engine with its quantisation-aware model "
            f"is {percent(min(agreements))}% of trials."
        )
    if unmetered := sum(one.energy_mj is None for one in rows):
        where = "" if unmetered == len(rows) else " where a bar is missing"
        sentences.append(f"Energy was not measured{where}.")
    if any(one.departures for one in rows):
        sentences.append("* The device was not in the state that the suite asks for.")
    return " ".join(sentences)
