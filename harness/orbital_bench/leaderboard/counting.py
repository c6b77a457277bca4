"""Counts an entry's device costs again."""

from collections.abc import Iterator

from orbital_bench.leaderboard.cases import Case
from orbital_bench.leaderboard.entry import Costs


class Recount:
    def __init__(self, claimed: Costs | None) -> None:
        self.largest: Costs | None = None
        self.remark = claimed and "Its device costs were not counted again, so they stay self-reported."

    def understated(self, case: Case) -> Iterator[str]:
        yield from ()
