"""Carry out a suite: plan it, compute what the store lacks, and write the results."""

import re
import traceback
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from pathlib import Path

from orbital_bench.analysis.summary import Summary
from orbital_bench.errors import InputError, RunError
from orbital_bench.files import write_text
from orbital_bench.report.build import write_report
from orbital_bench.study.execution.cluster import ClusterWorkers
from orbital_bench.study.execution.devices import worker_devices
from orbital_bench.study.execution.progress import Progress
from orbital_bench.study.execution.scheduler import execute
from orbital_bench.study.execution.workers import LocalWorkers, Workers
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.planning.plan import Plan
from orbital_bench.study.planning.task import Task
from orbital_bench.study.provenance import manifest_of
from orbital_bench.study.results import write_results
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
    scheduler: str | None = None,
    quiet: bool = False,
) -> Summary:
    """Run a suite, given by path or packaged name, or resume it. Returns what `summary.json` holds.

    Raises `InputError` before any training if the suite or the data is wrong, and `RunError` at the end if a
    task failed.
    """
    plan = plan_of(suite, data, overrides)
    folder = folder_of(suite, out)
    with folder.locked():
        missing = plan.missing_from(folder.store)
        devices = worker_devices("cpu" if scheduler else device, jobs) if missing else []
        checks = {task.key for task in plan.checks}
        first = [task for task in missing if task.key in checks]
        middle = [task for task in missing if task.key not in checks and not task.exclusive]
        last = [task for task in missing if task.exclusive]
        with ExitStack() as stack:
            local = stack.enter_context(LocalWorkers(folder.store, devices))
            workers: Workers = local
            if scheduler and middle:
                workers = cluster = stack.enter_context(ClusterWorkers(folder.store, scheduler, device))
                cluster.refuse_unfit(middle)
            folder.begin(manifest_of(plan, device))
            progress = stack.enter_context(Progress(missing, quiet))
            for notice in plan.notices:
                progress.console.print(notice, soft_wrap=True)
            # The user's files, and the device to be measured, are on this machine.
            failures = execute(first, folder.store, local, progress)
            if bad_input := next(
                (error for error in failures.values() if isinstance(error, InputError)), None
            ):
                raise InputError(str(bad_input))
            failures |= execute(middle, folder.store, workers, progress)
            failures |= execute(last, folder.store, local, progress)
        try:
            summary = write_results(folder)
            write_report(folder)
        finally:
            # Also where a full disk has just refused the results.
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
    try:
        logs.mkdir(exist_ok=True)
        for task, error in failures.items():
            log = logs / f"{re.sub(r'[^A-Za-z0-9]+', '-', task.name)[:100]}-{task.key[:6]}.log"
            write_text(log, "".join(traceback.format_exception(error)))
        where = f"their logs are in {logs}"
    except OSError as refusal:
        where = f"not all their logs could be written ({refusal.strerror})"
    heading = f"{len(failures)} of the tasks failed; {where}. The same command resumes the run."
    causes = [f"  {task.name}: {_cause(error)}" for task, error in failures.items()]
    return "\n".join([heading, *causes[:FAILURES_SHOWN]])


def _cause(error: Exception) -> str:
    if isinstance(error, BrokenExecutor):
        return "its worker was killed, most often for running out of memory; try fewer --jobs"
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, RunError | InputError) else f"{type(error).__name__}: {first_line}"
