"""How long a run has left. Tasks differ a thousandfold, so each kind counts at its own pace."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from orbital_bench.study.cell import TRIALS
from orbital_bench.study.planning.task import Task

WORK = {"confirm": 100, "faults": 150, "radii": 80, "replay": 30, "profile": 30}
"""Roughly what a stage costs in the packaged suites, in epochs of plain training on one subject."""
OTHER_WORK = 12
# What these count for, beside a task that has been timed. The first of a kind may also import and compile.
FIRST_WEIGHT, GUESS_WEIGHT = 0.2, 0.2


class Kind(NamedTuple):
    shared: tuple[str, str, bool]
    work: float
    """A guess, which sets the pace until a task of this kind has finished."""
    duration: float
    """The seconds that the suite sets, beside that work."""
    exclusive: bool
    computes: bool


@dataclass
class Timings:
    seconds: float = 0
    weight: float = 0


class TimeLeft:
    def __init__(self) -> None:
        self.waiting = Counter[Kind]()
        self.running: dict[Task, tuple[Kind, float, float]] = {}
        self.timed = defaultdict[Kind, Timings](Timings)

    def expect(self, tasks: Sequence[Task]) -> None:
        self.waiting = Counter(map(_kind, tasks))

    def started(self, task: Task, now: float) -> None:
        kind = _kind(task)
        self.waiting[kind] -= 1
        self.running[task] = kind, now, 1 if kind in self.timed else FIRST_WEIGHT

    def finished(self, task: Task, now: float, failed: bool) -> None:
        kind, start, weight = self.running.pop(task)
        if not failed:
            self.timed[kind].seconds += weight * max(now - start - kind.duration, 1e-3)
            self.timed[kind].weight += weight

    def seconds(self, now: float, jobs: int) -> float | None:
        """None until a task that computes has finished: reading files says nothing of training."""
        known = {kind: timings for kind, timings in self.timed.items() if kind.computes}
        if not known:
            return None
        # A geometric mean, so that one kind that is a hundred times slower says little of the others.
        logs = [math.log(timings.seconds / timings.weight / kind.work) for kind, timings in known.items()]
        weights = [timings.weight * math.sqrt(kind.work) for kind, timings in known.items()]
        seconds_per_work = math.exp(fmean(logs, weights))

        def pace(kind: Kind) -> float:
            own, guess = self.timed.get(kind, Timings()), seconds_per_work * kind.work
            return kind.duration + (own.seconds + GUESS_WEIGHT * guess) / (own.weight + GUESS_WEIGHT)

        left = [(kind, count, pace(kind)) for kind, count in (+self.waiting).items()]
        # A task that is overdue is taken to need as long again as it is late.
        left += [(kind, 1, abs(start + pace(kind) - now)) for kind, start, _ in self.running.values()]
        alone = sum(count * each for kind, count, each in left if kind.exclusive)
        shared = [(count, each) for kind, count, each in left if not kind.exclusive]
        longest = max((each for _, each in shared), default=0)
        return alone + max(sum(count * each for count, each in shared) / jobs, longest)


def _kind(task: Task) -> Kind:
    work: float = WORK.get(task.name.partition("/")[0], OTHER_WORK)
    if objective := task.options.get("objective"):
        other_subjects = sum(name.startswith(TRIALS) for name in task.inputs) - 1
        passes = 1 + getattr(objective, "steps", 0) / 2
        work = task.options["recipe"].epochs * passes * max(1, other_subjects)
    return Kind(task.kind, work, task.duration or 0, task.alone, task.device is not None)
