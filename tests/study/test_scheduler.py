from concurrent.futures import Future
from unittest import mock

from orbital_bench.study.execution.scheduler import execute
from orbital_bench.study.planning.task import Task


def test_a_timed_task_runs_alone_and_counts_side_by_side():
    durations = {"count 1": None, "count 2": None, "timed": 1.0, "count 3": None, "count 4": None}
    tasks = [
        mock.Mock(key=name, inputs={}, alone=Task(name, "", exclusive=True, duration=seconds).alone)
        for name, seconds in durations.items()
    ]
    workers, progress = mock.MagicMock(), mock.Mock()
    workers.__len__.return_value = 3

    def submit(task):
        (done := Future()).set_result(None)
        return done

    workers.submit = submit
    execute(tasks, mock.Mock(), workers, progress)
    order = [name[0] for name, *_ in progress.method_calls if name != "show"]
    assert "".join(order) == "ssff" + "sf" + "ssff"
