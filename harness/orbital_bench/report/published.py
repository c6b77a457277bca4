"""A paper's figures beside ours, where the data and the threat are the same."""

from orbital_bench.analysis.table import Compound, Table
from orbital_bench.analysis.tables import (
    ABSENT,
    BOOTSTRAP_NOTE,
    p_value,
    percent,
    points,
    points_between,
    titled,
)
from orbital_bench.report.evidence import Evidence
from orbital_bench.suite.reporting import Published


def published_tables(evidence: Evidence) -> list[Table]:
    published = evidence.settings.published
    if published is None or not published.describes(evidence.suite, len(evidence.summary.subjects)):
        return []
    source = f"Published figures are as reported by {published.source}; they were not computed here."
    tables = []
    for name, body in {"accuracies": _accuracies, "comparisons": _comparisons, "costs": _costs}.items():
        header, rows, note = body(evidence, published)
        title = titled(f"Our {name} beside the published ones", evidence.summary.simulated)
        tables.append(Table(f"published-{name}", title, header, rows, (note, source)))
    return tables


Body = tuple[tuple[str, ...], list[tuple[str, ...]], str]


def _accuracies(evidence: Evidence, published: Published) -> Body:
    printed = (figures for by_variant in published.accuracies.values() for figures in by_variant.values())
    metrics = list(dict.fromkeys(key for figures in printed for key in figures))
    rows: list[tuple[str, ...]] = []
    for variant in evidence.summary.variants:
        if theirs := published.accuracies.get(variant.model, {}).get(variant.name):
            ours = {"clean": variant.clean, "union": variant.union, **variant.attacks}
            pairs = ((percent(ours.get(m)), f"{theirs[m]:.2f}" if m in theirs else ABSENT) for m in metrics)
            cells = (Compound(f"{mine} ({paper})", {"": mine, "published": paper}) for mine, paper in pairs)
            rows.append((variant.model, variant.name + " (flagged)" * (not variant.sound), *cells))
    headings = (key.capitalize() if key in ("clean", "union") else key.upper() for key in metrics)
    note = "Percent: ours, and the published figure in brackets. Training and attack budgets may differ."
    return ("Model", "Variant", *headings), rows, note


def _comparisons(evidence: Evidence, published: Published) -> Body:
    rows: list[tuple[str, ...]] = []
    for ours in evidence.summary.comparisons:
        if ours.metric == "union" and (theirs := published.comparisons.get(ours.model, {}).get(ours.name)):
            differences = points(ours.difference), f"{theirs.difference:+.2f}"
            intervals = points_between(ours.interval), points_between(ours.bootstrap_interval)
            rows.append((ours.model, ours.name, *differences, p_value(ours.p), p_value(theirs.p), *intervals))
    side_by_side = ("Our Δ", "Published Δ", "Our p", "Published p")
    header = ("Model", "Comparison", *side_by_side, "Our 95% interval", "Our bootstrap")
    return header, rows, f"Union accuracy, in percentage points, with unadjusted p. {BOOTSTRAP_NOTE}"


def _costs(evidence: Evidence, published: Published) -> Body:
    rows: list[tuple[str, ...]] = []
    for model, by_variant in published.costs.items():
        for name, theirs in by_variant.items():
            ours = [one for one in evidence.summary.hardware if (one.model, one.name) == (model, name)]
            if ours:
                cells = _cost_cells(theirs.latency_ms, theirs.power_w, theirs.energy_mj)
                rows.append((model, name, f"Published: {published.device}", *cells))
            for one in ours:
                spreads = one.latency_ms, one.power_w, one.energy_mj
                cells = _cost_cells(*(spread.mean if spread else None for spread in spreads))
                rows.append((model, name, f"Ours: {one.place}, {one.form} {one.precision.upper()}", *cells))
    header = ("Model", "Variant", "Measured on", "Latency, ms", "Power, W", "Energy, mJ")
    return header, rows, "Only rows of the same device, graph and precision are comparable."


def _cost_cells(latency: float | None, power: float | None, energy: float | None) -> list[str]:
    with_digits = (latency, 4), (power, 3), (energy, 4)
    return [ABSENT if cost is None else f"{cost:.{digits}f}" for cost, digits in with_digits]
