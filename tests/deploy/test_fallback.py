import sys

import pytest
from pydantic import ValidationError

from orbital_bench.deploy.settings import Profiling
from orbital_bench.extension.registry import load_file
from orbital_bench.running import plan_of
from tests.study.conftest import HERE


@pytest.mark.parametrize(
    ("block", "own", "seconds", "warm_up"),
    [({}, {}, 2, 0.5), ({"seconds": 1, "warm_up": 0}, {}, 1, 0), ({}, {"seconds": 90, "warm_up": 0}, 90, 0)],
)
def test_a_fallback_has_its_own_timing_and_a_target_keeps_the_blocks(
    monkeypatch, block, own, seconds, warm_up
):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    load_file(HERE / "toys.py")
    targets = [{"backend": "tensorrt", "otherwise": {"backend": "onnxruntime", **own}}, {"backend": "torch"}]
    plan = plan_of(HERE / "toys.yaml", None, {"profiling": {"targets": targets, **block}})
    timed = {
        (task.options["backend"].name, task.options["method"]["seconds"], task.duration)
        for task in plan.tasks.values()
        if task.exclusive
    }
    whole = Profiling(**block)
    assert timed == {
        ("onnxruntime", seconds, warm_up + 5 * seconds),
        ("torch", whole.seconds, whole.duration),
    }
    assert f"Its runs last {seconds} s" in plan.notices[0]


def test_a_fallbacks_timing_has_the_same_limit():
    with pytest.raises(ValidationError, match="runs × seconds is 5000"):
        Profiling(targets=[{"backend": "tensorrt", "otherwise": {"backend": "torch", "seconds": 1000}}])
