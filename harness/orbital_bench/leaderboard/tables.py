"""The standings as tables of text, which the site and LEADERBOARD.md both show."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from statistics import mean
from typing import Any

from orbital_bench.analysis.scores import Scores
from orbital_bench.analysis.statistics import paired_test
from orbital_bench.analysis.table import Table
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
from orbital_bench.report.formats import as_csv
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
    "Instructions, RAM and flash are counted on an emulated core, from microvolts to logits. They give no "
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


def listed(standings: Standings) -> list[Standing | None]:
    """A ranking's rows. None is the constant answer, below only the ranked entries that beat it."""
    above = len(above_constant(standings))
    return [*standings.rows[:above], None, *standings.rows[above:]]


def above_constant(standings: Standings) -> list[Standing]:
    constant = standings.constant.constant_score()
    return [row for row in standings.rows if row.rank and mean(row.union) > constant]


def against_constant(standings: Standings) -> str:
    ranked, above = sum(bool(row.rank) for row in standings.rows), len(above_constant(standings))
    constant = percent(standings.constant.constant_score())
    return f"A constant answer scores {constant}%. Ranked entries above it under attack: {above} of {ranked}."


def _cells(standings: Standings, row: Standing | None) -> dict[str, str]:
    """By heading."""
    scores = row.scores if row else standings.constant
    cells = {"Rank": _shown(row and row.rank), "Entry": entry_title(row) if row else CONSTANT_ANSWER}
    cells |= zip(headings(standings), accuracies(scores, standings.balanced), strict=True)
    if standings.balanced:
        cells |= zip(MEASURES, accuracies(scores, balanced=False), strict=True)
    cells |= {"Parameters": _shown(row and row.entry.parameters), "MACs": _shown(row and row.entry.macs)}
    if standings.on_device:
        cells |= device_costs(row)
    return cells | {"p": _p_against_leader(standings, row), "Status": status(row) if row else "no decoder"}


def _p_against_leader(standings: Standings, row: Standing | None) -> str:
    leader = standings.references.get("leader")
    if leader is None or row is leader:
        return ABSENT
    constant = standings.constant.subject_scores(UNION)
    return p_value((row.tests["leader"][0] if row else paired_test(constant, leader.union)).p)


def accuracies(scores: Scores, balanced: bool) -> list[str]:
    """Under `MEASURES`."""
    figures = scores.accuracies(balanced)
    return [percent(getattr(figures, measure.lower())) for measure in MEASURES]


def device_costs(row: Standing | None) -> dict[str, str]:
    costs = row.costs if row else None
    counts = {heading: _shown(costs and getattr(costs, name)) for heading, name in COSTS.items()}
    return {"Electrodes": _shown(row and row.entry.electrodes), **counts}


def _shown(value: object) -> str:
    return ABSENT if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def ranking(standings: Standings) -> Table:
    board, cells = standings.board, [_cells(standings, row) for row in listed(standings)]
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
    header, rows = tuple(cells[0]), [tuple(row.values()) for row in cells]
    return Table(f"ranking-{standings.name}", board_title(board), header, rows, (*warnings(board), *notes))


def ranking_csv(standings: Standings) -> str:
    """A CSV file has no title, so every row says what kind of data it is from."""
    table, data = ranking(standings), "simulated" if standings.board.conditions.simulated else "recorded"
    rows = [["" if cell == ABSENT else cell for cell in (*row, data)] for row in table.rows]
    return as_csv(replace(table, header=(*table.header, "Data"), rows=rows)).replace("\r\n", "\n")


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
