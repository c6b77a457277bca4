"""Workers on a Dask cluster. Inputs go out with the tasks and results come back: they share no folder."""

import copy
import pickle
import platform
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Any

from orbital_bench.artefact import Artefact
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.study.execution.devices import worker_devices
from orbital_bench.study.planning.fingerprint import Code, code_of
from orbital_bench.study.planning.task import Task, call
from orbital_bench.study.store import Store

CONNECT_SECONDS = 15
INPUTS_KEPT = 256
"""How many recently used inputs stay on the cluster."""

# A task seeds torch's global generator, so a worker's threads take turns.
_one_at_a_time = threading.Lock()


class ClusterWorkers(AbstractContextManager["ClusterWorkers"]):
    def __init__(self, store: Store, address: str, device: str) -> None:
        try:
            import dask
            from distributed import Client
            from distributed.comm import resolve_address
        except ImportError as error:
            raise InputError(
                "--scheduler needs Dask; install orbital-bench with its `cluster` extra"
            ) from error
        try:
            resolve_address(address)  # A client given a malformed one hangs as it closes.
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--scheduler {address}: {error}; start `dask scheduler`, and check the address"
            ) from error
        self.store, self.device = store, device
        self.executor = self.client.get_executor(pure=False)
        self.input = lru_cache(INPUTS_KEPT)(self._send)
        self.large_inputs = dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})

    def __len__(self) -> int:
        # One even before any worker has arrived, so that an adaptive cluster sees work.
        return max(1, len(self.client.nthreads()))

    def __exit__(self, *error: Any) -> None:
        self.large_inputs.__exit__(*error)
        self.client.close()

    def refuse_unfit(self, tasks: list[Task]) -> None:
        """Check the device and the code of the workers present now. Each task checks its own again."""
        self.client.run(worker_devices, self.device, 1)
        for modules, libraries in {task.code for task in tasks}:
            self.client.run(_require_same_code, *_expectation(modules, libraries))

    def submit(self, task: Task) -> Future[Artefact]:
        inputs = {name: self.input(source.key) for name, source in task.inputs.items()}
        # Options hold plugins, which cannot be unpickled before their files are loaded.
        options = pickle.dumps({**task.options, **task.local})
        placement = self.device, tuple(self.client.nthreads())
        expectation = _expectation(*task.code)
        return self.executor.submit(_execute, expectation, task.function, inputs, placement, options)

    def _send(self, key: str) -> Any:
        """As a task, not scattered: the scheduler can then make it again when a worker dies."""
        return self.client.submit(_same, self.store.read(key), key=f"input-{key}")


def device_of(worker: str, workers: Iterable[str], device: str) -> str:
    """The workers of one host, given by their addresses, share out its GPUs."""
    from distributed.comm import get_address_host

    earlier = sum(other < worker and get_address_host(other) == get_address_host(worker) for other in workers)
    return worker_devices(device, earlier + 1)[earlier]


def _expectation(modules: frozenset[str], libraries: frozenset[str]) -> tuple[Any, ...]:
    return registry.installed().files, modules, libraries, code_of(modules, libraries)


def _same(artefact: Artefact) -> Artefact:
    return artefact


def _require_same_code(
    plugin_files: list[Path], modules: frozenset[str], libraries: frozenset[str], expected: Code
) -> None:
    for path in plugin_files:
        registry.load_file(path)
    own = code_of(modules, libraries)
    mine, theirs = ({*code.sources.items(), *code.libraries.items()} for code in (own, expected))
    if different := sorted({name for name, _ in mine ^ theirs}):
        raise InputError(
            f"the worker on {platform.node()} has other code than this machine: {', '.join(different[:5])}; "
            "install the same versions there, and restart it"
        )


def _execute(
    expectation: tuple[Any, ...],
    function: str,
    inputs: Mapping[str, Artefact],
    placement: tuple[str, tuple[str, ...]],
    options: bytes,
) -> Artefact:
    from distributed import get_worker

    asked, workers = placement
    device = device_of(get_worker().address, workers, asked)
    with _one_at_a_time:
        _require_same_code(*expectation)
        # Dask keeps one copy for every task on this worker, and a stage may write to what it is given.
        return call(function, copy.deepcopy(inputs), device, pickle.loads(options))
