"""Local worker processes. Each has one thread, so that a result never depends on how many there are."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Protocol

import loky
import psutil
from tqdm import tqdm

from orbital_bench import threads
from orbital_bench.artefact import Artefact
from orbital_bench.extension import registry
from orbital_bench.files import draft_beside
from orbital_bench.garbage import collect_seldom
from orbital_bench.study.execution.devices import WORKER_BYTES
from orbital_bench.study.planning.task import Task, call
from orbital_bench.study.store import Store, read_artefact, write_artefact

# loky replaces a worker that has grown by this much, and by default importing torch is enough.
ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(WORKER_BYTES), **dict.fromkeys(threads.VARIABLES, "1")}


class Workers(Protocol):
    def __len__(self) -> int:
        """How many tasks can run at once."""

    def submit(self, task: Task) -> Future[Artefact] | Future[Path]:
        """Start a task whose inputs are stored, on a free worker. `Store.write` takes its result."""


class LocalWorkers(AbstractContextManager["LocalWorkers"]):
    """One executor to a process, so that a worker's death costs only the task that it was on.

    They are loky's, because the standard library's would run a script that calls `run` again in each worker.
    """

    def __init__(self, store: Store, devices: list[str]) -> None:
        self.store, self.devices = store, devices
        self._slots: dict[int, tuple[loky.ProcessPoolExecutor, Future[Path]]] = {}

    def __len__(self) -> int:
        return len(self.devices)

    def __exit__(self, *error: object) -> None:
        for executor, future in self._slots.values():
            executor.shutdown(kill_workers=not future.done())

    def submit(self, task: Task) -> Future[Path]:
        busy = {slot for slot, (_, future) in self._slots.items() if not future.done()}
        slot = min(set(range(len(self))) - busy)
        inputs = {name: self.store.path(source.key) for name, source in task.inputs.items()}
        draft = draft_beside(self.store.path(task.key))
        work = (_execute, task.function, inputs, self.devices[slot], {**task.options, **task.local}, draft)
        executor = self._slots[slot][0] if slot in self._slots else _new_executor()
        try:
            future = executor.submit(*work)
        except BrokenExecutor:
            executor = _new_executor()
            future = executor.submit(*work)
        self._slots[slot] = executor, future
        return future


def _new_executor() -> loky.ProcessPoolExecutor:
    arguments = (os.getpid(), registry.installed().files)
    return loky.ProcessPoolExecutor(1, initializer=_start, initargs=arguments, env=ENVIRONMENT)


def _start(driver: int, plugin_files: list[Path]) -> None:
    collect_seldom()
    # Ctrl-C reaches the whole process group, and the driver alone answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The driver's standard output is for results.
    os.dup2(2, 1)
    threading.Thread(target=_die_with, args=(driver,), daemon=True).start()
    warnings.filterwarnings("ignore", category=FutureWarning)
    # A bar in torch or MNE would otherwise make a semaphore, which a killed worker leaks with a warning.
    tqdm.set_lock(threading.RLock())
    for path in plugin_files:
        registry.load_file(path)


def _die_with(driver: int) -> None:
    # On Windows, `os.getppid` goes on naming a parent that has died.
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


def _execute(
    function: str, inputs: Mapping[str, Path], device: str, options: Mapping[str, Any], draft: Path
) -> Path:
    """Inputs and the result go by file, so that the driver never holds a subject's trials."""
    artefacts = {name: read_artefact(path) for name, path in inputs.items()}
    write_artefact(draft, call(function, artefacts, device, options))
    return draft
