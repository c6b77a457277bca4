"""What a release stored must open, whole, in every later one. Never regenerate these files; add a folder."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from orbital_bench.cli.main import main
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.report.evidence import Evidence
from orbital_bench.report.figures.canvas import house_style
from orbital_bench.report.page import sections
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.results import Results
from orbital_bench.suite.schema import Suite
from orbital_bench.suite.variants import variants_of


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    """A tiny simulated run, and a leaderboard with one entry of it."""
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_run_gives_the_results_that_it_gave(stored):
    run = RunFolder(stored / "run")
    then, outcomes = (
        json.loads((run.path / "summary.json").read_bytes()),
        (run.path / "outcomes.csv").read_text(),
    )
    (results := Results.of(run)).write(run)
    now = results.summary.model_dump(mode="json")
    for part in ("variants", "comparisons"):
        now[part] = [
            {key: new[key] for key in new if key in old or key == "bootstrap_interval"}
            for old, new in zip(then[part], now[part], strict=True)
        ]
    # The run has one subject, to which release 0.1.0 gave an interval of no width.
    for comparison in then["comparisons"]:
        comparison |= {"interval": None, "bootstrap_interval": None}
    assert {key: now[key] for key in then} == then
    rows = (run.path / "outcomes.csv").read_text().splitlines()
    assert [row.rsplit(",", 5)[0] for row in rows] == outcomes.splitlines()
    # The simulator's first cue comes after four seconds.
    assert rows[0].endswith(",day,run,onset,safe_radius,breaking_radius") and rows[1].endswith(",2,1,4.0,,")


def test_its_decoders_give_the_answers_that_they_gave(stored):
    run = RunFolder(stored / "run")
    x = torch.from_numpy(run.fold("1", 1).test.x)
    for variant in run.manifest.variants:
        where = (variant.model, variant.name, "1", 1)
        answers = Decoder.from_artefact(run.read("decoder", *where)).net(x).argmax(1)
        assert answers.tolist() == Outcomes.from_artefact(run.read("confirm", *where)).predictions.tolist()


def test_its_report_and_its_leaderboard_build(stored):
    for command in (["report", stored / "run"], ["leaderboard", "build", "--dir", stored / "leaderboard"]):
        result = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    union = json.loads((stored / "run/summary.json").read_bytes())["variants"][0]["union"]
    for page in ("run/report.html", "leaderboard/LEADERBOARD.md"):
        assert f"{100 * union:.2f}" in (stored / page).read_text(encoding="utf-8")


def test_its_report_shows_the_curve_that_it_stored(stored):
    run = RunFolder(stored / "run")
    with house_style():
        parts = {section.title: section for section in sections(Evidence.of(run))}
    standing = 100 * run.read("diagnose", "eegnet", "Full", "1", 1).arrays["standing"].mean(1)
    (figure,) = (plot.figure for plot in parts["Robustness"].plots if plot.name == "radius-eegnet")
    assert figure.axes[0].lines[0].get_ydata()[1:] == pytest.approx(standing)
    assert list(parts["Robustness"].tables[0].rows[0][2:]) == [f"{one:.2f}" for one in standing]
    assert not any("again" in remark for part in parts.values() for remark in part.remarks)


def test_its_variants_get_the_parents_and_steps_that_its_suite_gives_today(stored):
    manifest = RunFolder(stored / "run").manifest
    today = variants_of(Suite.model_validate(manifest.suite), "eegnet")

    def outline(variant):
        # Format 1 left an objective's radius to the threat.
        steps = [
            {**step, "train": step["train"]["name"]} if "train" in step else step for step in variant.steps
        ]
        return variant.model_copy(update={"steps": tuple(steps)}).model_dump(mode="json")

    assert [outline(one) for one in manifest.variants] == [
        outline(today[one.name].variant) for one in manifest.variants
    ]
