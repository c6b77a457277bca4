"""The time left, while the real scheduler replays recorded runs on a made-up clock.

durations.csv holds the seconds that each task of a run took, for each subject in turn. Its `expected` tasks
stood in for the `late` ones until the operating points were known.
"""

import csv
from concurrent.futures import Future
from types import SimpleNamespace as Fake

import pytest

from orbital_bench.extension.registry import load_file
from orbital_bench.running import plan_of
from orbital_bench.study.execution import progress as progress_module
from orbital_bench.study.execution import scheduler
from orbital_bench.study.execution.time_left import TimeLeft
from orbital_bench.study.planning.task import Task
from tests.study.conftest import HERE

PHASES = "checks", "middle", "last", "late", "expected"
TRAINING, AFTER_ALL_SUBJECTS = ("step", "decoder"), ("diagnose", "radii", "sensitivity", "faults", "replay")


def recorded(run):
    """The tasks of each phase, in the plan's order, and the seconds of each."""
    with (HERE / "durations.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["run"] == run]
    subjects = range(max(len(row["seconds"].split()) for row in rows))
    stored = {f"trials/{subject}": Fake(key="stored") for subject in subjects}
    phases, seconds, tasks = {phase: [] for phase in PHASES}, {}, {}
    for subject in subjects:
        for row in (row for row in rows if subject < len(row["seconds"].split())):
            name, phase, stage = f"{row['task']}/{subject}", row["phase"], row["task"].partition("/")[0]
            recipe = {
                "objective": Fake(steps=int(row["steps"] or 0)),
                "recipe": Fake(epochs=int(row["epochs"] or 0)),
            }
            task = tasks[name] = Task(
                name,
                "train" if stage in TRAINING else stage,
                recipe if row["epochs"] else {},
                stored | {one: tasks[f"{one}/{subject}"] for one in row["after"].split()},
                device=None if phase == "checks" else "cpu",
                exclusive=phase == "last",
                cost_class=row["cost_class"],
            )
            vars(task)["key"], seconds[task] = name, float(row["seconds"].split()[subject])
            phases[phase].append(task)
    phases["middle"].sort(key=lambda task: task.function in AFTER_ALL_SUBJECTS)
    return phases, seconds


class Replay(list):
    """The workers and the clock. Each worker first imports, and then compiles for each model."""

    def __init__(self, jobs, seconds, importing, compiling):
        super().__init__(set() for _ in range(jobs))
        self.seconds, self.importing, self.compiling = seconds, importing, compiling
        self.now, self.running, self.estimates = 0, {}, []

    def submit(self, task):
        slot = min(set(range(len(self))) - {slot for _, slot in self.running.values()})
        model = task.cost_class.partition(" ")[0] if task.options else None
        start_up = self.importing * (not self[slot]) + self.compiling * (model not in {None, *self[slot]})
        self[slot].add(model)
        self.running[future := Future()] = self.now + start_up + self.seconds[task], slot
        return future

    def wait(self, *_):
        future = min(self.running, key=self.running.get)
        self.now, _ = self.running.pop(future)
        future.set_result(None)
        return Fake(done=[future])


def ratios(monkeypatch, run, jobs, importing, compiling, cached):
    """The estimate over the time that was really left, by the share of the run that had passed."""
    phases, seconds = recorded(run)
    phases = {name: [task for task in own if task.function not in cached] for name, own in phases.items()}
    replay, store = Replay(jobs, seconds, importing, compiling), Fake(write=lambda *_: None)
    store.path = lambda key: Fake(is_file=lambda: True)
    monkeypatch.setattr(scheduler, "wait", replay.wait)
    monkeypatch.setattr(progress_module, "time", Fake(monotonic=lambda: replay.now))
    planned = [task for name, own in phases.items() if name != "late" for task in own]
    progress = progress_module.Progress(planned, quiet=True)
    progress.show = lambda jobs: replay.estimates.append(
        (replay.now, progress.time_left.seconds(replay.now, jobs))
    )
    for name in PHASES[:-1]:
        if name == "late":
            progress.expect(phases[name])
        assert not scheduler.execute(phases[name], store, replay, progress)
    end = replay.now
    return {now / end: left and left / (end - now) for now, left in replay.estimates if now < end}


@pytest.mark.parametrize(
    ("run", "jobs", "importing", "compiling", "cached", "during"),
    [
        ("ship", 2, 0, 0, (), (0.1, 0.9)),
        ("ship", 2, 10, 30, (), (0.1, 0.9)),
        ("ship", 4, 10, 0, (), (0.1, 0.9)),
        ("ship", 2, 10, 0, ("build", "train"), (0.1, 0.9)),
        ("orbital-simulated", 1, 0, 0, (), (0.1, 0.9)),
        ("orbital-simulated", 1, 10, 30, (), (0.1, 0.9)),
        # Nothing foretold that one confirmation would take far longer than the eight others of its kind.
        ("robust", 2, 0, 0, (), (0.15, 0.5)),
    ],
)
def test_the_estimate_is_within_a_factor_of_two_after_a_tenth(
    monkeypatch, run, jobs, importing, compiling, cached, during
):
    found = ratios(monkeypatch, run, jobs, importing, compiling, cached)
    checked = [ratio for share, ratio in found.items() if during[0] <= share <= during[1]]
    assert len(checked) > 50 and min(checked) >= 0.5 and max(checked) <= 2


def test_profiling_counts_before_it_begins_and_reading_files_gives_no_estimate():
    load_file(HERE / "toys.py")
    plan = plan_of(HERE / "toys.yaml", None, {"profiling": {"runs": 2, "seconds": 50, "warm_up": 5}})
    left = TimeLeft()
    left.expect(list(plan.tasks.values()))
    for task in plan.tasks.values():
        if not task.exclusive:
            left.started(task, 0)
            left.finished(task, 0.01, failed=False)
            assert (left.seconds(0, jobs=2) is None) == (task in plan.checks)
    assert left.seconds(0, jobs=2) == pytest.approx(3 * 105, abs=1)
