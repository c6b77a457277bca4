"""Carry out a suite: plan it, compute what the store lacks, and write the results."""

import traceback
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from orbital_bench.analysis.recordings import by_subject
from orbital_bench.analysis.summary import Summary
from orbital_bench.errors import InputError, RunError
from orbital_bench.extension import registry
from orbital_bench.generated import remove_empty
from orbital_bench.report.build import publish
from orbital_bench.report.terminal import show
from orbital_bench.study import decoders, recordings
from orbital_bench.study.execution.cluster import ClusterWorkers
from orbital_bench.study.execution.devices import worker_devices
from orbital_bench.study.execution.progress import Progress
from orbital_bench.study.execution.scheduler import execute
from orbital_bench.study.execution.workers import LocalWorkers, Workers
from orbital_bench.study.folder import DERIVED, LOGS, MANIFEST, RERUN, Manifest, RunFolder, log_name
from orbital_bench.study.planning.plan import Plan
from orbital_bench.study.planning.task import Task
from orbital_bench.study.provenance import manifest_of
from orbital_bench.study.remaining import remaining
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
    plugin: str | Path | None = None,
) -> Summary:
    """Run a suite, given by path or packaged name, or resume it. Returns what `summary.json` holds.

    Raises `InputError` before any training if the suite or the data is wrong, and `RunError` at the end if a
    task failed. An earlier run in the folder keeps its results until this one has succeeded. `plugin` is a
    Python file to run first, as with `--plugin`.
    """
    if plugin:
        registry.load_file(Path(plugin).expanduser())
    plan = plan_of(suite, data, overrides, device=device)
    folder = folder_of(suite, out)
    decoders.refuse_replacing_their_run(
        filter(None, (t.local.get("checkpoint") for t in plan.checks)), folder
    )
    with folder.locked():
        missing = remaining(plan, folder, plan.tasks.values())
        manifest = manifest_of(plan, device)
        working = _working_folder(folder, manifest)
        expected = plan.expected(folder.store) if missing else []
        devices = worker_devices("cpu" if scheduler else device, jobs) if missing else []
        checks = {task.key for task in plan.checks}
        first = [task for task in missing if task.key in checks]
        middle = [task for task in missing if task.key not in checks and not task.exclusive]
        last = [task for task in missing if task.exclusive]
        with ExitStack() as stack:
            local = stack.enter_context(LocalWorkers(folder.store, devices))
            workers: Workers = local
            if scheduler and (middle or (missing and plan.unexamined())):
                workers = cluster = stack.enter_context(ClusterWorkers(folder.store, scheduler, device))
                cluster.refuse_unfit(middle + expected)
            folder.store.remove_drafts()
            if missing:
                folder.refuse_edited()
            progress = stack.enter_context(Progress(missing + expected, quiet))
            for notice in plan.notices:
                progress.console.print(notice, soft_wrap=True)
            with _beginning(working, manifest) if missing else nullcontext():
                # The user's files, and the device to be measured, are on this machine.
                failures = execute(first, folder.store, local, progress)
                if bad_input := next(
                    (error for error in failures.values() if isinstance(error, InputError)), None
                ):
                    raise InputError(str(bad_input))
            if middle and (read := recordings.of_run(RunFolder(working.path))):
                show([by_subject(read, plan.suite.dataset.simulated)], progress.console)
            failures |= execute(middle, folder.store, workers, progress)
            failures |= execute(last, folder.store, local, progress)
            while missing and not failures:
                missing = remaining(plan, folder, ())
                working.begin(manifest := manifest_of(plan, device))
                progress.expect(missing)
                failures = execute(missing, folder.store, workers, progress)
        # The logs come first, since the report tells a failure by them.
        message = _log_failures(failures, folder, working) if failures else None
        try:
            summary = publish(working if failures else folder, manifest)
        finally:
            # Also where a full disk has just refused the results.
            if message:
                raise RunError(message)
        _write_logs({}, folder)
        folder.rerun.remove()
    return summary


def plan_of(
    suite: str | Path,
    data: str | Path | None,
    overrides: Overrides,
    download: bool = True,
    device: str = "cpu",
) -> Plan:
    root = None if data is None else Path(data).expanduser().resolve()
    return Plan(load_suite(suite, overrides), root, download, device)


def folder_of(suite: str | Path, out: str | Path | None) -> RunFolder:
    folder = RunFolder(Path("runs", Path(suite).stem) if out is None else Path(out).expanduser())
    if folder.home != folder.path:
        raise InputError(f"a folder named {RERUN} belongs to the run around it; give --out {folder.home}")
    return folder


def _working_folder(folder: RunFolder, manifest: Manifest) -> RunFolder:
    """Where the manifest and any partial results go: never over those of another suite or a finished run."""
    for one in (folder, folder.rerun):
        names = (*DERIVED, "store", "hardware")
        taken = [MANIFEST] if one.begun else [name for name in names if (one.path / name).exists()]
        try:
            if taken:
                RunFolder(one.path).manifest  # noqa: B018
        except InputError as error:
            raise InputError(f"{error}. Its {taken[0]} is left as it is; choose another --out") from error
    if not folder.begun or (RunFolder(folder.path).manifest.tasks == manifest.tasks and not folder.finished):
        return folder
    return folder.rerun


@contextmanager
def _beginning(working: RunFolder, manifest: Manifest) -> Iterator[None]:
    """Around the checks of the user's files. If they refuse, the folder is left as it was found."""
    store, new = working.store, not working.begun
    if new:
        working.begin(manifest)
    store.folder.mkdir(exist_ok=True)
    try:
        yield
    except InputError:
        if new and working.home == working.path:
            for key in set(manifest.tasks.values()):
                store.path(key).unlink(missing_ok=True)
            store.remove_drafts()
            remove_empty([store.folder])
        if new:
            working.remove()
        raise
    working.begin(manifest)


def _write_logs(failures: dict[Task, Exception], folder: RunFolder) -> None:
    logs = {
        log_name(task.name, task.key): "".join(traceback.format_exception(error)).encode(errors="replace")
        for task, error in failures.items()
    }
    with folder.writing() as files:
        files.replace(logs, clearing=(LOGS,))


def _log_failures(failures: dict[Task, Exception], folder: RunFolder, working: RunFolder) -> str:
    """Returns what to tell the user."""
    try:
        _write_logs(failures, folder)
        where = f"their logs are in {folder.path / LOGS}"
    except (OSError, InputError) as refusal:
        where = f"not all their logs could be written ({getattr(refusal, 'strerror', refusal)})"
    lines = [f"{len(failures)} of the tasks failed; {where}. The same command resumes the run."]
    lines += [f"  {task.name}: {_cause(error)}" for task, error in failures.items()][:FAILURES_SHOWN]
    if working != folder:
        lines.append(f"The earlier run's results are unchanged. This one's are in {working.path}.")
    return "\n".join(lines)


def _cause(error: Exception) -> str:
    if isinstance(error, BrokenExecutor):
        return "its worker was killed, most often for running out of memory; try fewer --jobs"
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, RunError | InputError) else f"{type(error).__name__}: {first_line}"
