"""What may and may not move a run's choices, and the controls and intervals beside its figures."""

from dataclasses import replace

import numpy as np
import pytest

from orbital_bench.analysis.comparisons import comparison_family
from orbital_bench.analysis.tables import comparisons, operating_points
from orbital_bench.artefact import Artefact
from orbital_bench.report.answer import answer_of
from orbital_bench.report.evidence import Evidence
from orbital_bench.report.figures.compression import recovery_gain
from orbital_bench.report.tables import outcome_groups
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.suite.loader import load_suite
from orbital_bench.suite.variants import variants_of
from tests.report.runs import add_measurements, invent_run, one_model, steady

FEW = {"dataset.subjects": [1, 2, 3]}


def rewrite(run, task, **changes):
    outcomes = replace(Outcomes.from_artefact(run.read(task)), **changes)
    run.store.write(run.manifest.tasks[task], outcomes.to_artefact())


def chosen(run):
    return {point.point: point.name for point in Evidence.of(run).summary.points}


def alike(variant, stage, subject):
    return 160, 80


def test_no_test_outcome_moves_what_screening_chose(tmp_path):
    run, random = invent_run(tmp_path, one_model() | FEW), np.random.default_rng(0)

    def screened():
        evidence = Evidence.of(run)
        return evidence.summary.points[0], [variant.screening for variant in evidence.summary.variants]

    before, verdicts = screened(), set()
    assert before[0].name == "S25-TRADES"
    for _ in range(8):
        for task in (task for task in run.manifest.tasks if task.startswith("confirm/")):
            labels = random.integers(2, size=200)
            predictions = (labels ^ (random.random(200) < random.random() / 2)) * (random.random() > 0.1)
            survived = {"pgd": (predictions == labels) & (random.random(200) < random.random())}
            changes = {"survived": survived, "certified": None, "reliable": bool(random.random() > 0.1)}
            rewrite(run, task, labels=labels, predictions=predictions, **changes)
        assert screened() == before
        verdicts.add(answer_of(Evidence.of(run)).verdict)
    assert any("Do not ship eegnet S25-TRADES" in one for one in verdicts) and len(verdicts) > 1


@pytest.mark.parametrize("fault", [{"predictions": np.zeros(200, int)}, {"reliable": False}])
def test_one_bad_decoder_keeps_its_variant_from_being_recommended(tmp_path, fault):
    run = invent_run(tmp_path, one_model(candidates=["S25-TRADES", "S50-TRADES"]) | FEW, alike)
    assert set(chosen(run).values()) == {"S50-TRADES"}
    rewrite(run, "confirm/eegnet/S50-TRADES/2/1", **fault)
    assert list(chosen(run).values()) == ["S50-TRADES", "S25-TRADES", "S25-TRADES"]
    evidence = Evidence.of(run)
    assert "Do not ship eegnet S50-TRADES" in answer_of(evidence).verdict
    assert operating_points(evidence.summary).rows[0][2] == "S50-TRADES (flagged)"
    rewrite(run, "screen/eegnet/S50-TRADES/2/1", **fault)
    assert Evidence.of(run).summary.recommendation.name == "S25-TRADES"


@pytest.mark.parametrize(("latency", "point"), [(0.199, "S50-TRADES"), (0.19, "S25-TRADES")])
def test_the_efficiency_point_says_when_it_won_a_tie(tmp_path, latency, point):
    run = invent_run(tmp_path, one_model() | FEW, alike)
    latencies = {"Full": 0.3, "S25-TRADES": latency, "S50-TRADES": 0.2}
    add_measurements(run, "eegnet", {(name, "fp16"): value for name, value in latencies.items()})
    efficiency = Evidence.of(run).summary.points[2]
    assert efficiency.name == point
    assert ("ties with S25-TRADES" in efficiency.rule) == (point == "S50-TRADES")


def test_a_variant_has_the_size_of_its_largest_decoder(tmp_path):
    run = invent_run(tmp_path, one_model(widths=[25]) | FEW)
    facts = {"size": {"parameters": 4000, "macs": 10**8}, "layout": {"channels": ["C3", "Cz", "C4"]}}
    run.store.write(run.manifest.tasks["decoder/eegnet/S25-TRADES/3/1"], Artefact(facts=facts))
    variant = Evidence.of(run).models[0].variants["S25-TRADES"]
    assert (variant.parameters, variant.macs, variant.electrodes) == (4000, 10**8, 3)


@pytest.mark.parametrize("subjects", [[1], [1, 2]])
def test_table_ii_has_both_intervals_or_for_one_subject_none(tmp_path, subjects):
    study = one_model(widths=[25], comparisons=[{"of": "S25-TRADES", "against": "Full"}])
    summary = Evidence.of(invent_run(tmp_path, study | {"dataset.subjects": subjects})).summary
    (one,), table = summary.comparisons, comparisons(summary)
    assert (one.interval is None) == (one.bootstrap_interval is None) == (subjects == [1])
    # The gains are 0.5 and 1 point: 0.75 ± 12.706 × 0.25.
    expected = [] if subjects == [1] else ["[-2.43, +3.93]", "[+0.50, +1.00]"]
    assert [cell for cell in table.rows[0] if cell.startswith("[")] == expected


def stale_statistics(variant, stage, subject):
    """Pruning costs 20 robust trials. Re-estimating batch norm wins 15 of them back."""
    correct, robust = steady(variant, stage, subject)
    return correct, robust - {None: 20, "BN": 5}.get(variant.recovery, 0) * bool(variant.target)


def test_every_gain_over_raw_has_the_gain_over_batch_norm_beside_it(tmp_path):
    study = one_model(widths=[25], comparisons=[{"of": "S25-TRADES", "against": "S25-raw"}])
    run = invent_run(tmp_path, study | FEW | {"recovery.objectives": ["trades"]}, stale_statistics)
    evidence = Evidence.of(run)
    gains = {"S25-TRADES vs. S25-raw": "+11.00", "S25-TRADES vs. S25-BN": "+3.50"}
    assert {row[1]: row[3] for row in comparisons(evidence.summary).rows} == gains
    assert {row[1]: row[-1] for row in outcome_groups(evidence).rows}.items() >= gains.items()
    line = dict(answer_of(evidence).lines)["Recovery"]
    assert "+11.00 points against S25-raw, and +3.50 against S25-BN" in line
    plots = recovery_gain(evidence, evidence.models[0])
    means = {plot.name: plot.figure.axes[0].lines[-1].get_ydata()[0] for plot in plots}
    assert means == pytest.approx({"recovery-gain-eegnet": 11, "training-gain-eegnet": 3.5})


def test_the_control_does_not_stand_in_for_the_first_objective(tmp_path):
    evidence = Evidence.of(invent_run(tmp_path, one_model(widths=[25]) | FEW, stale_statistics))
    (plot,) = recovery_gain(evidence, evidence.models[0])
    assert "over clean recovery" in plot.caption


@pytest.mark.parametrize(
    ("declared", "added"),
    [
        ([("S25-raw", "Full"), ("S25-BN", "S25-raw"), ("S50-TRADES", "S50-raw")], []),
        ([("S25-TRADES", "S25-raw"), ("S25-TRADES", "S25-BN")], []),
        ([("S25-raw", "S25-clean")], ["S25-BN vs. S25-clean"]),
        (
            [(["S25-TRADES", "S25-raw"], ["Full-TRADES", "Full"])],
            ["S25-TRADES over S25-BN vs. Full-TRADES over Full"],
        ),
    ],
)
def test_only_a_recovery_against_its_raw_network_gets_the_control(declared, added):
    study = {"comparisons": [{"of": of, "against": against} for of, against in declared]}
    made = variants_of(load_suite("demo"), "eegnet")
    variants = {name: one.variant for name, one in made.items() if name != "S50-BN"}
    assert [one.title for one in comparison_family(study, variants)[len(declared) :]] == added
