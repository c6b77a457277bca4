"""The tables of an entry's own page."""

from orbital_bench.analysis.table import Table
from orbital_bench.analysis.tables import ABSENT, PAIRED_HEADER, paired_cells, percent, titled
from orbital_bench.leaderboard.standings import Standing, Standings
from orbital_bench.leaderboard.tables import (
    accuracies,
    budgets,
    device_costs,
    entry_title,
    headings,
    look_ahead,
    paired_test_caveats,
    threat,
)
from orbital_bench.robustness.outcomes import FORMAT_1_UNIVERSAL_NOTE


def entry_tables(standings: Standings, row: Standing) -> list[Table]:
    tables = [build(standings, row) for build in (_accuracies, _costs, _challenges, _comparisons, _subjects)]
    return [table for table in tables if table.rows]


def _accuracies(standings: Standings, row: Standing) -> Table:
    board = standings.board
    interval = f"[{', '.join(map(percent, row.interval))}]" if row.interval else ABSENT
    union, clean, certified = accuracies(row.scores, balanced=False)
    balanced = row.scores.balanced_accuracies()
    rows = [("Clean", clean, "")]
    for attack, survival in row.attacks.items():
        rows.append((attack if attack in board.attacks else f"{attack} (further)", percent(survival), ""))
    rows += [("Union", union, interval * (not standings.balanced)), ("Certified", certified, "")]
    rows += [
        ("Balanced clean", percent(balanced.clean), ""),
        ("Balanced union", percent(balanced.union), interval * standings.balanced),
        ("Balanced certified", percent(balanced.certified), ""),
    ]
    notes = (
        f"Percent of all test trials. Threat: {threat(board)}. Certified ≤ true robust accuracy ≤ union.",
        look_ahead(board),
        f"Budgets: {budgets(row.entry.attacks)}.",
        *(note for note in row.entry.notes if note != FORMAT_1_UNIVERSAL_NOTE),
    )
    header = ("Measure", "Percent", "95% interval")
    return Table("accuracy", titled("Accuracy", board.conditions.simulated), header, rows, notes)


def _costs(standings: Standings, row: Standing) -> Table:
    rows, notes = [], []
    if costs := row.costs:
        rows = list(device_costs(row).items())
        notes = [
            f"It decides every {costs.hop:,} samples at {costs.rate:g} Hz. Counted with {costs.tools}. "
            "An emulator counts instructions, which are not cycles, so it gives no time or energy.",
            "A verifier counted again, and the larger counts are shown."
            if row.recounted
            else "Self-reported: no verifier has counted again.",
        ]
    return Table("costs", "Device costs, emulated", ("Measure", "Count"), rows, notes)


def _challenges(standings: Standings, row: Standing) -> Table:
    rows = tuple((one.credit, one.attack, str(one.trials), one.verifier) for one in row.lowerings)
    note = "By how many trials each lowered the union, summed over subjects and seeds."
    header = ("Credit", "Attack", "Trials broken", "Judged by")
    return Table("challenges", "Challenges", header, rows, (note,))


def _comparisons(standings: Standings, row: Standing) -> Table:
    rows = []
    for role, (test, adjusted) in row.tests.items():
        against = f"{role}: {entry_title(standings.references[role])}"
        rows.append((against, *paired_cells(test.difference, test.interval, test.p, adjusted)))
    notes = (
        f"Percentage points of {'balanced ' * standings.balanced}union. Exact two-sided Wilcoxon tests on "
        "subject means, and Student's t "
        "intervals over subjects. Holm's adjustment takes the board's entries as one family.",
        *paired_test_caveats(standings.board),
    )
    header = ("Against", *PAIRED_HEADER)
    return Table(
        "comparisons", titled("Paired tests", standings.board.conditions.simulated), header, rows, notes
    )


def _subjects(standings: Standings, row: Standing) -> Table:
    columns = (row.union, row.clean, row.certified)
    rows = tuple(
        (subject, str(labels.trials), *(percent(one[index] if one else None) for one in columns))
        for index, (subject, labels) in enumerate(standings.board.conditions.labels.items())
    )
    header = ("Subject", "Trials", *headings(standings))
    return Table("subjects", titled("By subject", standings.board.conditions.simulated), header, rows)
