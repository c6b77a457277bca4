"""The tables that only the report has. Those of the summary are in `analysis.tables`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from operator import attrgetter

import numpy as np

from orbital_bench.analysis import fault_tables
from orbital_bench.analysis.comparisons import over_batch_norm
from orbital_bench.analysis.findings import seeds_caveat, two_digits
from orbital_bench.analysis.per_trial import GROUPS, subject_means, transitions, unique_shares
from orbital_bench.analysis.radii_table import radii_table
from orbital_bench.analysis.sensitivity import sensitivity_tables
from orbital_bench.analysis.table import Table, stem
from orbital_bench.analysis.tables import ABSENT, between, counted, percent, points, titled
from orbital_bench.report.evidence import Evidence, ModelEvidence


def subjects(evidence: Evidence, model: ModelEvidence) -> Table:
    """Each variant of a pair on the seeds that both have, as in the pair's figure."""
    sides = dict.fromkeys((name, model.shared_seeds(*pair)) for pair in model.pairs for name in pair[::-1])
    columns = {}
    for metric, (name, seeds) in product(("clean", "union"), sides):
        fewer = f" ({counted(len(seeds), 'seed')})" * (len(seeds) < len(evidence.suite["seeds"]))
        shares = model.scores[name].of_seeds(seeds).subject_scores(attrgetter(metric))
        columns[f"{model.label(name)} {metric}{fewer}"] = map(percent, shares)
    rows = list(zip(evidence.summary.subjects, *columns.values(), strict=True)) if columns else []
    header = ("Subject", *columns)
    measure = f"{evidence.summary.kind}accuracy".capitalize()
    title = titled(f"{measure} of {model.name} by subject", evidence.summary.simulated)
    return Table(
        stem("subjects", model.name), title, header, rows, ("Percent of test trials, mean of seeds.",)
    )


def outcome_groups(evidence: Evidence) -> Table:
    rows = []
    for model in evidence.models:
        declared = [(*one.of, *one.against) for one in model.declared if len(one.of) == 1]
        variants = model.variants.values()
        quantised = [(one.name, one.parent) for one in variants if one.role == "quantised" and one.parent]
        controlled = []
        for pair in model.pairs:
            controls = over_batch_norm(pair, model.planned)
            controlled.append(tuple(controls.get(name, name) for name in pair))
        for of, against in dict.fromkeys([*model.pairs, *controlled, *declared, *quantised]):
            if {of, against} <= model.scores.keys():
                shares = transitions(model.scores[of], model.scores[against])
                net = points(float(shares["Rescued"] - shares["Lost"]))
                rows.append((model.name, _versus(model, of, against), *map(percent, shares.values()), net))
    note = (
        "Percent of test trials that are robust in both variants, only in the first (rescued), "
        "only in the second (lost) or in neither. Rescued minus lost is the difference in union accuracy, "
        "before rounding. Only the seeds that both variants have count."
    )
    title = titled("Rescued and lost trials", evidence.summary.simulated)
    return Table(
        "outcome-groups", title, ("Model", "Pair", *GROUPS, "Δ union"), rows, (note, *_plain(evidence))
    )


def _plain(evidence: Evidence) -> list[str]:
    """For a table of shares of all trials, in a report whose other accuracies are balanced."""
    note = "These are plain accuracies, not balanced ones: the largest class weighs most."
    return [note] * evidence.summary.unequal_classes


def margins(evidence: Evidence) -> Table:
    rows = []
    for model in evidence.models:
        for of, against in model.pairs:
            pair = _versus(model, of, against)
            for group, shift in model.margin_shifts(of, against).items():
                interval = between(*(f"{end:+.3f}" for end in shift.interval)) if shift.interval else ABSENT
                count = str(len(shift.by_subject))
                rows.append((model.name, pair, group, count, f"{shift.mean:+.3f}", interval))
    header = ("Model", "Pair", "Group", "Subjects", "Δ margin", "95% interval")
    unit = "Logits. A subject counts only where it has trials in the group."
    title = titled("Change in worst-case margin", evidence.summary.simulated)
    return Table("margins", title, header, rows, (unit, evidence.interval_caveat, *_missed_breaks(evidence)))


def _missed_breaks(evidence: Evidence) -> Iterator[str]:
    for model in evidence.models:
        for name in model.diagnoses:
            outcomes = model.scores[name].outcomes
            missed = sum(
                int((outcomes[subject][seed].union & (lowest < 0)).sum())
                for subject, by_seed in model.diagnosed(name, "margins").items()
                for seed, lowest in by_seed.items()
            )
            if missed:
                total = sum(len(one.labels) for one in model.scores[name].all())
                yield (
                    f"{model.name} {name} has a negative margin on {missed} of {total:,} trials that its "
                    "union counts as robust; add `margin` to the suite's attacks."
                )


def radii(evidence: Evidence, model: ModelEvidence) -> Table:
    summary, name = evidence.summary, stem("radii", model.name)
    title = titled(f"Accuracy of {model.name} by radius", summary.simulated)
    if measured := model.labelled("radii"):
        table = radii_table(measured, summary.radius_unit, name, title)
        marks = [point.radius for point in next(iter(measured.values())).marked]
        notes = [*table.notes, *seeds_caveat(summary)]
    else:
        eps, (multiples, curves) = evidence.threat.eps, model.stored_curves()
        marks = [multiple * eps for multiple in multiples]
        rows = [
            (model.label(variant), *map(percent, (model.variants[variant].clean, *accuracies)))
            for variant, accuracies in curves.items()
        ]
        table = Table(name, title, ("Variant", "Clean", *(f"{radius:g}" for radius in marks)), rows)
        notes = [f"Percent of test trials. At {eps:g} this is the union; elsewhere, a looser upper bound."]
    if (scale := summary.radius_microvolts) is not None and scale != 1:
        notes.append(
            f"The columns' radii are about {', '.join(two_digits(one * scale) for one in marks)} µV."
        )
    return replace(table, notes=[*notes, *_plain(evidence)])


def gradients(evidence: Evidence, model: ModelEvidence) -> Table:
    means = {name: np.mean(subject_means(model.diagnosed(name, "gradient_rms"))) for name in model.diagnoses}
    rows = [(model.label(name), f"{mean:.2e}") for name, mean in means.items()]
    title = titled(f"Input gradient of {model.name}", evidence.summary.simulated)
    return Table(stem("gradients", model.name), title, ("Variant", "Gradient RMS"), rows)


def faults(evidence: Evidence, model: ModelEvidence) -> list[Table]:
    summary, records = evidence.summary, model.labelled("faults")
    found = fault_tables.tables(records, f"-{stem(model.name)}", f": {model.name}", summary.folds_overlap)
    return [_standing_alone(evidence, table) for table in found]


def listening(evidence: Evidence, model: ModelEvidence) -> list[Table]:
    found = sensitivity_tables(
        model.labelled("sensitivity"), f"-{stem(model.name)}", f"What {model.name} listens to"
    )
    return [_standing_alone(evidence, table) for table in found]


def _standing_alone(evidence: Evidence, table: Table) -> Table:
    title, caveat = titled(table.title, evidence.summary.simulated), seeds_caveat(evidence.summary)
    return replace(table, title=title, notes=(*table.notes, *caveat, *_plain(evidence)))


def attack_shares(evidence: Evidence, model: ModelEvidence) -> Table:
    shares = {variant.name: unique_shares(model.scores[variant.name]) for variant in model.contenders}
    attacks = list(dict.fromkeys(attack for by_attack in shares.values() for attack in by_attack))
    rows = []
    for name, by_attack in shares.items():
        broken = model.variants[name].clean - model.variants[name].union
        rows.append((model.label(name), percent(broken), *(percent(by_attack.get(one)) for one in attacks)))
    note = (
        "Percent of test trials that are correct but outside the union, and that each attack alone broke: "
        "without it, the union would be that much higher."
    )
    header = ("Variant", "Broken", *(f"{attack.upper()} alone" for attack in attacks))
    title = titled(f"What each attack adds on {model.name}", evidence.summary.simulated)
    return Table(stem("attack-shares", model.name), title, header, rows, (note, *_plain(evidence)))


def provenance(evidence: Evidence) -> list[tuple[str, str]]:
    facts = evidence.summary.provenance

    def listed(named: dict[str, object]) -> str:
        return ", ".join(f"{name} {value}" for name, value in named.items())

    by_origin: dict[str, list[str]] = {}
    for plugin, origin in facts["plugins"].items():
        by_origin.setdefault(origin, []).append(plugin)
    return [
        ("Data SHA-256", facts["data_sha256"]),
        ("Plugins", " ".join(f"From {origin}: {', '.join(names)}." for origin, names in by_origin.items())),
        ("Libraries", listed(facts["libraries"])),
        ("Machine", listed(facts["machine"])),
    ]


def _versus(model: ModelEvidence, of: str, against: str) -> str:
    return f"{model.label(of)} vs. {model.label(against)}"
