"""Run the tasks that the store lacks, each as soon as its inputs are there."""

import heapq
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from graphlib import TopologicalSorter

from orbital_bench.artefact import Artefact
from orbital_bench.study.progress import Progress
from orbital_bench.study.store import Store
from orbital_bench.study.task import Task
from orbital_bench.study.workers import Workers


def execute(
    tasks: Sequence[Task], store: Store, workers: Workers, progress: Progress
) -> dict[Task, Exception]:
    """Returns the failures. What depends on one is not started, and everything else goes on."""
    position = {task.key: index for index, task in enumerate(tasks)}
    graph = TopologicalSorter(
        {task.key: {s.key for s in task.inputs.values()} & position.keys() for task in tasks}
    )
    graph.prepare()
    ready: list[tuple[bool, int]] = []
    running: dict[Future[Artefact], tuple[Task, int, float]] = {}
    idle = list(range(len(workers)))[::-1]
    failures: dict[Task, Exception] = {}

    while True:
        for key in graph.get_ready():
            heapq.heappush(ready, (tasks[position[key]].exclusive, position[key]))
        # Exclusive tasks sort last, so once one has started only its like are left waiting.
        while ready and idle and not (ready[0][0] and running):
            task, slot = tasks[heapq.heappop(ready)[1]], idle.pop()
            running[workers.submit(slot, task)] = (task, slot, time.monotonic())
            progress.started(task)
        if not running:
            return failures

        for future in wait(running, return_when=FIRST_COMPLETED).done:
            task, slot, start = running.pop(future)
            idle.append(slot)
            try:
                store.write(task.key, future.result())
                graph.done(task.key)
            except Exception as error:
                failures[task] = error
                if isinstance(error, BrokenExecutor):
                    workers.retire(slot)
            progress.finished(task, time.monotonic() - start, failed=task in failures)
