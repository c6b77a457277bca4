import pytest

import orbital_bench as ob
from orbital_bench.analysis.verdict import answer
from orbital_bench.report.answer import answer_of as report_answer
from orbital_bench.report.evidence import Evidence
from orbital_bench.training.mirroring import notes_on
from tests.report import runs
from tests.report.runs import add_measurements, one_model


def steady(variant, stage, subject):
    """Above a constant answer's 100, also under attack."""
    correct, robust = runs.steady(variant, stage, subject)
    return correct, robust + 40


def invent_run(path, overrides, counts=steady, **more):
    return runs.invent_run(path, overrides, counts, **more)


def answer_of(run):
    found = report_answer(Evidence.of(run))
    return found.verdict, dict(found.lines)


def test_it_names_the_recommendation_with_its_cost_and_its_saving(tmp_path):
    verdict, lines = answer_of(invent_run(tmp_path, one_model()))
    assert verdict == "Ship eegnet S25-TRADES"
    assert lines["Accuracy"].startswith("82.00% clean against 82.00% for Full: +0.00 points")
    assert lines["Accuracy"].endswith("Not significant.")
    # Nine gains out of nine give 2 / 2**9.
    assert "66.50% union against 64.00% for Full: +2.50 points" in lines["Robustness"]
    assert "p = 0.0039). Significant, also after Holm's adjustment for 2 tests." in lines["Robustness"]
    assert lines["Size"].startswith("25.00% fewer parameters (3,600 against 4,800)")
    assert lines["Device cost"].startswith("Not measured.")
    assert "between 61.50% (proved) and 66.50% (unbroken)" in lines["Guarantee"]


def test_it_says_when_the_recipe_could_not_mirror(tmp_path):
    summary = Evidence.of(invent_run(tmp_path, one_model())).summary
    layout = ob.Layout(channels=["C3", "C4"], samples=9, rate=9, classes=["left", "right"])
    notes = {"notes": ("another note", *notes_on(layout, [("left_hand", "right_hand")], symmetric=True))}
    noted = summary.model_copy(
        update={"variants": [one.model_copy(update=notes) for one in summary.variants]}
    )
    assert "Recipe" not in dict(answer(summary, ".").lines)
    said = dict(answer(noted, ".").lines)["Recipe"]
    assert said.startswith("training did not mirror") and "not `symmetric`" in said


def test_six_subjects_are_significant_alone_but_not_after_adjustment(tmp_path):
    _, lines = answer_of(invent_run(tmp_path, one_model() | {"dataset.subjects": [1, 2, 3, 4, 5, 6]}))
    assert "p = 0.0312). Significant alone, but not after Holm's" in lines["Robustness"]


@pytest.mark.parametrize("subjects", [[1], [1, 2, 3, 4, 5]])
def test_few_subjects_claim_no_interval_and_no_p(tmp_path, subjects):
    _, lines = answer_of(invent_run(tmp_path, one_model() | {"dataset.subjects": subjects}, certified=False))
    assert lines["Robustness"].endswith("no test can show significance or rule out a loss.")
    assert "interval" not in lines["Robustness"]
    assert "Guarantee" not in lines


def test_a_loss_on_test_trials_is_in_the_verdict(tmp_path):
    def counts(variant, stage, subject):
        change = (-20 if subject < 3 else 20) if stage == "confirm" else -(variant.recovery == "TRADES")
        return 160, 120 - (variant.target > 0) * change

    verdict, lines = answer_of(invent_run(tmp_path, one_model(widths=[25]), counts))
    assert verdict == "eegnet S25-TRADES passes screening, but loses more on test trials"
    assert "Not significant. A loss of" in lines["Robustness"]
    assert lines["Robustness"].endswith("exceeds the 2 points that screening allows.")
    assert lines["Against Full"].endswith("points of union accuracy, where 2 are allowed.")


@pytest.mark.parametrize(
    ("stages", "verdict"),
    [
        (["confirm"], "Nothing beats a constant answer under the threat. Do not ship eegnet S25-TRADES"),
        (["screen", "confirm"], "Nothing beats a constant answer under the threat. Nothing to ship"),
    ],
)
def test_nothing_unfit_is_recommended(tmp_path, stages, verdict):
    def counts(variant, stage, subject):
        return (100, 100) if stage in stages else steady(variant, stage, 8)

    run = invent_run(tmp_path, one_model(widths=[25]) | {"dataset.subjects": [1]}, counts)
    answer = report_answer(Evidence.of(run))
    assert answer.verdict.startswith(verdict)
    assert answer.export is None
    assert ("Flagged" in dict(answer.lines)) == ("screen" not in stages)


@pytest.mark.parametrize(
    ("best", "verdict"),
    [
        (100, "Nothing beats a constant answer under the threat. The best choice is eegnet S25-TRADES"),
        (101, "eegnet S25-TRADES is the choice, but does not beat a constant answer under the threat"),
    ],
)
def test_losing_to_a_constant_answer_comes_first(tmp_path, best, verdict):
    def counts(variant, stage, subject):
        if stage == "confirm":
            return 160, best if variant.name == "S25-raw" else 90
        return steady(variant, stage, 8)

    given, lines = answer_of(invent_run(tmp_path, one_model() | {"dataset.subjects": [1]}, counts))
    assert given == verdict
    assert next(iter(lines.values())).startswith("It keeps 45.00% accuracy on test trials, and always")


def test_an_unfinished_candidate_withholds_the_recommendation(tmp_path):
    run = invent_run(tmp_path, one_model(), unfinished=lambda task: task == "confirm/eegnet/S50-TRADES/9/1")
    assert answer_of(run)[0] == "No recommendation yet"


def test_a_choice_made_on_test_trials_is_called_optimistic(tmp_path):
    _, lines = answer_of(invent_run(tmp_path, one_model() | {"screen_on": "test", "dataset.subjects": [1]}))
    assert "optimistic" in lines["Why"]


@pytest.mark.parametrize(
    ("latency", "watts", "sentences"),
    [
        (0.15, 10, "Latency is 25.0% lower (0.1500 against 0.2000 ms). Energy is 25.0% lower"),
        (0.4, None, "Latency is 100.0% higher (0.4000 against 0.2000 ms). Energy was not measured."),
        (0.198, None, "Latency ties (0.1980 against 0.2000 ms): the difference is within timing noise."),
    ],
)
def test_savings_are_only_what_was_measured(tmp_path, latency, watts, sentences):
    def counts(variant, stage, subject):
        return 160, 120 + 10 * (variant.name == "S25-TRADES")

    run = invent_run(tmp_path, one_model() | {"dataset.subjects": [1]}, counts)
    add_measurements(run, "eegnet", {("Full", "fp16"): 0.2, ("S25-TRADES", "fp16"): latency}, watts)
    assert sentences in answer_of(run)[1]["Device cost"]


@pytest.mark.parametrize(
    ("latency", "watts", "said"),
    [
        (0.25, None, "1.25 times the latency"),
        (0.22, 14, "1.10 times the energy"),
        (0.198, None, "0.99 times the latency"),
        (0.19, None, None),
    ],
)
def test_an_efficiency_point_that_costs_more_than_full_is_called_so(tmp_path, latency, watts, said):
    run = invent_run(tmp_path, one_model())
    add_measurements(run, "eegnet", {("Full", "fp16"): 0.2, ("S25-TRADES", "fp16"): latency}, watts)
    verdict, lines = answer_of(run)
    assert verdict == f"Ship eegnet {'Full' if latency > 0.2 else 'S25'}-TRADES"
    if said:
        assert f"S25-TRADES, has {said} of Full" in lines["No saving"]
        assert ("a tie" in lines["No saving"]) == (latency == 0.198)
        assert ("ties" in lines.get("Device cost", "")) == (latency == 0.198)
    else:
        assert "No saving" not in lines


def test_full_width_recovery_is_shipped_where_it_is_more_robust_and_pruning_is_far_off(tmp_path):
    verdict, lines = answer_of(invent_run(tmp_path, one_model(widths=[50])))
    assert verdict == "Ship eegnet Full-TRADES"
    assert "S50-TRADES, screens at -15.00 (clean) and -12.50 (robust)" in lines["Paper's points"]
    assert "66.50% union against 64.00% for Full: +2.50 points" in lines["Robustness"]
    assert lines["Size"].startswith("It has the layers of Full")
    assert not {"Near chance", "By subject"} & lines.keys()


def test_a_good_mean_does_not_hide_a_subject_at_chance(tmp_path):
    def counts(variant, stage, subject):
        return (
            (105, 50 + 5 * (variant.recovery == "TRADES"))
            if subject == 6
            else steady(variant, stage, subject)
        )

    verdict, lines = answer_of(invent_run(tmp_path, one_model(), counts))
    assert verdict == "Ship eegnet S25-TRADES"
    assert lines["Near chance"].startswith("For subject 7,")
    assert lines["By subject"].endswith("subjects (7).")
    assert lines["Paper's points"] == "eegnet: S25-TRADES (constraint, robustness, efficiency)."
