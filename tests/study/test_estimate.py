import json
from types import SimpleNamespace

import pytest

from orbital_bench.artefact import Artefact
from orbital_bench.extension.registry import load_file
from orbital_bench.running import plan_of
from orbital_bench.study.execution import estimate as module
from orbital_bench.study.store import Store
from tests.study.conftest import HERE, run_toys


def dry_run(out, *extra):
    done = run_toys(out, "--dry-run", "--json", *extra)
    return json.loads(done.stdout)["estimate"], done.stderr


def test_the_disk_estimate_is_near_what_the_run_takes_and_nothing_is_written(reference, tmp_path):
    estimate, _ = dry_run(tmp_path / "run", "--jobs", "3")
    taken = sum(path.stat().st_size for path in [*reference.glob("store/*"), reference / "outcomes.csv"])
    assert estimate["disk_bytes"] == pytest.approx(taken, rel=0.15)
    assert estimate["workers"] == 3
    assert not list(tmp_path.iterdir())


def test_a_finished_run_has_nothing_to_estimate(reference):
    assert dry_run(reference) == (None, "")


def test_a_sample_that_fails_says_why(tmp_path):
    estimate, said = dry_run(tmp_path, "--set", "models.perceptron.training.rate=1e38")
    assert estimate is None
    assert "No estimate: the" in said and "lower the recipe's `rate`" in said


def test_a_dry_run_refuses_what_the_run_would(tmp_path):
    assert (
        "subject 1 has no day 7" in run_toys(tmp_path, "--dry-run", "--set", "split.test=[7]", code=2).stderr
    )


def test_fixed_and_growing_costs_are_told_apart(tmp_path, monkeypatch):
    """On a made-up clock, a task costs 3 s, and 10 ms more for each trial of each epoch."""
    load_file(HERE / "toys.py")
    overrides = {"dataset.trials": 5000, "models.perceptron.training.epochs": 200, "report.diagnostics": True}
    plan = plan_of(
        HERE / "toys.yaml", None, overrides | {"profiling": {"runs": 2, "seconds": 50, "warm_up": 0}}
    )
    call, clock, passes = module.call, [0.0], []

    def timed_call(function, inputs, device, options):
        clock[0] += 3
        if "stages.load" in function:
            return call(function, inputs, device, options)
        if options.get("objective"):
            passes.append(len(options["cell"].fold(inputs).train) * options["recipe"].epochs)
            clock[0] += passes[-1] / 100
        return Artefact()

    monkeypatch.setattr(module, "call", timed_call)
    monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    found = module.estimate(plan, list(plan.tasks.values()), Store(tmp_path), ["cpu"] * 2)
    # Two subjects and two seeds, each with a base model and seven recoveries, on 4,000 trials.
    training, profiled = 4 * 4000 * (200 + 7 * 2) / 100, 3
    assert found.seconds == pytest.approx((3 * (len(plan.tasks) - profiled) + training) / 2 + 300, rel=0.03)
    assert max(passes) < 4000
