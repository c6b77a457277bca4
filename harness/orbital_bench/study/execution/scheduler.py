"""Run the tasks that the store lacks, each as soon as its inputs are there."""

import heapq
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from graphlib import TopologicalSorter
from typing import Any

from orbital_bench.study.execution.progress import Progress
from orbital_bench.study.execution.workers import Workers
from orbital_bench.study.planning.task import Task
from orbital_bench.study.store import Store

SECONDS_BETWEEN_LOOKS = 2
"""A cluster can grow while every task is still running."""


def execute(
    tasks: Sequence[Task], store: Store, workers: Workers, progress: Progress
) -> dict[Task, Exception]:
    """Returns the failures. What depends on a missing result is not started, and everything else goes on."""
    position = {task.key: index for index, task in enumerate(tasks)}
    graph = TopologicalSorter[str]()
    for task in tasks:
        graph.add(task.key, *{source.key for source in task.inputs.values()})
    graph.prepare()
    ready: list[int] = []
    running: dict[Future[Any], Task] = {}
    failures: dict[Task, Exception] = {}

    while True:
        while keys := graph.get_ready():
            for key in keys:
                if key in position:
                    heapq.heappush(ready, position[key])
                elif store.path(key).is_file():
                    graph.done(key)
        while ready and len(running) < len(workers):
            if running and any(one.alone for one in (tasks[ready[0]], *running.values())):
                break
            task = tasks[heapq.heappop(ready)]
            running[workers.submit(task)] = task
            progress.started(task)
        if not running:
            return failures

        for future in wait(running, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
            task = running.pop(future)
            try:
                store.write(task.key, future.result())
                graph.done(task.key)
            except Exception as error:
                failures[task] = error
            progress.finished(task, failed=task in failures)
        progress.show(len(workers))
