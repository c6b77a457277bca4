"""The paper's Table III, the accuracy of each timed engine, and the comparison of precisions."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from orbital_bench.analysis.measurements import Cost, Emulation, Measurement, Spread
from orbital_bench.analysis.summary import Summary
from orbital_bench.analysis.table import Compound, Table, stem
from orbital_bench.analysis.tables import ABSENT, percent, titled

NOT_MEASURED = Compound("not measured", {"": ""})
MARK = " *"
WIDER = {"int8": ("fp16", "fp32"), "fp16": ("fp32",), "fp32": ()}


def hardware_tables(summary: Summary) -> list[Table]:
    """Up to three tables for each model on each device and runtime, and two for each emulator."""
    groups: dict[tuple[str, str], list[Measurement]] = {}
    for one in summary.hardware:
        groups.setdefault((one.model, one.place), []).append(one)
    tables = []
    for (model, place), rows in groups.items():
        widths = {v.name: v.widths for v in summary.variants if v.model == model}
        quantised = (v for v in summary.variants if (v.model, v.role) == (model, "quantised"))
        parents = {v.name: v.parent for v in quantised if v.parent and widths.get(v.parent) == v.widths}
        rows.sort(key=lambda one: (not one.folded, len(WIDER[one.precision])))
        cost = _cost(rows, _stood_in_for(summary, rows[0].backend["name"]))
        for table in (cost, _accuracy(rows), _precisions(rows, parents)):
            title = titled(f"{table.title}: {model} on {place}", summary.simulated)
            tables.append(replace(table, name=f"{table.name}-{device_stem(summary, rows[0])}", title=title))
    for place in _distinct(one.place for one in summary.emulated):
        counted = [one for one in summary.emulated if one.place == place]
        for table in (_counts(counted, summary.not_emulated), _emulated_accuracy(counted)):
            title = titled(f"{table.title} on {place}", summary.simulated)
            tables.append(replace(table, title=title))
    return [table for table in tables if table.rows]


def device_stem(summary: Summary, row: Measurement) -> str:
    """The model and the backend, and the place too unless it is the backend's first."""
    backend = row.backend["name"]
    first = next(one.place for one in summary.hardware if one.backend["name"] == backend)
    return stem(row.model, backend, *[row.place] * (row.place != first))


def advice(summary: Summary, folder: Path) -> list[str]:
    """How to get the rows of each backend that the suite asks for and that nothing has measured."""
    run, lines = shlex.quote(str(folder)), [] if summary.emulated else list(summary.not_emulated)
    for target in _unmeasured(summary):
        name = target["backend"]["name"]
        if target.get("optional") and not summary.not_emulated:
            lines.append(f"Skipped {name}. To add its rows: orbital-bench profile {run} --backend {name}")
        elif target["otherwise"]:
            option = "" if name == "tensorrt" else f" --backend {name}"
            lines += [
                f"This machine has no {name}, so a fallback was timed instead. To time a Jetson:",
                f"  orbital-bench profile {run} --bundle jetson{option}",
                "  sudo -E python3 jetson/run.py      (on the board, with the folder copied there)",
                f"  orbital-bench profile {run} --import jetson/result.json",
            ]
    return lines


def _unmeasured(summary: Summary) -> list[dict[str, Any]]:
    targets = (summary.provenance["suite"].get("profiling") or {}).get("targets", [])
    measured = {one.backend["name"] for rows in (summary.hardware, summary.emulated) for one in rows}
    return [one for one in targets if one["backend"]["name"] not in measured]


def _stood_in_for(summary: Summary, backend: str) -> Iterator[str]:
    """The absent backends that have this one among their fallbacks."""
    for target in _unmeasured(summary):
        fallback: Any = target
        while fallback := fallback.get("otherwise"):
            if fallback["backend"]["name"] == backend:
                yield target["backend"]["name"]


def _cost(rows: list[Measurement], absent: Iterable[str]) -> Table:
    header = (
        *("Variant", "Graph", "Precision", "Latency, ms", "Active power, W", "Energy, mJ"),
        *("p50, ms", "p99, ms", "Per second", "Nominal MACs", "Executed MACs"),
    )
    cells = []
    for one in rows:
        spreads = _spread(one.latency_ms, 4), _spread(one.power_w, 3), _spread(one.energy_mj, 4)
        speeds = f"{one.p50_ms:.4f}", f"{one.p99_ms:.4f}", f"{one.throughput:,.0f}"
        cells.append((*_named(one), *spreads, *speeds, f"{one.nominal_macs:,}", f"{one.executed_macs:,}"))
    timing = " or ".join(_distinct(f"{one.runs} × {one.seconds:g} s" for one in rows))
    power = _distinct(
        f"Power: {one.power_source}. Energy is power × latency, idle power included."
        if one.power_source
        else f"Power was not measured: {one.unmetered}."
        for one in rows
    )
    method = f"Mean ± SD over runs ({timing}), one trial a call, on the host's clock with copies included."
    graphs = (
        "A folded graph merges linear layers and computes the same function. "
        "Nominal MACs are the architecture's, and executed MACs the graph's."
    )
    engines = _distinct(note for one in rows for note in one.engine.get("notes", ()))
    instead = _distinct(f"A fallback: the suite asks for {name}, which was not measured." for name in absent)
    notes = (*instead, method, graphs, *power, *engines, *_marks(rows))
    return Table("hardware", "Table III. Latency, power and energy", header, cells, notes)


def _accuracy(rows: list[Measurement]) -> Table:
    header = (
        *("Variant", "Graph", "Precision", "Agreement", "Clean", "Replay (upper bound)"),
        *("Source clean", "Source replay", "Reformats", "Layers"),
    )
    cells = []
    for one in rows:
        shares = map(percent, (one.agreement, one.clean, one.replay, one.source_clean, one.source_replay))
        reformats, layers = str(one.engine.get("reformats", ABSENT)), one.engine.get("layer_precisions", {})
        counts = ", ".join(f"{kind} ×{count}" for kind, count in layers.items())
        cells.append((*_named(one, mark=False), *shares, reformats, counts or "unknown"))
    first = rows[0]
    notes = (
        f"Percent of the {first.trials} test trials of subject {first.subject}, seed {first.seed}. "
        "The source is the torch model that was exported, and agreement is with it.",
        "Replay feeds the engine the worst input found for that model. The engine itself is not attacked, "
        "so this is an upper bound on its robust accuracy, and nothing is ranked by it.",
        "Reformats are the conversions of layout or type that the runtime makes between layers.",
    )
    return Table("engines", "Accuracy of the timed engines", header, cells, notes)


def _counts(rows: list[Emulation], refusals: Iterable[str]) -> Table:
    header = (
        *("Model", "Variant", "Hop, ms", "Per decision", "Per second", "First window", "Longest call"),
        *("Flash, B", "RAM, B", "Stack, B"),
    )
    cells = []
    for one in rows:
        counts = one.per_decision, one.per_second, one.per_window, one.per_call, one.flash, one.ram, one.stack
        cells.append((one.model, one.name, f"{1e3 * one.hop / one.rate:.4g}", *(f"{n:,}" for n in counts)))
    notes = (
        "The whole decoder as C, from microvolts to logits. Work is in instructions: an emulator gives no "
        "cycles, time, power or energy.",
        "A decision comes every hop. The first window is counted from a reset, and the longest call is for "
        "one sample. Flash includes the maths library, and RAM the stack.",
        *refusals,
    )
    return Table("emulated", "Instructions and memory", header, cells, notes)


def _emulated_accuracy(rows: list[Emulation]) -> Table:
    header = (
        *("Model", "Variant", "Agreement", "Logit error", "Clean", "Replay (upper bound)"),
        *("Source clean", "Source replay"),
    )
    cells = []
    for one in rows:
        shares = map(percent, (one.clean, one.replay, one.source_clean, one.source_replay))
        cells.append((one.model, one.name, percent(one.agreement), f"{one.logit_error:.1e}", *shares))
    first = rows[0]
    notes = (
        f"Percent of the {first.trials} test trials of subject {first.subject}, seed {first.seed}, each "
        "played from a reset as it was recorded. The source is the evaluated decoder on the same signal. "
        "The logit error is the largest difference from it, as a share of its largest logit.",
        "There is no replay: the threat changes the network's input, and the C takes only the raw signal."
        if first.replay is None
        else "Replay adds the worst change found for the source at the electrodes. The C itself is not "
        "attacked, so this is an upper bound on its robust accuracy, and nothing is ranked by it.",
    )
    return Table("emulated-accuracy", "Accuracy of the C", header, cells, notes)


def _precisions(rows: list[Measurement], parents: dict[str, str]) -> Table:
    header = ("Variant", "Graph", "Precision", "Against", "Latency", "Energy", "Agreement")
    pairs = list(precision_pairs(rows, parents))
    cells = []
    for low, high in pairs:
        against = f"{high.precision.upper()} {high.name}{MARK * bool(high.departures)}"
        ratios = _ratio(low.latency, high.latency), _ratio(low.energy, high.energy)
        cells.append((*_named(low), against, *ratios, percent(low.agreement)))
    notes = ["Ratios of the means: above 1, the lower precision costs more. A tie is within timing noise."]
    int8_engines = [low.engine for low, _ in pairs if low.precision == "int8"]
    if any(set(engine.get("layer_precisions", ())) - {"int8"} for engine in int8_engines):
        notes.append("The runtime computed INT8 layers in floating point: Layers counts them.")
    notes += _marks(one for pair in pairs for one in pair)
    return Table("precision", "Lower precision against higher", header, cells, notes)


def precision_pairs(
    rows: list[Measurement], parents: dict[str, str]
) -> Iterator[tuple[Measurement, Measurement]]:
    """Each row with the next wider precision of its graph, or if it is quantised, of its parent's."""
    by_key = {(one.name, one.folded, one.precision): one for one in rows}
    for low in rows:
        keys = [(parents.get(low.name, low.name), low.folded, wider) for wider in WIDER[low.precision]]
        if high := next((by_key[key] for key in keys if key in by_key), None):
            yield low, high


def _named(one: Measurement, mark: bool = True) -> tuple[str, str, str]:
    return one.name + MARK * (mark and bool(one.departures)), one.form, one.precision.upper()


def _marks(rows: Iterable[Measurement]) -> list[str]:
    departures = _distinct("; ".join(one.departures) for one in rows if one.departures)
    return [f"{MARK.strip()} Not as the suite asks: {text}." for text in departures]


def _spread(value: Spread | None, digits: int) -> str:
    if value is None:
        return NOT_MEASURED
    if value.sd is None:
        return f"{value.mean:.{digits}f}"
    mean, sd = f"{value.mean:.{digits}f}", f"{value.sd:.{digits}f}"
    return Compound(f"{mean} ± {sd}", {"": mean, "SD": sd})


def _ratio(low: Cost | None, high: Cost | None) -> str:
    if not (low and high):
        return NOT_MEASURED
    ratio, tie = f"{low.mean / high.mean:.2f}", low.ties(high)
    return Compound(f"{ratio}×{' (tie)' * tie}", {"": ratio, "tie": "yes" if tie else "no"})


def _distinct(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))
