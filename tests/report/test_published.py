from dataclasses import replace

import pytest

from orbital_bench.report.evidence import Evidence
from orbital_bench.report.published import published_tables
from orbital_bench.suite.loader import load_suite
from tests.report.runs import add_measurements, invent_run, one_model


def describes(name, overrides=(), subjects=9):
    suite = load_suite(name, overrides)
    return suite.report.published.describes(suite.model_dump(mode="json"), subjects)


def test_the_papers_figures_describe_its_own_data():
    assert describes("orbital")
    assert describes("orbital", {"seeds": [7], "dataset.subjects": list(range(1, 10))})
    assert not describes("orbital", subjects=8)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("physionet", {}),
        ("orbital-simulated", {}),
        ("orbital", {"threat.eps": 0.01}),
        ("orbital", {"threat.channels": 2}),
        ("orbital", {"dataset.classes": ["left_hand", "right_hand"]}),
        ("orbital", {"split.by": "subject"}),
        ("orbital", {"preprocessing.scale": "microvolts"}),
    ],
)
def test_they_describe_no_other_data_or_threat(name, overrides):
    assert not describes(name, overrides)


def test_ours_stand_beside_them(tmp_path):
    run = invent_run(tmp_path, one_model(comparisons=[{"of": "S25-TRADES", "against": "Full"}]))
    add_measurements(run, "eegnet", {("Full", "fp16"): 0.2})
    evidence = Evidence.of(run)
    assert published_tables(evidence) == []

    suite = evidence.suite | {"dataset": load_suite("orbital", ()).dataset.spec()}
    summary = evidence.summary.model_copy(update={"provenance": {"suite": suite}})
    accuracies, comparisons, costs = published_tables(replace(evidence, summary=summary))
    full = dict(zip(accuracies.header, accuracies.rows[0], strict=True))
    assert (full["Clean"], full["APGD-CE"], full["Union"]) == ("82.00 (57.39)", "– (22.67)", "44.00 (21.27)")
    (row,) = comparisons.rows
    assert row[:6] == ("eegnet", "S25-TRADES vs. Full", "+2.50", "+1.79", "0.0039", "0.5703")
    # The gains are 0.5 to 4.5 points: 2.5 ± 2.306 × 1.369 / 3, and the narrower bootstrap beside it.
    assert row[6:] == ("[+1.45, +3.55]", "[+1.67, +3.33]")
    assert [row[3:] for row in costs.rows] == [("0.1712", "14.203", "2.4314"), ("0.2000", "–", "–")]
