"""The paper's Tables I and II, the screening and the operating points, from a summary."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from orbital_bench.analysis.scores import BATCH_NORM, FULL, Scores, Variant, named_from
from orbital_bench.analysis.statistics import FEWEST_FOR_SIGNIFICANCE, Interval
from orbital_bench.analysis.summary import Summary, VariantSummary
from orbital_bench.analysis.table import Compound, Table, stem
from orbital_bench.robustness.balanced import UNEQUAL_ABOVE, Accuracies, are_unequal

ABSENT = "–"
PAIRED_HEADER = ("Δ", "95% interval", "p", "Holm p")
BALANCED_HEADER = ("Bal. clean", "Bal. union", "Bal. certified")
BOOTSTRAP = "Paper's bootstrap"
BOOTSTRAP_NOTE = (
    "The paper's percentile bootstrap is for comparing with it: with few subjects it is too narrow."
)
BATCH_NORM_NOTE = (
    f"{BATCH_NORM} is raw with only its batch-norm statistics re-estimated. Every recovery starts with that, "
    f"so what training adds is the gain over {BATCH_NORM}."
)
MATCHED_NOTE = (
    "The recommendation scores such a variant as its nearest screened ancestor with all seeds, plus their "
    "difference on the seeds that both have."
)
SEARCH_NOTE = (
    "The search for each trial's breaking radius follows the attacks, and what it breaks within the threat's "
    "radius counts in the union."
)


def percent(fraction: float | Fraction | None) -> str:
    return ABSENT if fraction is None else f"{100 * float(fraction):.2f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"


def points_between(interval: Interval | None) -> str:
    return between(*map(points, interval)) if interval else ABSENT


def between(low: str, high: str) -> Compound:
    return Compound(f"[{low}, {high}]", {"low": low, "high": high})


def accuracy_cells(figures: Accuracies) -> tuple[str, ...]:
    return tuple(map(percent, (figures.clean, figures.union, figures.certified)))


def balanced_note(constant: float | Fraction, trials: str | None = "training trials") -> str:
    """`trials` are those whose classes are unequal, if balanced accuracy decides."""
    note = f"Bal. is balanced accuracy, the mean over classes; a constant answer scores {percent(constant)}."
    reason = f" It decides, since one class has over {UNEQUAL_ABOVE:g} times another's {trials}."
    return note + reason * bool(trials)


def paired_cells(difference: float, interval: Interval | None, p: float, p_holm: float) -> tuple[str, ...]:
    """Under `PAIRED_HEADER`."""
    return points(difference), points_between(interval), p_value(p), p_value(p_holm)


def paired_caveats(subjects: int, shares_training: bool) -> list[str]:
    caveats = ["One subject gives no interval."] * (subjects == 1)
    if subjects < FEWEST_FOR_SIGNIFICANCE:
        caveats.append(f"With fewer than {FEWEST_FOR_SIGNIFICANCE} subjects, p cannot reach 0.05.")
    if shares_training:
        caveats.append("The folds share training data, so p and the intervals are approximate.")
    return caveats


def titled(title: str, simulated: bool) -> str:
    """Simulated data is labelled on every table, since each may be shown alone."""
    return f"{title} (simulated data)" if simulated else title


def result_tables(summary: Summary) -> list[Table]:
    tables = []
    for model in summary.models:
        variants = [variant for variant in summary.variants if variant.model == model]
        tables += [confirmation(summary, variants), screening(summary, variants)]
    return [table for table in (*tables, comparisons(summary), operating_points(summary)) if table.rows]


def confirmation(summary: Summary, variants: list[VariantSummary]) -> Table:
    full = next((variant for variant in variants if variant.name == FULL), None)
    attacks = list(dict.fromkeys(attack for variant in variants for attack in variant.attacks))
    flags = list(dict.fromkeys(flag for variant in variants for flag in variant.flags))

    def reduction(variant: VariantSummary, size: str) -> str:
        return percent(1 - getattr(variant, size) / getattr(full, size) if full and variant.resized else None)

    def named(variant: VariantSummary) -> str:
        name = variant.name + " (unreliable)" * (not variant.reliable)
        marks = "".join(f" [{flags.index(flag) + 1}]" for flag in variant.flags)
        return Compound(name + marks, {"": name, "flags": "; ".join(variant.flags)}) if marks else name

    rows = tuple(
        (
            named(variant),
            "/".join(map(str, variant.widths)) or ABSENT,
            reduction(variant, "parameters"),
            reduction(variant, "macs"),
            percent(variant.clean),
            *(percent(variant.attacks.get(attack)) for attack in attacks),
            percent(variant.union),
            percent(variant.certified),
            *accuracy_cells(variant.balanced) * summary.unequal_classes,
        )
        for variant in variants
    )
    seeds = max(len(variant.seeds) for variant in variants)
    flat = ", ".join(one.subject for one in summary.recordings if one.flat)
    notes = [
        f"Percent of all test trials, as a mean over {counted(seeds, 'seed')} and then "
        f"{counted(len(summary.subjects), 'subject')}. Threat: {summary.threat}.",
        f"Look-ahead: {summary.look_ahead.phrase}.",
        "Certified ≤ true robust accuracy ≤ union. "
        f"Always answering the majority class scores {percent(variants[0].majority)}.",
        *[balanced_note(variants[0].balanced.constant)] * summary.unequal_classes,
        *([f"Full has {full.parameters:,} parameters and {full.macs:,} MACs."] if full else []),
        *["S25, say, lacks about 25% of the width. Its recovery follows in the name; raw has none."]
        * any(variant.target and not variant.declared for variant in variants),
        *(f"{variant.name}: {outline(variant)}." for variant in variants if variant.declared),
        *(f"{v.name} reads {kept}." for v in variants if full and (kept := electrodes_kept(v, full))),
        *[BATCH_NORM_NOTE] * any(variant.recovery == BATCH_NORM for variant in variants),
        *(
            f"{v.name} has {counted(len(v.seeds), 'seed')}, so it is not comparable with rows of {seeds}."
            for v in variants
            if len(v.seeds) < seeds
        ),
        *[SEARCH_NOTE] * any(variant.radii for variant in variants),
        *notes_of(variants),
        *[f"Some channels are flat throughout a run of subject {flat}."] * bool(flat),
        *summary.caveats,
        *(f"[{index}] Flagged: {flag}" for index, flag in enumerate(flags, start=1)),
    ]
    sizes = ("Widths", "Param ↓", "MAC ↓")
    header = ("Variant", *sizes, "Clean", *map(str.upper, attacks), "Union", "Certified")
    header += BALANCED_HEADER * summary.unequal_classes
    title = titled(f"Table I. Confirmation of {variants[0].model}", summary.simulated)
    return Table(stem("confirmation", variants[0].model), title, header, rows, notes)


def electrodes_kept(variant: VariantSummary, full: VariantSummary) -> str | None:
    """None unless it has dropped some."""
    if variant.electrodes >= full.electrodes:
        return None
    among = ", which differ by subject or seed, among" if len(variant.channels) > variant.electrodes else ":"
    return f"{variant.electrodes} of {full.electrodes} electrodes{among} {', '.join(variant.channels)}"


def notes_of(variants: Sequence[VariantSummary]) -> Iterator[str]:
    """Each once, and with the variants that it is about, unless that is all of them."""
    for note in dict.fromkeys(note for variant in variants for note in variant.notes):
        partly = {variant.model for variant in variants if note not in variant.notes}
        about = (f"{v.model} {v.name}" if v.model in partly else v.model for v in variants if note in v.notes)
        yield f"{', '.join(dict.fromkeys(about))}: {note}" if partly else note


def outline(variant: Variant) -> str:
    """Where it starts, and the names of its steps."""
    steps = [
        step["train"]["name"]
        if "train" in step
        else step["compress"]["name"] + f" by {step['by']:g}%" * bool(step["by"])
        for step in variant.steps
        if "architecture" not in step
    ]
    start = variant.parent
    if new := variant.steps[0].get("architecture"):
        start = f"a new {new['name']}" + f" with {variant.parent} as its teacher" * bool(variant.parent)
    return " → ".join([str(start), *steps])


def bracket(name: str, scores: Scores, notes: tuple[str, ...]) -> Table:
    """Table I's row for a single decoder."""
    (one,) = scores.all()
    columns = {"Clean": one.clean, **{attack.upper(): kept for attack, kept in one.survived.items()}}
    columns |= {"Union": one.union}
    certified = None if one.certified is None else one.certified.mean()
    row = (name, *(percent(kept.mean()) for kept in columns.values()), percent(certified))
    unequal = scores.balanced or are_unequal([np.bincount(one.labels)])
    trials = "trials here" if one.trained_on_unequal is None else "training trials"
    row += accuracy_cells(one.balanced) * unequal
    lower = "No certificate; " if certified is None else f"Certified {percent(certified)} ≤ "
    notes = (
        f"{lower}true robust accuracy ≤ union {percent(one.union.mean())}, "
        f"in percent of {counted(len(one.clean), 'trial')}. "
        f"Always answering the majority class scores {percent(scores.majority_rate())}.",
        *[balanced_note(one.balanced.constant, trials if scores.balanced else None)] * unequal,
        *notes,
        *(f"Flagged: {flag}" for flag in scores.flags()),
        *["The union is unreliable."] * (not one.reliable),
    )
    header = ("Decoder", *columns, "Certified", *BALANCED_HEADER * unequal)
    return Table("bracket", "Confirmation", header, (row,), notes)


def screening(summary: Summary, variants: list[VariantSummary]) -> Table:
    answer = {True: "yes", False: "no", None: ABSENT}
    rows = []
    for variant in variants:
        if one := variant.screening:
            scores, verdicts = (
                map(percent, (one.clean, one.robust)),
                (answer[one.feasible], answer[one.pareto]),
            )
            name = variant.name + " (flagged)" * bool(variant.barred_by_screening)
            rows.append((name, f"{variant.parameters:,}", *scores, *verdicts))
    title = f"Screening of {variants[0].model} on {summary.provenance['suite']['screen_on']} trials"
    accuracies = ("Clean", "Robust") if summary.unscreened else _headings(summary, "Clean", "Robust")
    header = ("Variant", "Parameters", *accuracies, "Feasible", "Pareto")
    seeds = max(len(variant.seeds) for variant in variants)
    fewer = ", ".join(
        variant.name for variant in variants if variant.screening and len(variant.seeds) < seeds
    )
    barred: dict[str, list[str]] = {}
    for variant in variants:
        for flag in dict.fromkeys(flag.partition(":")[0] for flag in variant.barred_by_screening):
            barred.setdefault(flag, []).append(variant.name)
    notes = (
        "The recommendation is chosen among these. Feasible and Pareto are of the operating points' "
        "candidates. A variant that is flagged on these trials is never chosen.",
        *[f"Of fewer seeds, so not comparable with the other rows: {fewer}. {MATCHED_NOTE}"] * bool(fewer),
        *([summary.unscreened.notice] if summary.unscreened else []),
        *["Each figure is a mean over the classes screened."]
        * bool(summary.unscreened and summary.unequal_classes),
        *(f"Outside the budget: {v.name} {v.outside_budget}." for v in variants if v.outside_budget),
        *(f"Flagged, {', '.join(names)}: {flag}." for flag, names in barred.items()),
    )
    return Table(stem("screening", variants[0].model), titled(title, summary.simulated), header, rows, notes)


def _headings(summary: Summary, *plain: str) -> list[str]:
    return [f"Bal. {one.lower()}" if summary.unequal_classes else one for one in plain]


def comparisons(summary: Summary) -> Table:
    suite = summary.provenance["suite"]
    as_paper = bool(suite["report"]["published"]) and len(summary.subjects) > 1
    rows = []
    for one in summary.comparisons:
        test = paired_cells(one.difference, one.interval, one.p, one.p_holm)
        bootstrap = [points_between(one.bootstrap_interval)] if as_paper else []
        rows.append((one.model, one.name, summary.kind + one.metric, *test, *bootstrap))
    compared = [
        variant
        for one in summary.comparisons
        for name, variant in named_from(one.model, summary.variants).items()
        if name in one.variants
    ]
    flagged = ", ".join(dict.fromkeys(f"{v.model} {v.name}" for v in compared if not v.sound))
    notes = (
        "Percentage points. Exact two-sided Wilcoxon tests and Student's t intervals, on subject means.",
        *[BOOTSTRAP_NOTE] * as_paper,
        *[BATCH_NORM_NOTE] * any(variant.recovery == BATCH_NORM for variant in compared),
        *[f"Flagged in Table I, so that comparisons with them may mislead: {flagged}."] * bool(flagged),
        *paired_caveats(len(summary.subjects), summary.folds_overlap),
    )
    header = ("Model", "Comparison", "Metric", *PAIRED_HEADER, *[BOOTSTRAP] * as_paper)
    return Table(
        "comparisons", titled("Table II. Paired comparisons", summary.simulated), header, rows, notes
    )


def operating_points(summary: Summary) -> Table:
    variants = {(variant.model, variant.name): variant for variant in summary.variants}
    rows = []
    notes: dict[str, None] = {}
    compressed = {one.model for one in summary.variants if one.resized}
    for point in (one for one in summary.points if one.model in compressed):
        label = f"{point.point} (observed)" if point.observed else point.point
        varies = any(one.point == point.point and one.rule != point.rule for one in summary.points)
        notes[f"{point.point.capitalize()}{f' of {point.model}' * varies}: {point.rule}."] = None
        if point.name is None:
            rows.append((point.model, label, "none qualifies", *[ABSENT] * 4))
            continue
        chosen = variants[point.model, point.name]
        scores = accuracy_cells(summary.deciding(chosen))
        name = chosen.name + " (flagged)" * (not chosen.sound)
        rows.append((point.model, label, name, f"{chosen.parameters:,}", *scores))
        if not chosen.sound:
            notes[f"Do not ship {point.model} {chosen.name}: it is flagged on the test trials."] = None
        if variants[point.model, FULL].examined and not chosen.examined:
            notes[f"{point.model} {chosen.name} has not been examined like {FULL}; run the suite again."] = (
                None
            )
    if (one := summary.recommended) and variants[one.model, FULL].examined and not one.examined:
        notes[f"{one.model} {one.name} has not been examined like {FULL}; run the suite again."] = None
    closing = (
        "The paper's points, each a compressed candidate of its model. They need not be the recommendation. "
        "An observed point was chosen with sight of test trials."
    )
    header = ("Model", "Point", "Variant", "Parameters", *_headings(summary, "Clean", "Union", "Certified"))
    return Table("points", titled("Operating points", summary.simulated), header, rows, (*notes, closing))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
