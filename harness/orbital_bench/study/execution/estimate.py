"""What a run would cost on this machine, from timed samples of its own tasks. It writes nothing."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace

import numpy as np

from orbital_bench.artefact import Artefact
from orbital_bench.data.folds import Fold
from orbital_bench.study.cell import Cell
from orbital_bench.study.planning.plan import Plan
from orbital_bench.study.planning.task import Task, call, task_name
from orbital_bench.study.store import DamagedFile, Store, serialised

FEWEST_TRIALS, GROWTH = 4, 4
# A sample grows until its last growth shows on the clock. Trials differ widely in what they cost to attack,
# so it also needs many of them, unless that would take too long.
ENOUGH_SECONDS, ENOUGH_TRIALS, LONG_SECONDS = 0.5, 128, 3
OUTCOME_ROW_BYTES = 64
TRIAL_BY_TRIAL = {"outcomes", "replay"}
"""Inputs that must be of the same trials as the task that reads them."""


@dataclass(frozen=True)
class Estimate:
    seconds: int
    disk_bytes: int
    """Of the new results and their rows in outcomes.csv."""
    workers: int


def estimate(plan: Plan, missing: Sequence[Task], store: Store, devices: Sequence[str]) -> Estimate:
    """One task of each kind stands for the others. Training is taken to use all its epochs."""
    by_kind = defaultdict(list)
    for task in missing:
        by_kind[task.kind].append(task)
    rehearsal, seconds, disk = Rehearsal(plan, store, devices[0]), 0.0, 0.0
    with redirect_stdout(sys.stderr):
        for tasks in by_kind.values():
            if tasks[0].duration:
                seconds += len(tasks) * tasks[0].duration
                continue
            task = _typical(tasks)
            each_seconds, each_bytes = rehearsal.cost(task)
            if task.name.startswith("confirm/"):
                each_bytes += OUTCOME_ROW_BYTES * rehearsal.trials(task)
            seconds += len(tasks) * each_seconds / len(devices)
            disk += len(tasks) * each_bytes
    return Estimate(round(seconds), round(disk), len(devices))


def _typical(tasks: Sequence[Task]) -> Task:
    """In the first subject and seed, the one of middling width."""
    first = [task for task in tasks if task.options.get("cell") == tasks[0].options.get("cell")]
    return first[len(first) // 2]


class Sample(Cell):
    """A cell whose fold has only a share of its trials."""

    share: float

    def fold(self, inputs: Mapping[str, Artefact]) -> Fold:
        whole = super().fold(inputs)
        picks = {
            part: {name: rows[: max(2, math.ceil(self.share * len(rows)))] for name, rows in own.items()}
            for part, own in whole.picks.items()
        }
        return replace(whole, picks=picks)


class Rehearsal:
    """Runs a share of a task. Where the store lacks an input, a sample of that task stands in for it."""

    def __init__(self, plan: Plan, store: Store, device: str) -> None:
        self.plan, self.store, self.device = plan, store, device
        self.results: dict[Task, Artefact] = {}

    def cost(self, task: Task) -> np.ndarray:
        """Seconds and bytes, on the line through the last two samples, so that a fixed cost counts once."""
        share = self._least_share(task)
        self._run(task, share)  # It imports and compiles.
        cost = self._run(task, share)
        while share < 1:
            smaller, before = share, cost
            share = min(1, GROWTH * share)
            cost = self._run(task, share)
            many = share * self._work(task) >= ENOUGH_TRIALS
            if (cost - before)[0] > (ENOUGH_SECONDS if many else LONG_SECONDS):
                return cost + (cost - before) * (1 - share) / (share - smaller)
        return cost

    def trials(self, task: Task) -> int:
        split = self._result(self.plan.tasks[task_name("split", task.options["cell"].subject)])
        return split.facts["trials"]["train" if _epochs(task) else task.options.get("part", "test")]

    def _least_share(self, task: Task) -> float:
        return 1 if task in self.plan.checks else min(1, FEWEST_TRIALS / self._work(task))

    def _work(self, task: Task) -> int:
        """In trials, each counted once an epoch."""
        return self.trials(task) * (_epochs(task) or 1)

    def _result(self, task: Task) -> Artefact:
        if task not in self.results:
            try:
                self.results[task] = self.store.read(task.key)
            except DamagedFile:
                self._run(task, self._least_share(task))
        return self.results[task]

    def _run(self, task: Task, share: float) -> np.ndarray:
        options = {**task.options, **task.local}
        if share < 1:
            # Epochs are cut first, and trials once a single epoch is left.
            passes, epochs = share * (_epochs(task) or 1), math.ceil(share * _epochs(task))
            options["cell"] = Sample(**dict(options["cell"]), share=passes / (epochs or 1))
            if epochs:
                options["recipe"] = options["recipe"].model_copy(update={"epochs": epochs})
        for name in task.inputs.keys() & TRIAL_BY_TRIAL:
            self._run(task.inputs[name], share)
        inputs = {name: self._result(source) for name, source in task.inputs.items()}
        start = time.perf_counter()
        self.results[task] = call(task.function, inputs, self.device, options)
        return np.array([time.perf_counter() - start, len(serialised(self.results[task]))])


def _epochs(task: Task) -> int:
    """Zero for a task that trains nothing."""
    return task.options["recipe"].epochs if task.options.get("objective") else 0
