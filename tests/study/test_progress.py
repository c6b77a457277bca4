import pytest

from orbital_bench.extension.registry import load_file
from orbital_bench.running import plan_of
from orbital_bench.study.execution.progress import Progress
from tests.study.conftest import HERE


def test_the_time_left_counts_profiling_before_it_begins():
    load_file(HERE / "toys.py")
    plan = plan_of(HERE / "toys.yaml", None, {"profiling": {"runs": 2, "seconds": 50, "warm_up": 5}})
    tasks = list(plan.tasks.values())
    profiles = [task for task in tasks if task.name.startswith("profile/")]
    first, *others = [task for task in tasks if task not in profiles]
    progress = Progress(tasks, quiet=True)

    progress.finished(first, seconds=1, jobs=2, failed=False)
    assert progress.seconds_left(jobs=2) == pytest.approx(len(others) / 2 + 3 * 105)

    for task in others:
        progress.finished(task, seconds=1, jobs=2, failed=False)
    progress.finished(profiles[0], seconds=120, jobs=2, failed=False)
    assert progress.seconds_left(jobs=2) == pytest.approx(2 * 120)
