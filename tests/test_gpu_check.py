"""How the GPU check reports. Its parts need minutes: `make gpu-check ARGS=--rehearse` runs them."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gpu_check import __main__ as check
from orbital_bench.robustness.outcomes import Outcomes

pytest.importorskip("torchattacks")
from benchmarks.gpu_check import parts

STAND_IN = """
import json, os, sys, time
name, device, folder = sys.argv[1:]
with open(f"{folder}/{name}.jsonl", "a") as file:
    print(json.dumps(["ok", "first", "fine"]), file=file)
if name == "training":
    os._exit(139)
time.sleep(60 * (name == "hanging"))
"""


def test_a_crash_or_a_hang_fails_the_check_and_hides_no_other_part(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(check, "PART", (sys.executable, "-Sc", STAND_IN))
    assert check.main(["--rehearse"]) == 1
    block = capsys.readouterr().out
    assert (
        "REHEARSAL ON THE CPU" in block and "FAILED  training: the rest: its process ended with 139" in block
    )
    assert "ok      training: first" in block and "ok      speed: first" in block
    assert check.run_part("hanging", "cuda", tmp_path, 0.2)[-1] == (
        "FAILED",
        "hanging: the rest",
        "stopped after 0 s",
    )


def test_a_failed_check_leaves_the_next_to_run(tmp_path):
    checks = [("a", lambda: parts.require(False, "it differs")), ("b", lambda: "fine")]
    parts.record(checks, tmp_path / "rows")
    assert (tmp_path / "rows").read_text().splitlines() == [
        '["FAILED", "a", "it differs"]',
        '["ok", "b", "fine"]',
    ]


def test_outcomes_that_disagree_with_the_cpus_are_refused():
    trials = np.arange(10)
    labels = trials % 2
    cpu = Outcomes(labels, labels, {"pgd": trials < 5}, certified=trials < 3)
    assert "union 6, the CPU's 5" in parts.agreement(replace(cpu, survived={"pgd": trials < 6}), cpu)
    for change, cause in [
        ({"predictions": 1 - labels}, "clean prediction"),
        ({"survived": {"pgd": trials < 8}}, "other trials are broken"),
        (
            {"survived": {"pgd": trials < 6}, "certified": trials == 5},
            "certifies a trial that the other breaks",
        ),
        ({"certified": trials < 0}, "0 certified"),
        ({"reliable": False}, "only the device flags it"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            parts.agreement(replace(cpu, **change), cpu)
