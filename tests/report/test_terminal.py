"""What a run and a dry run print fits a screen."""

import math
import shlex
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from orbital_bench.analysis.verdict import answer
from orbital_bench.cli.run import command
from tests.report.runs import add_counts, invent_run, one_model
from tests.report.test_recommending import FEW, favouring, summary_of


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    run = invent_run(tmp_path_factory.mktemp("run"), one_model() | FEW, favouring("S25-BN"))
    add_counts(run, "eegnet", {"S25-BN": (1_500_000, 10_240)}, hop=64)
    return summary_of(run)


def printed(summary, *options):
    with mock.patch("orbital_bench.running.run", return_value=summary):
        return CliRunner().invoke(command, ["demo", *options], catch_exceptions=False).output


def height(text):
    return sum(max(1, math.ceil(len(line) / 80)) for line in text.splitlines())


def test_a_run_ends_on_its_answer_and_the_tables_are_a_flag_away(summary):
    text = printed(summary)
    assert text.startswith(f"Ship eegnet S25-BN.\nWhy: {summary.recommendation.why}\n")
    assert height(text) <= 40
    for part in (
        "(about 0.05 µV)",
        "A constant answer",
        "--format c --hop 64",
        "report.html",
        "(simulated data)",
    ):
        assert part in text
    assert "Table I" not in text
    assert "Table I" in printed(summary, "--tables")


def test_no_length_of_flags_pushes_the_verdict_off_the_screen(summary):
    flags = tuple(f"zero-gradients: on {count} trials" for count in range(200))
    variants = tuple(one.model_copy(update={"flags": flags, "sound": False}) for one in summary.variants)
    text = printed(summary.model_copy(update={"variants": variants}))
    assert height(text) <= 40
    assert text.startswith("Do not ship") and "more in the report" in text and "Export:" not in text


def test_the_export_is_c_only_for_a_decoder_that_was_counted(summary):
    words = ["orbital-bench", "export", "my run", "S25-BN", "--subject", "1", "--plugin", "my nets.py"]
    as_c = ["--format", "c", "--hop", "64"]
    for rows, more in (summary.emulated, as_c), ((), []):
        said = answer(summary.model_copy(update={"emulated": rows}), "my run", [Path("my nets.py")])
        assert shlex.split(said.export) == words + more
        assert ("takes preprocessed trials" in dict(said.lines).get("ONNX", "")) == (not rows)


def test_a_dry_run_of_many_subjects_fits_a_screen(tmp_path):
    small = [
        "dataset.runs=1",
        "dataset.trials=48",
        "dataset.channels=3",
        f"dataset.subjects={list(range(1, 13))}",
        "profiling=null",
    ]
    options = ["demo", "--dry-run", "--device", "none", "--out", str(tmp_path / "run")]
    text = CliRunner().invoke(command, [*options, *(f"--set={one}" for one in small)]).output
    assert height(text) <= 30
    assert "for 12 subjects" in text and "0 cached" in text
