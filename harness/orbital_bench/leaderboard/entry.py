"""One variant's outcome on every test trial. It holds no score: those are computed from it."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from orbital_bench.deploy.counts import Counts
from orbital_bench.leaderboard.board import Board, Budgets, Conditions, shortfalls
from orbital_bench.leaderboard.packing import pack, unpack, unpack_bits
from orbital_bench.leaderboard.records import MOST_SEEDS, MOST_SUBJECTS, Digest, Name, Record, Sentence, Spec
from orbital_bench.options import Options
from orbital_bench.robustness.outcomes import Outcomes

Size = Annotated[StrictInt, Field(ge=1, le=10**15)]
Seed = Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,19})$")]
COUNTED = {"per_decision": "instructions for each decision", "ram": "bytes of RAM", "flash": "bytes of flash"}


class Costs(Options):
    """Of the whole decoder on an emulated microcontroller, in instructions and bytes."""

    backend: Spec
    core: Name
    tools: Name
    hop: Size
    rate: float = Field(ge=1e-3, le=1e9)
    per_decision: Size
    ram: Size
    flash: Size

    @classmethod
    def of(cls, counts: Counts, backend: Spec, core: str, tools: str) -> Self:
        figures = {name: getattr(counts, name) for name in ("hop", "rate", *COUNTED)}
        return cls(backend=backend, core=core, tools=tools, **figures)

    @property
    def per_second(self) -> int:
        return round(self.per_decision * self.rate / self.hop)

    def at_least(self, other: Self) -> Self:
        larger = {name: max(getattr(self, name), getattr(other, name)) for name in COUNTED}
        return self.model_copy(update=larger)


class Result(Options):
    """The outcomes of one subject and seed."""

    checkpoint: Digest
    predictions: str
    survived: dict[Name, str]
    certified: str | None
    flags: tuple[Sentence, ...] = Field(max_length=20)
    reliable: StrictBool

    @classmethod
    def of(cls, outcomes: Outcomes, classes: int, checkpoint: str) -> Self:
        return cls(
            checkpoint=checkpoint,
            predictions=pack(outcomes.predictions, classes),
            survived={attack: pack(survived) for attack, survived in outcomes.survived.items()},
            certified=None if outcomes.certified is None else pack(outcomes.certified),
            flags=outcomes.attack_flags,
            reliable=outcomes.reliable,
        )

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
    electrodes: Size | None = None
    costs: Costs | None = None
    conditions: Conditions
    attacks: Budgets
    notes: tuple[Sentence, ...] = Field(max_length=50)
    provenance: dict[Name, Any] = Field(max_length=50)
    suite: dict[Name, Any] | None = Field(None, max_length=50)
    """What a suite needs, beside the conditions, to make the entry again."""
    results: dict[Name, BySeed] = Field(max_length=MOST_SUBJECTS)
    """By subject, then by seed."""

    @property
    def title(self) -> str:
        return f"{self.model} {self.variant}"

    @property
    def checkpoints(self) -> frozenset[str]:
        return frozenset(one.checkpoint for by_seed in self.results.values() for one in by_seed.values())

    @model_validator(mode="after")
    def _whole_and_consistent(self) -> Self:
        if self.costs and not self.conditions.preprocessing.causal:
            raise ValueError("costs: only a causal front end runs on a device; remove them")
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
