"""Worker processes. Each has one thread, so that a result never depends on how many there are."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import loky

from orbital_bench.artefact import Artefact
from orbital_bench.extension import registry
from orbital_bench.study.devices import WORKER_BYTES
from orbital_bench.study.store import Store, read_artefact
from orbital_bench.study.task import Task

ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    # loky replaces a worker that has grown by this much, and by default importing torch is enough.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(WORKER_BYTES),
}


class Workers:
    """One executor to a process, so that a worker's death costs only the task that it was on.

    They are loky's, because the standard library's would run a script that calls `run` again in each worker.
    """

    def __init__(self, store: Store, devices: list[str]) -> None:
        self.store, self.devices = store, devices
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}

    def __len__(self) -> int:
        return len(self.devices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for slot in list(self._executors):
            self.retire(slot)

    def submit(self, slot: int, task: Task) -> Future[Artefact]:
        if slot not in self._executors:
            arguments = (os.getpid(), registry.installed().files)
            self._executors[slot] = loky.ProcessPoolExecutor(
                1, initializer=_start, initargs=arguments, env=ENVIRONMENT
            )
        inputs = {name: self.store.path(source.key) for name, source in task.inputs.items()}
        options = {**task.options, **task.local}
        return self._executors[slot].submit(_execute, task.function, inputs, self.devices[slot], options)

    def retire(self, slot: int) -> None:
        """End a worker. The slot's next task starts a new one."""
        self._executors.pop(slot).shutdown(kill_workers=True)


def _start(driver: int, plugin_files: list[Path]) -> None:
    # Ctrl-C reaches the whole process group, and the driver alone answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The driver's standard output is for results.
    os.dup2(2, 1)
    threading.Thread(target=_die_with, args=(driver,), daemon=True).start()
    warnings.filterwarnings("ignore", category=FutureWarning)
    for path in plugin_files:
        registry.load_file(path)


def _die_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


def _execute(function: str, inputs: Mapping[str, Path], device: str, options: Mapping[str, Any]) -> Artefact:
    module, _, name = function.partition(":")
    artefacts = {name: read_artefact(path) for name, path in inputs.items()}
    return getattr(import_module(module), name)(artefacts, device, **options)
