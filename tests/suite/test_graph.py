import json
import re

import pytest

import orbital_bench as ob
from orbital_bench.running import plan_of
from orbital_bench.suite.loader import load_suite
from orbital_bench.suite.variants import variants_of

SUITE = """
dataset: {name: simulated, subjects: [1]}
seeds: [1, 2]
recovery: {epochs: 7}
report: {diagnostics: false}
models:
  shallow: {widths: null}
  eegnet:
    training: {epochs: 11}
    widths: [25]
    variants:
      B: {from: A, steps: [{compress: random, by: 25}, {train: clean}]}
      A: {from: Full, steps: [{compress: magnitude, by: 25}, {train: {name: trades, beta: 1}, epochs: 5}]}
      C: {architecture: {F1: 4}, steps: [{train: pgd}, {train: clean, patience: null}]}
"""
TRAIN = "steps: [{train: trades}]"


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE)
    return tmp_path / "suite.yaml"


def made(suite, *overrides):
    loaded = load_suite(suite, [f"models.eegnet.{one}" for one in overrides])
    return {name: one.variant for name, one in variants_of(loaded, "eegnet").items()}


def test_a_variant_records_its_parent_steps_and_role(suite):
    variants = made(suite)
    a, b, c = (variants[name] for name in "ABC")
    assert [(one.parent, one.role, one.widths[0]) for one in (a, b, c)] == [
        ("Full", "candidate", 6),
        ("A", "candidate", 4),
        (None, "candidate", 4),
    ]
    assert (a.steps[1]["train"]["beta"], a.steps[1]["epochs"], a.steps[1]["rate"]) == (1, 5, 5e-5)
    # A new network trains with the model's recipe, and later steps with `recovery`.
    assert [(step["epochs"], step["patience"]) for step in (b.steps[1], *c.steps[1:])] == [
        (7, 10),
        (11, 300),
        (7, None),
    ]
    assert (a.control(None, variants), a.control("BN", variants)) == ("S25-raw", "S25-BN")
    assert list(variants_of(load_suite(suite), "shallow")) == ["Full"]


def test_shared_prefixes_are_computed_once(suite):
    twin = "models.eegnet.variants.Twin={from: Full, steps: [{compress: magnitude, by: 25}, {train: trades}]}"
    keys = {name: task.key for name, task in plan_of(suite, None, [twin]).tasks.items()}
    assert keys["step/eegnet/A/1/1/1"] == keys["decoder/eegnet/S25-raw/1/1"]
    assert (
        keys["confirm/eegnet/Twin/1/1"]
        == keys["confirm/eegnet/S25-TRADES/1/1"]
        != keys["confirm/eegnet/A/1/1"]
    )


@pytest.mark.parametrize(
    ("split", "trainings"), [("{by: subject, folds: 4}", 4), ("{by: subject, test: [3, 9]}", 1)]
)
def test_a_hundred_subjects_need_few_trainings(suite, split, trainings):
    plan = plan_of(
        suite,
        None,
        [f"dataset.subjects={list(range(1, 101))}", f"split={split}", "seeds=[1]", "models.eegnet=null"],
    )
    for stage, count in {"decoder": trainings, "screen": trainings, "confirm": len(plan.subjects)}.items():
        assert len({task.key for name, task in plan.tasks.items() if name.startswith(stage)}) == count


def test_a_sweep_makes_a_variant_of_each_combination_and_of_each_parent(suite):
    variants = made(
        suite,
        "variants.A.sweep={beta: [1, 6], by: [25, 50]}",
        "variants.C.sweep={F1: [2, 4], steps.1.rate: 1e-2, steps.0.train: [clean]}",
        "candidates=[B, S25-clean]",
    )
    assert (variants["A-beta6-by50"].steps[1]["train"]["beta"], variants["A-beta6-by50"].widths[0]) == (6, 4)
    assert variants["B-beta6-by50"].parent == "A-beta6-by50"
    swept = variants["C-F1_2-rate0.01-clean"]
    assert (swept.widths[0], [step["rate"] for step in swept.steps[1:]]) == (2, [1e-3, 1e-2])
    candidates = [name for name, one in variants.items() if one.role == "candidate"]
    assert candidates == ["S25-clean", "B-beta1-by25", "B-beta1-by50", "B-beta6-by25", "B-beta6-by50"]


def test_a_suite_written_out_with_its_defaults_makes_the_same_variants(suite, tmp_path):
    (tmp_path / "whole.yaml").write_text(json.dumps(load_suite(suite).model_dump(mode="json")))
    assert made(tmp_path / "whole.yaml") == made(suite)


def test_overrides_change_a_step_drop_a_variant_and_make_the_base_robust(suite):
    variants = made(
        suite, "variants.A.steps.0.by=50", "variants.B=null", "variants.Full={steps: [{train: pgd}]}"
    )
    assert (variants["A"].widths[0], "B" in variants) == (4, False)
    assert variants["S25-raw"].lineage(variants)[1]["train"]["name"] == "pgd"


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("variants.A.from=B", "B, A lead in a circle"),
        ("variants.A.from=Ful", "did you mean 'Full'"),
        (f"variants.s25-RAW={{from: Full, {TRAIN}}}", "two variants would be called"),
        (f"variants.a/b={{{TRAIN}}}", "no /"),
        ("variants.D={from: Full, steps: [{compress: random}]}", "give `by`"),
        ("variants.D={from: Full, steps: [{compress: random, by: 0.25}]}", "write 25"),
        ("variants.D={from: Full, steps: [{compress: random, by: 2}]}", "removes nothing"),
        ("variants.D={from: Full, steps: [{compress: random, by: 25, train: clean}]}", "either"),
        (
            "variants.D={from: Full, steps: [{compress: random, by: 25, epochs: 3}]}",
            "belongs to a `train` step",
        ),
        (
            "variants.D={from: Full, steps: [{compress: qat}, {compress: random, by: 25}]}",
            "follow quantisation",
        ),
        ("variants.D={steps: [{compress: random, by: 25}]}", "needs a `train` step"),
        ("variants.D={steps: [{train: clean, anchor: 1}]}", "`anchor`"),
        ("variants.C.architecture.F9=1", "unknown key 'F9'"),
        ("variants.C.sweep={rate: [1, 2]}", "steps.0.rate or steps.1.rate"),
        ("variants.A.sweep={bta: [1, 2]}", "did you mean 'beta'"),
        ("variants.A.sweep={beta: [1, -2]}", "greater than or equal to 0"),
        (f"variants.A.sweep={{beta: {list(range(99))}, epochs: {list(range(1, 99))}}}", "sweep fewer"),
        ("variants.A.sweep={rate: [1, 2], steps.1.rate: [3]}", "two of its keys name one option"),
        ("variants.A.sweep={train: [trades, pgd]}", "unknown key 'beta'"),
        ("variants.AA=null", "no such variant"),
        ("candidates=[D]", "no variant"),
        ("comparisons=[{of: A, against: shallow/A}]", "needs shallow/A"),
    ],
)
def test_a_mistake_is_named(suite, override, cause):
    with pytest.raises(ob.InputError, match=re.escape(cause)):
        made(suite, override)


def test_swept_objectives_keep_the_written_options_and_take_the_swept_ones(suite):
    step, sweep = (
        "{train: {name: trades, steps: 3}}",
        "{eps: [0.1, 0.2], train: [trades, pgd], patience: [null]}",
    )
    variants = made(suite, f"variants.V={{from: Full, steps: [{step}], sweep: {sweep}}}")
    for name in ("trades", "pgd"):
        for eps in (0.1, 0.2):
            (step,) = variants[f"V-eps{eps}-{name}-patience_null"].steps
            assert ([step["train"][key] for key in ("name", "steps", "eps")], step["patience"]) == (
                [name, 3, eps],
                None,
            )


def test_a_chain_that_is_split_between_two_variants_is_still_computed_once(suite):
    plan = plan_of(suite, None, ["models.eegnet.variants.Late={from: S25-raw, steps: [{train: trades}]}"])
    assert plan.tasks["decoder/eegnet/Late/1/1"].key == plan.tasks["decoder/eegnet/S25-TRADES/1/1"].key
