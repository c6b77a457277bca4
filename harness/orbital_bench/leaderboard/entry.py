"""One variant's outcome on every test trial. It holds no score: those are computed from it."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from orbital_bench.leaderboard.board import Board, Budgets, Conditions, shortfalls
from orbital_bench.leaderboard.packing import unpack, unpack_bits
from orbital_bench.leaderboard.records import MOST_SEEDS, MOST_SUBJECTS, Digest, Name, Record, Sentence
from orbital_bench.options import Options
from orbital_bench.robustness.outcomes import Outcomes

Size = Annotated[StrictInt, Field(ge=1, le=10**15)]
Seed = Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,19})$")]


class Result(Options):
    """The outcomes of one subject and seed."""

    checkpoint: Digest
    predictions: str
    survived: dict[Name, str]
    certified: str | None
    flags: tuple[Sentence, ...] = Field(max_length=20)
    reliable: StrictBool

    def outcomes(self, labels: np.ndarray, conditions: Conditions) -> Outcomes:
        return Outcomes(
            labels=labels,
            predictions=unpack(self.predictions, len(labels), len(conditions.classes)),
            survived={attack: unpack_bits(bits, len(labels)) for attack, bits in self.survived.items()},
            certified=None if self.certified is None else unpack_bits(self.certified, len(labels)),
            attack_flags=self.flags,
            reliable=self.reliable,
            universal=conditions.threat.universal,
        )


BySeed = Annotated[dict[Seed, Result], Field(min_length=1, max_length=MOST_SEEDS)]


class Entry(Record):
    model: Name
    variant: Name
    by: Name | None
    parameters: Size
    macs: Size
    conditions: Conditions
    attacks: Budgets
    notes: tuple[Sentence, ...] = Field(max_length=50)
    provenance: dict[Name, Any] = Field(max_length=50)
    results: dict[Name, BySeed] = Field(max_length=MOST_SUBJECTS)
    """By subject, then by seed."""

    @property
    def title(self) -> str:
        return f"{self.model} {self.variant}"

    @model_validator(mode="after")
    def _whole_and_consistent(self) -> Self:
        if odd := sorted(self.results.keys() ^ self.conditions.labels.keys()):
            raise ValueError(f"subject {odd[0]} is missing from the results or from the labels")
        for subject, by_seed in self.results.items():
            labels = self.conditions.labels_of(subject)
            for seed, result in by_seed.items():
                try:
                    self._check(result.outcomes(labels, self.conditions))
                except ValueError as error:
                    raise ValueError(f"subject {subject}, seed {seed}: {error}") from None
        return self

    def _check(self, outcomes: Outcomes) -> None:
        for attack, survived in outcomes.survived.items():
            if attack not in self.attacks:
                raise ValueError(f"{attack} has outcomes, but no budget under `attacks`")
            if len(trials := np.flatnonzero(survived & ~outcomes.clean)):
                raise ValueError(f"trial {trials[0]} survives {attack}, yet is wrong when clean")
        if len(trials := np.flatnonzero(outcomes.falsely_certified)):
            raise ValueError(f"trial {trials[0]} is certified, yet wrong or broken")
        if not outcomes.attack_flags and not outcomes.reliable:
            raise ValueError("it is unreliable, yet no flag says why")

    def outcomes(self) -> dict[str, dict[int, Outcomes]]:
        unpacked = {}
        for subject, by_seed in self.results.items():
            labels = self.conditions.labels_of(subject)
            unpacked[subject] = {
                int(seed): one.outcomes(labels, self.conditions) for seed, one in by_seed.items()
            }
        return unpacked

    def misfits(self, board: Board) -> Iterator[str]:
        """Why the entry does not belong on that board."""
        yield from self.conditions.differences(board.conditions)
        yield from shortfalls(self.attacks, board.attacks)
        for subject, by_seed in self.results.items():
            if set(map(int, by_seed)) != set(board.seeds):
                wanted = ", ".join(map(str, board.seeds))
                yield f"subject {subject} has seed {', '.join(by_seed)}, but the board has {wanted}"
            for seed, result in by_seed.items():
                for attack in board.attacks:
                    if attack not in result.survived:
                        yield f"subject {subject}, seed {seed} lacks the required attack {attack}"
