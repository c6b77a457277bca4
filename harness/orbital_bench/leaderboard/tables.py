"""The standings as tables of text, which the site and LEADERBOARD.md both show."""

import json
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from orbital_bench.analysis.scores import mean
from orbital_bench.analysis.table import Table
from orbital_bench.analysis.tables import (
    ABSENT,
    PAIRED_HEADER,
    p_value,
    paired_caveats,
    paired_cells,
    percent,
)
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.standings import Standing, Standings
from orbital_bench.robustness.outcomes import FORMAT_1_UNIVERSAL_NOTE
from orbital_bench.suite.loader import load_suite, packaged

REPORTED = "reported, not reproduced"


def board_title(board: Board) -> str:
    return _labelled(board, board.title)


def entry_title(row: Standing) -> str:
    return f"{row.entry.title}, by {row.entry.by}" if row.entry.by else row.entry.title


def status(row: Standing) -> str:
    states = ["verified" if row.verifiers else "self-reported"]
    return ", ".join(states + ["lowered"] * bool(row.lowerings) + ["flagged"] * (not row.eligible))


def ranking(standings: Standings) -> Table:
    board = standings.board
    rows = tuple(
        (
            str(row.rank or ABSENT),
            entry_title(row),
            _mean(row.union),
            _mean(row.clean),
            _mean(row.certified),
            f"{row.entry.parameters:,}",
            f"{row.entry.macs:,}",
            p_value(row.tests["leader"][0].p) if "leader" in row.tests else ABSENT,
            status(row),
        )
        for row in standings.rows
    )
    notes = [
        f"Percent of all test trials. Subjects: {len(board.conditions.labels)}. "
        f"Seeds, averaged within each: {', '.join(map(str, board.seeds))}. Threat: {_threat(board)}.",
        f"Required attacks: {'; '.join(map(_budget, board.attacks.items()))}.",
        *(
            f"Always answering the majority class scores {percent(float(row.majority))}."
            for row in standings.rows[:1]
        ),
        "p is of the exact paired Wilcoxon test of the union against the leader's, unadjusted.",
        *_test_caveats(board),
    ]
    if not all(row.eligible for row in standings.rows):
        notes.append("A flagged entry is not ranked. Its page says why.")
    header = ("Rank", "Entry", "Union", "Clean", "Certified", "Parameters", "MACs", "p", "Status")
    return Table(f"ranking-{standings.name}", board_title(board), header, rows, (*warnings(board), *notes))


def reported() -> Table:
    """The paper's figures. They are not computed from outcomes, so they are on no board and have no rank."""
    suite = load_suite(packaged()["orbital"])
    paper = suite.report.published
    assert paper is not None
    rows = tuple(
        (
            f"{model} {variant}",
            *(f"{figures[key]:.2f}" if key in figures else ABSENT for key in ("union", "clean")),
            REPORTED,
        )
        for model, variants in paper.accuracies.items()
        for variant, figures in variants.items()
    )
    note = (
        f"Percent, as printed in {paper.source}, at {suite.threat.describe()}. The paper gives no per-trial "
        "outcomes, so these are not ranked, and no board's entries are tested against them."
    )
    return Table(
        "reported", f"{suite.title}: {REPORTED}", ("Entry", "Union", "Clean", "Status"), rows, (note,)
    )


def warnings(board: Board) -> list[str]:
    """The caveats that are shown above a board's numbers."""
    reduced = (
        "This board asks for less than the paper's four attacks at full budget, so its unions may be high."
    )
    return [*board.caveats, *[reduced] * board.weaker_than_paper()]


def conditions(board: Board) -> dict[str, Any]:
    shared = board.conditions.model_dump(mode="json", exclude={"labels", "simulated"})
    return {**shared, "seeds": board.seeds, "attacks": list(board.attacks.values())}


def described(facts: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in facts.items()
    }


def entry_tables(standings: Standings, row: Standing) -> list[Table]:
    tables = [build(standings, row) for build in (_accuracies, _challenges, _comparisons, _subjects)]
    return [table for table in tables if table.rows]


def _accuracies(standings: Standings, row: Standing) -> Table:
    board = standings.board
    interval = f"[{', '.join(map(percent, row.interval))}]" if row.interval else ABSENT
    rows = (
        ("Clean", _mean(row.clean), ""),
        *(
            (attack if attack in board.attacks else f"{attack} (further)", percent(float(survival)), "")
            for attack, survival in row.attacks.items()
        ),
        ("Union", _mean(row.union), interval),
        ("Certified", _mean(row.certified), ""),
    )
    notes = (
        f"Percent of all test trials. Threat: {_threat(board)}. Certified ≤ true robust accuracy ≤ union.",
        f"Budgets: {'; '.join(map(_budget, row.entry.attacks.items()))}.",
        *(note for note in row.entry.notes if note != FORMAT_1_UNIVERSAL_NOTE),
    )
    return Table(
        "accuracy", _labelled(board, "Accuracy"), ("Measure", "Percent", "95% interval"), rows, notes
    )


def _challenges(standings: Standings, row: Standing) -> Table:
    rows = tuple((one.credit, one.attack, str(one.trials), one.verifier) for one in row.lowerings)
    note = "By how many trials each lowered the union, summed over subjects and seeds."
    return Table(
        "challenges", "Challenges", ("Credit", "Attack", "Trials broken", "Judged by"), rows, (note,)
    )


def _comparisons(standings: Standings, row: Standing) -> Table:
    rows = tuple(
        (
            f"{role}: {entry_title(standings.references[role])}",
            *paired_cells(test.difference, test.interval, test.p, adjusted),
        )
        for role, (test, adjusted) in row.tests.items()
    )
    notes = (
        "Percentage points of union. Exact two-sided Wilcoxon tests on subject means, and Student's t "
        "intervals over subjects. Holm's adjustment takes the board's entries as one family.",
        *_test_caveats(standings.board),
    )
    header = ("Against", *PAIRED_HEADER)
    return Table("comparisons", _labelled(standings.board, "Paired tests"), header, rows, notes)


def _subjects(standings: Standings, row: Standing) -> Table:
    columns = (row.union, row.clean, row.certified)
    rows = tuple(
        (subject, str(labels.trials), *(percent(float(one[index]) if one else None) for one in columns))
        for index, (subject, labels) in enumerate(standings.board.conditions.labels.items())
    )
    header = ("Subject", "Trials", "Union", "Clean", "Certified")
    return Table("subjects", _labelled(standings.board, "By subject"), header, rows)


def _test_caveats(board: Board) -> list[str]:
    return paired_caveats(len(board.conditions.labels), board.conditions.split.shares_training)


def _labelled(board: Board, title: str) -> str:
    return f"{title} (simulated data)" if board.conditions.simulated else title


def _threat(board: Board) -> str:
    return f"{board.conditions.threat.describe()}, on inputs in {board.conditions.preprocessing.unit}"


def _budget(attack: tuple[str, Mapping[str, Any]]) -> str:
    column, spec = attack
    options = ", ".join(f"{key} {value}" for key, value in described(spec).items() if key != "name")
    return f"{column} ({options})" if options else column


def _mean(by_subject: Sequence[Fraction] | None) -> str:
    return percent(float(mean(list(by_subject))) if by_subject else None)
