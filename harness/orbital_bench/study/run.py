"""Carry out a suite: plan it, compute what the store lacks, and write the results."""

import re
import traceback
from pathlib import Path

from orbital_bench.analysis.summary import Summary
from orbital_bench.errors import InputError, RunError
from orbital_bench.files import write_text
from orbital_bench.study.devices import worker_devices
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.plan import Plan
from orbital_bench.study.progress import Progress
from orbital_bench.study.provenance import manifest_of
from orbital_bench.study.results import write_results
from orbital_bench.study.scheduler import execute
from orbital_bench.study.task import Task
from orbital_bench.study.workers import Workers
from orbital_bench.suite.loader import Overrides, load_suite

FAILURES_SHOWN = 5


def run(
    suite: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    overrides: Overrides = (),
    jobs: int | None = None,
    device: str = "cpu",
    quiet: bool = False,
) -> Summary:
    """Run a suite, given by path or packaged name, or resume it. Returns what `summary.json` holds.

    Raises `InputError` before any training if the suite or the data is wrong, and `RunError` at the end if a
    task failed.
    """
    plan = plan_of(suite, data, overrides)
    folder = folder_of(suite, out)
    with folder.locked():
        missing = list(
            {task.key: task for task in plan.tasks.values() if not folder.store.holds(task.key)}.values()
        )
        devices = worker_devices(device, jobs) if missing else []
        folder.begin(manifest_of(plan, device))
        with Workers(folder.store, devices) as workers, Progress(missing, len(devices), quiet) as progress:
            checks = set(plan.checks)
            failures = execute([task for task in missing if task in checks], folder.store, workers, progress)
            if bad_input := next(
                (error for error in failures.values() if isinstance(error, InputError)), None
            ):
                raise InputError(str(bad_input))
            if not failures:
                failures = execute(
                    [task for task in missing if task not in checks], folder.store, workers, progress
                )
        summary = write_results(folder)
        if failures:
            raise RunError(_log(failures, folder))
    return summary


def plan_of(suite: str | Path, data: str | Path | None, overrides: Overrides, download: bool = True) -> Plan:
    root = None if data is None else Path(data).expanduser().resolve()
    return Plan(load_suite(suite, overrides), root, download)


def folder_of(suite: str | Path, out: str | Path | None) -> RunFolder:
    return RunFolder(Path("runs", Path(suite).stem) if out is None else Path(out).expanduser())


def _log(failures: dict[Task, Exception], folder: RunFolder) -> str:
    logs = folder.path / "logs"
    logs.mkdir(exist_ok=True)
    lines = []
    for task, error in failures.items():
        log = logs / f"{re.sub(r'[^A-Za-z0-9]+', '-', task.name)[:100]}-{task.key[:6]}.log"
        write_text(log, "".join(traceback.format_exception(error)))
        cause = next(iter(str(error).splitlines()), "")
        lines.append(
            f"  {task.name}: {cause if isinstance(error, RunError | InputError) else f'{type(error).__name__}: {cause}'}"
        )
    heading = (
        f"{len(failures)} of the tasks failed; their logs are in {logs}. The same command resumes the run."
    )
    return "\n".join([heading, *lines[:FAILURES_SHOWN]])
