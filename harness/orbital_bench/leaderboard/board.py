"""What all entries of a board share, so that their numbers can be compared."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split
from orbital_bench.leaderboard import records
from orbital_bench.leaderboard.packing import unpack
from orbital_bench.leaderboard.records import Digest, Name, Record, Sentence, Spec
from orbital_bench.options import Options
from orbital_bench.robustness.threat import Threat

BUDGET_OPTIONS = ("steps", "restarts", "queries", "draws")
"""The attack options that an entry may set higher than its board does. All others must be equal."""
PAPER_BUDGETS: dict[str, Spec] = {
    "pgd": {"name": "pgd", "steps": 100, "restarts": 10, "step_size": 0.25},
    **{name: {"name": name, "steps": 100, "restarts": 1} for name in ("apgd-ce", "apgd-dlr", "fab")},
}

Budgets = Annotated[dict[Name, Spec], Field(min_length=1, max_length=records.MOST_ATTACKS)]


class Labels(Options):
    trials: StrictInt = Field(ge=1, le=records.MOST_TRIALS)
    packed: str


class Conditions(Options):
    """The test trials, and what an attacker may do to them."""

    dataset: Spec
    data_sha256: Digest
    simulated: StrictBool
    preprocessing: Preprocessing
    split: Split
    threat: Threat
    classes: tuple[Name, ...] = Field(min_length=2, max_length=records.MOST_CLASSES)
    labels: dict[Name, Labels] = Field(min_length=1, max_length=records.MOST_SUBJECTS)
    """By subject."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dataset.get("name") == "simulated" and not self.simulated:
            raise ValueError("the simulator's data is not marked `simulated`")
        for subject in self.labels:
            try:
                self.labels_of(subject)
            except ValueError as error:
                raise ValueError(f"the labels of subject {subject}: {error}") from None
        return self

    def labels_of(self, subject: str) -> np.ndarray:
        return unpack(self.labels[subject].packed, self.labels[subject].trials, len(self.classes))

    def differences(self, board: Self) -> Iterator[str]:
        if missing := [subject for subject in board.labels if subject not in self.labels]:
            yield f"subject {', '.join(missing)} is missing"
        mine, theirs = (one.model_dump(mode="json", exclude={"labels"}) for one in (self, board))
        # A dataset may have gained options since the board opened. The files and labels are still compared.
        mine["dataset"] = {key: value for key, value in mine["dataset"].items() if key in theirs["dataset"]}
        yield from _differences(mine, theirs)
        for subject, labels in self.labels.items():
            if labels != board.labels.get(subject):
                yield f"the test labels of subject {subject} are not the board's"


class Board(Record):
    title: Sentence
    caveats: tuple[Sentence, ...] = Field(max_length=20)
    conditions: Conditions
    seeds: tuple[StrictInt, ...] = Field(min_length=1, max_length=records.MOST_SEEDS)
    """Fixed by the board, so that no entry picks its luckiest."""
    attacks: Budgets
    """Required, with at least these budgets."""
    baseline: Name | None
    """The entry that every other is tested against. Only format 1 may lack one."""

    @model_validator(mode="after")
    def _has_a_baseline(self) -> Self:
        if self.baseline is None and self.format > 1:
            raise ValueError("baseline: name the entry that every other is tested against")
        return self

    def weaker_than_paper(self) -> bool:
        return any(shortfalls(self.attacks, PAPER_BUDGETS))


def shortfalls(spent: Mapping[str, Spec], required: Mapping[str, Spec]) -> Iterator[str]:
    """How some attacks fall short of the required ones."""
    for column, budget in required.items():
        if column not in spent:
            yield f"the required attack {column} is missing"
            continue
        given = spent[column]
        enough = {key: budget[key] for key in BUDGET_OPTIONS if _at_least(given.get(key), budget.get(key))}
        yield from _differences({**given, **enough}, budget, f"attacks.{column}.")


def _at_least(given: Any, required: Any) -> bool:
    return type(given) is type(required) is int and given >= required


def _differences(mine: Mapping[str, Any], theirs: Mapping[str, Any], place: str = "") -> Iterator[str]:
    for key in {**theirs, **mine}:
        one, other = mine.get(key), theirs.get(key)
        if not place and isinstance(one, dict) and isinstance(other, dict):
            yield from _differences(one, other, f"{key}.")
        elif one != other:
            yield f"{place}{key} is {json.dumps(one)[:200]}, but the board has {json.dumps(other)[:200]}"
