"""The paper's Tables I and II, the screening and the operating points, from a summary."""

from orbital_bench.analysis.scores import FULL, Scores
from orbital_bench.analysis.statistics import FEWEST_FOR_SIGNIFICANCE
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.table import Table

ABSENT = "–"
PAIRED_HEADER = ("Δ", "95% interval", "p", "Holm p")


def percent(fraction: float | None) -> str:
    return ABSENT if fraction is None else f"{100 * fraction:.2f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"


def paired_cells(
    difference: float, interval: tuple[float, float], p: float, p_holm: float
) -> tuple[str, ...]:
    """Under `PAIRED_HEADER`."""
    return points(difference), f"[{points(interval[0])}, {points(interval[1])}]", p_value(p), p_value(p_holm)


def paired_caveats(subjects: int, shares_training: bool) -> list[str]:
    caveats = []
    if subjects < FEWEST_FOR_SIGNIFICANCE:
        caveats.append(f"With fewer than {FEWEST_FOR_SIGNIFICANCE} subjects, p cannot reach 0.05.")
    if shares_training:
        caveats.append("The folds share training data, so p and the intervals are approximate.")
    return caveats


def titled(summary: Summary, title: str) -> str:
    """Simulated data is labelled on every table, since each may be shown alone."""
    return f"{title} (simulated data)" if summary.simulated else title


def result_tables(summary: Summary) -> list[Table]:
    tables = []
    for number, model in enumerate(dict.fromkeys(variant.model for variant in summary.variants), start=1):
        variants = [variant for variant in summary.variants if variant.model == model]
        tables += [confirmation(summary, variants, number), screening(summary, variants, number)]
    return [table for table in (*tables, comparisons(summary), operating_points(summary)) if table.rows]


def confirmation(summary: Summary, variants: list[VariantSummary], number: int) -> Table:
    full = next((variant for variant in variants if variant.name == FULL), None)
    attacks = list(dict.fromkeys(attack for variant in variants for attack in variant.attacks))
    flags = list(dict.fromkeys(flag for variant in variants for flag in variant.flags))

    def reduction(variant: VariantSummary, size: str) -> str:
        return percent(1 - getattr(variant, size) / getattr(full, size) if full and variant.target else None)

    rows = tuple(
        (
            variant.name
            + " (unreliable)" * (not variant.reliable)
            + "".join(f" [{flags.index(flag) + 1}]" for flag in variant.flags),
            "/".join(map(str, variant.widths)) or ABSENT,
            reduction(variant, "parameters"),
            reduction(variant, "macs"),
            percent(variant.clean),
            *(percent(variant.attacks.get(attack)) for attack in attacks),
            percent(variant.union),
            percent(variant.certified),
        )
        for variant in variants
    )
    seeds = max(len(variant.seeds) for variant in variants)
    notes = [
        f"Percent of all test trials, as a mean over {counted(seeds, 'seed')} and then "
        f"{counted(len(summary.subjects), 'subject')}. Threat: {summary.threat}.",
        "Certified ≤ true robust accuracy ≤ union. "
        f"Always answering the majority class scores {percent(variants[0].majority)}.",
        *([f"Full has {full.parameters:,} parameters and {full.macs:,} MACs."] if full else []),
        *["S25, say, lacks about 25% of the width. Its recovery follows in the name; raw has none."]
        * any(variant.target for variant in variants),
        *(
            f"{v.name} has {counted(len(v.seeds), 'seed')}, so it is not comparable with rows of {seeds}."
            for v in variants
            if len(v.seeds) < seeds
        ),
        *summary.notes,
        *summary.caveats,
        *(f"[{index}] Flagged: {flag}" for index, flag in enumerate(flags, start=1)),
    ]
    header = (
        "Variant",
        "Widths",
        "Param ↓",
        "MAC ↓",
        "Clean",
        *map(str.upper, attacks),
        "Union",
        "Certified",
    )
    title = titled(summary, f"Table I. Confirmation of {variants[0].model}")
    return Table(f"confirmation-{number}", title, header, rows, tuple(notes))


def bracket(name: str, scores: Scores, notes: tuple[str, ...]) -> Table:
    """Table I's row for a single decoder."""
    (one,) = scores.all()
    columns = {"Clean": one.clean, **{attack.upper(): kept for attack, kept in one.survived.items()}}
    columns |= {"Union": one.union}
    certified = None if one.certified is None else one.certified.mean()
    row = (name, *(percent(kept.mean()) for kept in columns.values()), percent(certified))
    lower = "No certificate; " if certified is None else f"Certified {percent(certified)} ≤ "
    notes = (
        f"{lower}true robust accuracy ≤ union {percent(one.union.mean())}, "
        f"in percent of {len(one.clean)} trials. "
        f"Always answering the majority class scores {percent(float(scores.majority_rate()))}.",
        *notes,
        *(f"Flagged: {flag}" for flag in scores.flags()),
        *["The union is unreliable."] * (not one.reliable),
    )
    return Table("bracket", "Confirmation", ("Decoder", *columns, "Certified"), (row,), notes)


def screening(summary: Summary, variants: list[VariantSummary], number: int) -> Table:
    answer = {True: "yes", False: "no", None: ABSENT}
    rows = tuple(
        (
            v.name,
            f"{v.parameters:,}",
            percent(s.clean),
            percent(s.robust),
            answer[s.feasible],
            answer[s.pareto],
        )
        for v in variants
        if (s := v.screening)
    )
    title = f"Screening of {variants[0].model} on {summary.provenance['suite']['screen_on']} trials"
    header = ("Variant", "Parameters", "Clean", "Robust", "Feasible", "Pareto")
    return Table(f"screening-{number}", titled(summary, title), header, rows)


def comparisons(summary: Summary) -> Table:
    rows = tuple(
        (one.model, one.name, one.metric, *paired_cells(one.difference, one.interval, one.p, one.p_holm))
        for one in summary.comparisons
    )
    notes = (
        "Percentage points. Exact two-sided Wilcoxon tests on subject means, and bootstrap intervals.",
        *paired_caveats(len(summary.subjects), summary.shares_training),
    )
    header = ("Model", "Comparison", "Metric", *PAIRED_HEADER)
    return Table("comparisons", titled(summary, "Table II. Paired comparisons"), header, rows, notes)


def operating_points(summary: Summary) -> Table:
    variants = {(variant.model, variant.name): variant for variant in summary.variants}
    rows = []
    notes: dict[str, None] = {}
    for point in summary.points:
        label = f"{point.point} (observed)" if point.observed else point.point
        notes[f"{point.point.capitalize()}: {point.rule}."] = None
        if point.name is None:
            rows.append((point.model, label, "none qualifies", *[ABSENT] * 4))
            continue
        chosen = variants[point.model, point.name]
        scores = map(percent, (chosen.clean, chosen.union, chosen.certified))
        rows.append((point.model, label, chosen.name, f"{chosen.parameters:,}", *scores))
        if not chosen.sound:
            notes[f"Do not ship {point.model} {chosen.name}: it is flagged on the test trials."] = None
    closing = (
        "Every point is a compressed candidate, and the constraint point is the recommendation. "
        "An observed point was chosen with sight of test trials."
    )
    header = ("Model", "Point", "Variant", "Parameters", "Clean", "Union", "Certified")
    return Table("points", titled(summary, "Operating points"), header, tuple(rows), (*notes, closing))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
