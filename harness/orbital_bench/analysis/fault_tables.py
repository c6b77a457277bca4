"""The results of everyday faults, as tables and in a sentence."""

from collections.abc import Iterable, Mapping

from orbital_bench.analysis.faults import TOO_FEW, WORSE, FaultScore, FaultSummary
from orbital_bench.analysis.table import Compound, Table
from orbital_bench.analysis.tables import ABSENT, PAIRED_HEADER, paired_caveats, paired_cells

AVERAGES_NOTE = (
    "Accuracy in % at each strength. These are averages over random faults, and not part of the union."
)
ELECTRODES_NOTE = (
    "A fault of one electrode is averaged over the electrodes. The worst was chosen on these same trials, so "
    "chance lowers its accuracy, and other trials may name another."
)


def tables(
    records: Mapping[str, FaultSummary], suffix: str = "", of: str = "", shares_training: bool = False
) -> list[Table]:
    """`records` come from one call of `summarise`. `suffix` ends each table's name, and `of` its title."""
    if not records:
        return []
    baseline, first = next(iter(records.items()))
    rows: list[tuple[str, ...]] = [("none", ABSENT, *(_percent(one.clean) for one in records.values()))]
    for scores in zip(*(record.faults for record in records.values()), strict=True):
        fault = scores[0]
        accuracies = (_by_strength(map(_percent, score.accuracies)) for score in scores)
        rows.append((fault.name, strengths_of(fault), *accuracies))
        if worst := [score.worst_electrode for score in scores if score.worst_electrode]:
            cells = (_at_electrode(_percent(one.accuracy), one.name) for one in worst)
            rows.append((f"{fault.name}, worst", _greatest(fault), *cells))
    notes = (AVERAGES_NOTE, *[ELECTRODES_NOTE] * any(one.electrodes for one in first.faults), *first.notes)
    found = [Table(f"faults{suffix}", f"Everyday faults{of}", ("Fault", "Strengths", *records), rows, notes)]

    rows, subjects = [], 0
    for name, record in records.items():
        if test := record.extra_loss:
            paired, subjects = (
                paired_cells(test.difference, test.interval, test.p, test.p_holm),
                test.subjects,
            )
            rows.append((name, *paired, test.verdict, _worse_under(record)))
    if rows:
        notes = (
            f"Δ is how many more points a variant loses than {baseline}, each from its own clean accuracy, "
            "averaged over all faults and strengths. A less accurate variant has less to lose.",
            "Exact two-sided Wilcoxon tests on subject means. Holm's correction is over the variants, and "
            "for the last column, over a variant's faults.",
            *paired_caveats(subjects, shares_training),
        )
        header = ("Variant", *PAIRED_HEADER, "Verdict", "Worse under")
        found.append(
            Table(f"faults-compression{suffix}", f"Faults after compression{of}", header, rows, notes)
        )
    return found


def sentence(record: FaultSummary) -> str:
    """The condition that costs most."""
    if not record.faults:
        return " ".join(record.notes) or "No fault was tried."
    accuracy, name, strength, unit = min(
        (accuracy, fault.name, strength, fault.unit)
        for fault in record.faults
        for strength, accuracy in zip(fault.strengths, fault.accuracies, strict=True)
    )
    found = [
        (one.accuracy, one.name, fault.name) for fault in record.faults if (one := fault.worst_electrode)
    ]
    worst, electrode, its_fault = min(found, default=(1, "", ""))
    aside = f" With {its_fault} at {electrode} alone, it is {100 * worst:.1f}%." * (
        worst < min(accuracy, record.clean)
    )
    if accuracy >= record.clean:
        return f"No fault that was tried lowers the mean accuracy.{aside}"
    return (
        f"The costliest fault on average is {name} at {strength:g} {unit}: "
        f"accuracy falls from {100 * record.clean:.1f}% to {100 * accuracy:.1f}%.{aside}"
    )


def strengths_of(fault: FaultScore) -> str:
    return _by_strength((f"{one:g}" for one in fault.strengths), fault.unit)


def _by_strength(figures: Iterable[str], unit: str = "") -> Compound:
    parts = {f"level {level}": figure for level, figure in enumerate(figures, start=1)}
    text = " / ".join(parts.values())
    return Compound(f"{text} {unit}", parts | {"unit": unit}) if unit else Compound(text, parts)


def _at_electrode(accuracy: str, electrode: str) -> Compound:
    return Compound(f"{accuracy} ({electrode})", {"": accuracy, "electrode": electrode})


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _worse_under(record: FaultSummary) -> str:
    verdicts = {one.name: one.extra_loss.verdict for one in record.faults if one.extra_loss}
    if TOO_FEW in verdicts.values():
        return TOO_FEW
    return ", ".join(name for name, verdict in verdicts.items() if verdict == WORSE) or "none shown"


def _greatest(fault: FaultScore) -> str:
    strength = f"{fault.strengths[-1]:g}"
    return Compound(f"{strength} {fault.unit}", {"": strength, "unit": fault.unit})
