"""How far a run is, and how long it has left, on standard error."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from orbital_bench.study.execution.time_left import TimeLeft
from orbital_bench.study.planning.task import Task

SECONDS_BETWEEN_LINES = 15


class Progress:
    """A bar on a terminal, and an occasional line in a log."""

    def __init__(self, tasks: Sequence[Task], quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.done = self.logged = 0
        self.time_left = TimeLeft()
        self.last_line = time.monotonic()
        self.bar = bars.Progress(
            bars.BarColumn(24),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[left]}  {task.description}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not self.console.is_terminal,
        )
        self.row = self.bar.add_task("", left="")
        self.expect(tasks)

    def expect(self, tasks: Sequence[Task]) -> None:
        """These are all that is left, whatever was expected before."""
        self.time_left.expect(tasks)
        self.total = self.done + len(tasks)
        self.bar.update(self.row, total=self.total)

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def started(self, task: Task) -> None:
        self.time_left.started(task, time.monotonic())
        self.bar.update(self.row, description=task.name)

    def finished(self, task: Task, failed: bool) -> None:
        self.time_left.finished(task, time.monotonic(), failed)
        self.done += 1
        if failed:
            self.console.print(f"failed: {task.name}")

    def show(self, jobs: int) -> None:
        now = time.monotonic()
        seconds = self.time_left.seconds(now, jobs)
        left = "time left unknown" if seconds is None else f"about {timedelta(seconds=round(seconds))} left"
        self.bar.update(self.row, completed=self.done, left=left)
        due = self.done > self.logged and now - self.last_line > SECONDS_BETWEEN_LINES
        if due and not self.console.is_terminal:
            self.last_line, self.logged = now, self.done
            self.console.print(f"{self.done}/{self.total} tasks, {left}")
