"""The standings as tables of text, which the site and LEADERBOARD.md both show."""

import csv
import io
import json
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from operator import attrgetter
from statistics import mean
from typing import Any, NamedTuple

from orbital_bench.analysis.scores import Scores
from orbital_bench.analysis.statistics import paired_test
from orbital_bench.analysis.table import Table, spreadsheet_text
from orbital_bench.analysis.tables import (
    ABSENT,
    balanced_note,
    p_value,
    paired_caveats,
    percent,
    titled,
)
from orbital_bench.data.look_ahead import LookAhead
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.standings import Standing, Standings
from orbital_bench.suite.loader import load_suite, packaged

UNION = attrgetter("union")
MEASURES = ("Union", "Clean", "Certified")
REPORTED = "reported, not reproduced"
CONSTANT_ANSWER = "A constant answer"
COSTS = {
    "Instr. a decision": "per_decision",
    "Instr. a second": "per_second",
    "RAM, bytes": "ram",
    "Flash, bytes": "flash",
    "Hop": "hop",
    "Emulated core": "core",
}
TEXT = ("Entry", "Emulated core", "Status")
LIMITS = {
    "Parameters": "Parameters",
    "MACs": "MACs",
    "Instr. a second": "Instructions a second",
    "RAM, bytes": "RAM bytes",
    "Flash, bytes": "Flash bytes",
    "Electrodes": "Electrodes",
}
"""The columns that a visitor can set a limit on, each with its label."""
EMULATED = (
    "Instructions, RAM and flash are counted on an emulated core, from microvolts to logits. They are no "
    "time or energy. A dash marks an entry that was not counted."
)


def board_title(board: Board) -> str:
    return titled(board.title, board.conditions.simulated)


def entry_title(row: Standing) -> str:
    return f"{row.entry.title}, by {row.entry.by}" if row.entry.by else row.entry.title


def status(row: Standing) -> str:
    states = ["verified" if row.verifiers else "self-reported"]
    if row.verifiers and row.costs and not row.recounted:
        states.append("costs self-reported")
    lowered = bool(row.lowerings or row.rounded_away)
    return ", ".join(states + ["lowered"] * lowered + ["flagged"] * (not row.eligible))


class Line(NamedTuple):
    """A row of a ranking."""

    row: Standing | None
    """None for the constant answer."""
    values: dict[str, Any]
    """By heading. Numbers are numbers, and what is not known is None."""


def lines(standings: Standings) -> list[Line]:
    """The constant answer stands above every ranked entry that does not beat it."""
    found = [_line(standings, row) for row in standings.rows]
    found.insert(len(above_constant(standings)), _line(standings, None))
    return found


def above_constant(standings: Standings) -> list[Standing]:
    constant = standings.constant.constant_score()
    return [row for row in standings.rows if row.rank and mean(row.union) > constant]


def against_constant(standings: Standings) -> str:
    ranked, above = sum(bool(row.rank) for row in standings.rows), len(above_constant(standings))
    constant = percent(standings.constant.constant_score())
    return f"A constant answer scores {constant}%. Ranked entries above it under attack: {above} of {ranked}."


def _line(standings: Standings, row: Standing | None) -> Line:
    scores, leader = row.scores if row else standings.constant, standings.references.get("leader")
    values: dict[str, Any] = {"Rank": row and row.rank, "Entry": entry_title(row) if row else CONSTANT_ANSWER}
    values |= zip(headings(standings), accuracies(scores, standings.balanced), strict=True)
    if standings.balanced:
        values |= zip(MEASURES, accuracies(scores, balanced=False), strict=True)
    values |= {"Parameters": row and row.entry.parameters, "MACs": row and row.entry.macs}
    if standings.on_device:
        values |= device_costs(row)
    test = (
        row.tests.get("leader", [None])[0]
        if row
        else leader and paired_test(scores.subject_scores(UNION), leader.union)
    )
    return Line(row, values | {"p": test and test.p, "Status": status(row) if row else "no decoder"})


def accuracies(scores: Scores, balanced: bool) -> list[Fraction | None]:
    """Under `MEASURES`."""
    proved = all(one.certified is not None for one in scores.all())
    names = (one.lower() for one in MEASURES)
    return [
        scores.mean(attrgetter(name), balanced) if proved or name != "certified" else None for name in names
    ]


def device_costs(row: Standing | None) -> dict[str, Any]:
    costs = row.costs if row else None
    counts = {heading: costs and getattr(costs, name) for heading, name in COSTS.items()}
    return {"Electrodes": row and row.entry.electrodes, **counts}


def shown(heading: str, value: Any) -> str:
    if value is None:
        return ABSENT
    if isinstance(value, Fraction):
        return percent(value)
    return p_value(value) if heading == "p" else f"{value:,}" if isinstance(value, int) else str(value)


def ranking(standings: Standings) -> Table:
    board, listed = standings.board, lines(standings)
    rows = [[shown(*cell) for cell in line.values.items()] for line in listed]
    notes = [
        f"Percent of all test trials. Subjects: {len(board.conditions.labels)}. "
        f"Seeds, averaged within each: {', '.join(map(str, board.seeds))}. Threat: {threat(board)}.",
        look_ahead(board),
        f"Required attacks: {budgets(board.attacks)}.",
        *[balanced_note(standings.constant.constant_score(), "test trials")] * standings.balanced,
        *[EMULATED] * standings.on_device,
        *paired_test_caveats(board),
    ]
    if not all(row.eligible for row in standings.rows):
        notes.append("A flagged entry is not ranked. Its page says why.")
    header = tuple(listed[0].values)
    return Table(f"ranking-{standings.name}", board_title(board), header, rows, (*warnings(board), *notes))


def ranking_csv(standings: Standings) -> str:
    """Numbers are bare, what is not known is empty, and every row says what kind of data it is from."""

    def cell(value: Any) -> Any:
        return (
            spreadsheet_text(value)
            if isinstance(value, str)
            else percent(value)
            if isinstance(value, Fraction)
            else value
        )

    data = "simulated" if standings.board.conditions.simulated else "recorded"
    rows = [line.values | {"Data": data} for line in lines(standings)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([rows[0], *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


def reported() -> Table:
    """The paper's figures. They are not computed from outcomes, so they are on no board and have no rank."""
    suite = load_suite(packaged()["orbital"])
    paper = suite.report.published
    assert paper is not None
    rows = []
    for model, variants in paper.accuracies.items():
        for variant, figures in variants.items():
            cells = (f"{figures[key]:.2f}" if key in figures else ABSENT for key in ("union", "clean"))
            rows.append((f"{model} {variant}", *cells, REPORTED))
    note = (
        f"Percent, as printed in {paper.source}, at {suite.threat.describe()}. The paper gives no per-trial "
        "outcomes, so these are not ranked, and no board's entries are tested against them."
    )
    header = ("Entry", "Union", "Clean", "Status")
    return Table("reported", f"{suite.title}: {REPORTED}", header, rows, (note,))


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
    as_json = partial(json.dumps, ensure_ascii=False)
    return {key: value if isinstance(value, str) else as_json(value) for key, value in facts.items()}


def headings(standings: Standings) -> list[str]:
    """Of the accuracies that decide."""
    return [f"Bal. {one.lower()}" if standings.balanced else one for one in MEASURES]


def paired_test_caveats(board: Board) -> list[str]:
    split = board.conditions.split
    return paired_caveats(len(board.conditions.labels), split.shares_training and not split.test)


def threat(board: Board) -> str:
    return board.conditions.threat.describe_on(board.conditions.preprocessing.unit)


def look_ahead(board: Board) -> str:
    return f"Look-ahead: {LookAhead.of(board.conditions.preprocessing).phrase}."


def budgets(attacks: Mapping[str, Mapping[str, Any]]) -> str:
    def budget(column: str) -> str:
        options = ", ".join(
            f"{key} {value}" for key, value in described(attacks[column]).items() if key != "name"
        )
        return f"{column} ({options})" if options else column

    return "; ".join(map(budget, attacks))
