"""The recommendation stays inside a suite's budget."""

from dataclasses import replace
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from orbital_bench.analysis.budget import Budget, Excess
from orbital_bench.analysis.recommendation import recommend
from orbital_bench.analysis.selection import Tolerances
from orbital_bench.analysis.verdict import answer
from orbital_bench.deploy.board.engine import Platform
from orbital_bench.errors import InputError
from orbital_bench.plugins.backends.cortex_m.plugin import CortexM
from orbital_bench.running import plan_of
from orbital_bench.suite.loader import load_suite
from tests.analysis.test_recommendation import FULL, chosen, one
from tests.report.runs import add_counts, add_measurements, invent_run, one_model
from tests.report.test_recommending import FEW, favouring, summary_of

TOO_LARGE = Excess(2, "needs too much")
COUNTING = "preprocessing.causal=true", "profiling.targets=[{backend: cortex-m, optional: true}]"


@pytest.mark.parametrize(
    ("written", "size"),
    [
        ("64KB", 65_536),
        ("64 kB", 65_536),
        ("64k", 65_536),
        ("64KiB", 65_536),
        ("1.5MB", 3 << 19),
        ("900", 900),
    ],
)
def test_a_kb_is_1024_bytes(written, size):
    assert load_suite("demo", [*COUNTING, f"budget.ram={written}"]).budget.ram == size


@pytest.mark.parametrize("written", ["1,5MB", "64 KB each", "512Kb", "64.5", "true", "0", "-4"])
def test_what_is_no_size_is_refused(written):
    with pytest.raises(InputError, match=r"budget\.flash"):
        load_suite("demo", [*COUNTING, f"budget.flash={written}"])


@pytest.mark.parametrize(
    "change", ["profiling=null", "profiling.targets=[{backend: onnxruntime}]", "preprocessing.causal=false"]
)
def test_a_budget_that_the_suite_cannot_count_is_refused(change):
    assert load_suite("demo", [change, "budget.electrodes=8"])
    with pytest.raises(InputError, match=r"budget: no profiling target counts.*cortex-m"):
        load_suite("demo", [*COUNTING, change, "budget.ram=64KB"])


def test_a_budget_is_refused_where_the_emulator_would_be_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"budget: no profiling target counts.*Skipping cortex-m"):
        plan_of("demo", None, [*COUNTING, "budget.ram=64KB"])


def test_a_budget_has_the_controls_counted_too():
    small = [*COUNTING, "dataset.subjects=[1]", "report.diagnostics=false"]
    with mock.patch.object(CortexM, "platform", return_value=Platform("chip", "a compiler", ("fp32",))):
        without, within = (plan_of("demo", None, small + more) for more in ([], ["budget.ram=64KB"]))
    assert "profile/eegnet/S25-raw/emulated/0" not in without.tasks
    assert all(f"profile/{one.model}/{one.name}/emulated/0" in within.tasks for one in within.variants)


def inside(*candidates):
    found = recommend(candidates, Tolerances(), Fraction(1, 2), budget=Budget(electrodes=8))
    return found.name, found.why


def test_a_full_outside_the_budget_sets_the_bar_unless_nothing_inside_reaches_it():
    full = replace(FULL, excess=TOO_LARGE)
    name, why = inside(full, one("A", 70, 56, 500), one("B", 67, 60, 400), one("C", 66, 65, 300))
    assert name == "B"
    assert "net Full (80.00% clean) needs too much, so net A sets the bar" in why
    name, why = inside(full, one("A", 85, 56, 500), one("B", 77, 60, 400))
    assert name == "B"
    assert "sets the bar" not in why


def test_the_cause_of_a_missing_count_is_given_with_its_remedy():
    uncounted = Budget(ram="4KB").excess(2, None, "net A is not counted: choose 120 or 135.")
    assert str(uncounted) == "was not counted. net A is not counted: choose 120 or 135"
    for full in FULL, replace(FULL, excess=TOO_LARGE):
        assert uncounted.note in inside(full, one("A", 80, 55, excess=uncounted))[1]


def test_the_budgets_price_in_robustness_is_named():
    name, why = inside(FULL, one("A", 80, 70, 2000, excess=TOO_LARGE))
    assert name == "Full"
    assert why.endswith("net A is more robust (70.00% against 55.00%), but needs too much.")


def test_no_choice_is_outside_the_budget_and_one_is_made_if_any_unflagged_fits():
    random = np.random.default_rng(0)
    for _ in range(200):
        draws = random.integers([60, 40, 1, 0, 0], [84, 60, 6, 4, 3], (4, 5)).tolist()
        others = {
            str(n): one(str(n), *draw[:3], flagged=not draw[3], excess=TOO_LARGE if draw[4] else None)
            for n, draw in enumerate(draws)
        }
        name, _ = inside(replace(FULL, excess=TOO_LARGE), *others.values())
        assert name in (
            [key for key, each in others.items() if not each.excess and not each.flagged] or [None]
        )


def test_counts_decide_what_is_cheapest_only_where_they_cover_the_candidates():
    full, few = replace(FULL, instructions=3e6), one("few", 80, 55, 900, instructions=1e6)
    name, why = chosen(full, few, one("small", 80, 55, 100, instructions=2e6))
    assert name == "few"
    assert why.endswith(" takes the fewest instructions a second (1 M).")
    assert chosen(full, few, one("small", 80, 55, 100))[0] == "small"
    assert chosen(full, few, one("sturdy", 80, 56, 900, instructions=1.005e6))[0] == "sturdy"


def test_a_counted_decoder_is_not_passed_over_for_this_machines_latency_but_that_is_said():
    small = one("small", 80, 55, 100, instructions=1e6, dearer="measured slower")
    name, why = chosen(replace(FULL, instructions=3e6), small, one("INT8", 80, 55, 500, quantised=True))
    assert name == "small"
    assert why.endswith(" is no saving where it was timed: it measured slower.")


def test_the_recommendation_follows_the_counts_that_join_a_run(tmp_path):
    def counts(variant, stage, subject):
        return (140, 125) if variant.target == 50 else (160, 140)

    run = invent_run(tmp_path, one_model() | FEW, counts)
    suite = run.manifest.suite | {"budget": Budget(ram="64KB", instructions_per_second=5e6).model_dump()}
    (tmp_path / "run.json").write_text(run.manifest.model_copy(update={"suite": suite}).model_dump_json())
    assert summary_of(run).recommendation.name is None
    assert "None was counted" in summary_of(run).recommendation.why

    add_counts(run, "eegnet", {"Full": (9_000_000, 99_000), "S25-TRADES": (5_000_000, 65_537)})
    found = summary_of(run).recommendation
    assert found.name is None
    assert found.why.endswith("eegnet S25-TRADES, needs 65,537 bytes of RAM (the limit is 65,536 bytes).")

    add_counts(run, "eegnet", {"S50-TRADES": (4_000_000, 65_536)})
    summary = summary_of(run)
    assert answer(summary, ".").verdict == "Ship eegnet S50-TRADES"
    assert summary.variant("eegnet", "S50-raw").outside_budget == "was not counted"


@pytest.mark.parametrize(("electrodes", "fits"), [(1, False), (2, True)])
def test_electrodes_need_no_counts(tmp_path, electrodes, fits):
    run = invent_run(tmp_path, one_model() | FEW | {"budget.electrodes": electrodes})
    assert bool(summary_of(run).recommendation.name) == fits


def test_the_efficiency_point_takes_counts_before_this_machines_latency(tmp_path):
    run = invent_run(tmp_path, one_model() | FEW, favouring(None))
    add_measurements(
        run, "eegnet", {("Full", "fp32"): 3, ("S25-TRADES", "fp32"): 2, ("S50-TRADES", "fp32"): 1}
    )
    add_counts(run, "eegnet", {"Full": (900, 1), "S25-TRADES": (500, 1), "S50-TRADES": (700, 1)})
    point = summary_of(run).points[2]
    assert point.name == "S25-TRADES"
    assert point.rule.startswith("cheapest by instructions a second (on an emulated chip")
