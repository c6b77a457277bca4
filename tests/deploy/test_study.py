"""The profiling stage and the three commands, on a machine without TensorRT."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from unittest import mock

import onnx
import pytest
import torch
from click.testing import CliRunner

from orbital_bench.analysis.hardware import hardware_tables
from orbital_bench.analysis.summary import Summary
from orbital_bench.cli.main import main
from orbital_bench.plugins.backends.tensorrt import runtime
from orbital_bench.running import plan_of
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring.hardware import measurements
from tests.deploy.cases import run as run_onnx
from tests.deploy.conftest import STAND_INS

SUITE = Path(__file__).with_name("study.yaml")
FOLDED = ("--set", "graphs=[folded]")
pytestmark = pytest.mark.skipif(importlib.util.find_spec("tensorrt"), reason="TensorRT is installed")


def command(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def summary(run):
    return json.loads((run / "summary.json").read_bytes())


def on_board(tools, bundle, *arguments, code=0, **environment):
    done = subprocess.run(
        [tools / "board/bin/python", bundle / "run.py", *arguments],
        env={"PATH": os.environ["PATH"], **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stderr
    return done.stderr


@pytest.fixture(scope="module", autouse=True)
def reports():
    """Drawing takes seconds, and has tests of its own."""
    with (
        mock.patch("orbital_bench.report.build.write_report") as write_report,
    ):
        yield write_report


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The finished run, with a bundle for each of two backends beside it, and what the run printed."""
    folder = tmp_path_factory.mktemp("study")
    printed = command("run", SUITE, "--out", folder / "a run", "--jobs", 1).output
    command("profile", folder / "a run", "--bundle", folder / "jetson", *FOLDED)
    command("profile", folder / "a run", "--bundle", folder / "pi", "--backend", "onnxruntime", *FOLDED)
    return folder, printed


@pytest.fixture(scope="module")
def result(study, tools):
    """What ONNX Runtime measured under Python 3.10."""
    bundle = shutil.copytree(study[0] / "pi", study[0] / "on the board")
    on_board(tools, bundle)
    return json.loads((bundle / "result.json").read_bytes())


@pytest.fixture
def run(study, tmp_path):
    return shutil.copytree(study[0] / "a run", tmp_path / "run")


def test_the_run_profiles_with_onnx_runtime_and_ends_with_how_to_get_the_jetson_rows(study, run):
    rows = summary(run)["hardware"]
    assert [(row["name"], row["folded"], row["precision"]) for row in rows] == [
        *((name, folded, "fp32") for name in ("Full", "S50-clean") for folded in (True, False)),
        ("S50-clean-QAT", True, "int8"),
    ]
    clean = {variant["name"]: variant["clean"] for variant in summary(run)["variants"]}
    for row in rows:
        assert row["runtime"].startswith("ONNX Runtime") and row["latency_ms"]["sd"] is not None
        assert (row["agreement"], row["clean"]) == (1, clean[row["name"]])
        assert row["replay"] == row["source_replay"] < row["clean"]
        assert (row["executed_macs"] == row["nominal_macs"]) != row["folded"]
    assert "measured latency" in summary(run)["points"][-1]["rule"]
    assert "onnxruntime in the place of tensorrt" in study[1]
    table = hardware_tables(Summary.model_validate(summary(run)))[0]
    assert table.notes[0].startswith("A fallback: the suite asks for tensorrt")
    assert "a run' --bundle jetson" in study[1] and "--import" in study[1].splitlines()[-1]


def test_only_a_backend_that_asks_gets_graphs_without_groups(study):
    def most_groups(bundle):
        nodes = (
            node for path in study[0].glob(f"{bundle}/models/*.onnx") for node in onnx.load(path).graph.node
        )
        return max(option.i for node in nodes for option in node.attribute if option.name == "group")

    assert most_groups("jetson") == 1 < most_groups("pi")


def test_profiling_runs_alone_and_another_device_or_power_mode_is_another_task(monkeypatch, request):
    def keys():
        tasks = plan_of(SUITE, None, ()).tasks
        assert all(task.exclusive == name.startswith("profile/") for name, task in tasks.items())
        return {task.key: task.exclusive for task in tasks.values()}

    seen = [keys()]
    monkeypatch.setattr("orbital_bench.processor", lambda: "another processor")
    seen.append(keys())
    configure = request.getfixturevalue("jetson")
    seen.append(keys())
    configure(mode="15W")
    seen.append(keys())
    for before, after in pairwise(seen):
        assert all((key in before) != exclusive for key, exclusive in after.items())


def test_a_boards_result_is_merged_and_outlives_a_rerun(run, result, tools, tmp_path, reports):
    probe = "import sys, importlib.util as u; print(sys.version_info[:2], u.find_spec('torch'))"
    assert subprocess.check_output([tools / "board/bin/python", "-Ic", probe], text=True) == "(3, 10) None\n"
    # As an editor on Windows saves it.
    (tmp_path / "result.json").write_text(json.dumps(result, indent=1), encoding="utf-8-sig", newline="\r\n")
    for _ in range(2):
        command("profile", run, "--import", tmp_path / "result.json")
    assert reports.call_args.args[0].draft_of == RunFolder(run)
    command("run", SUITE, "--out", run)
    rows = summary(run)["hardware"]
    board = {row["name"]: row for row in rows if row["imported"]}
    assert len(board) == sum(row["imported"] for row in rows) == 3
    assert all(row["agreement"] == 1 and row["replay"] == row["source_replay"] for row in board.values())
    assert board["Full"]["runtime"] in summary(run)["points"][-1]["rule"]


def first(result):
    return next(iter(result["readings"].values()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda result: result.update(bundle="0" * 64), "did not write"),
        (lambda result: result.update(bundle="../../run"), "bundle"),
        (lambda result: result.update(orbital_bench_result=2), "that this release reads"),
        (lambda result: result.update(check=True), "--check"),
        (lambda result: result["readings"].update(other=first(result)), "had no model 'other'"),
        (lambda result: first(result)["predictions"].pop(), "a prediction for each"),
        (lambda result: first(result)["runs"].pop(), "2 runs of 0.02 s"),
        (lambda result: first(result)["runs"][0].update(seconds=0.01), "2 runs of 0.02 s"),
        (lambda result: first(result).update(p50_seconds=float("nan")), "p50_seconds"),
    ],
)
def test_a_result_that_does_not_fit_its_bundle_changes_nothing(run, result, tmp_path, spoil, message):
    before, spoilt = summary(run), json.loads(json.dumps(result))
    spoil(spoilt)
    (tmp_path / "result.json").write_text(json.dumps(spoilt))
    assert message in command("profile", run, "--import", tmp_path / "result.json", code=2).stderr
    assert summary(run) == before and not (run / "hardware/added.json").exists()


def test_rows_of_other_decoders_are_neither_merged_nor_shown(run, result, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(result))
    command("profile", run, "--import", tmp_path / "result.json")
    manifest = json.loads((run / "run.json").read_bytes())
    manifest["tasks"]["decoder/eegnet/Full/1/1"] = manifest["tasks"]["decoder/eegnet/Full-clean/1/1"]
    (run / "run.json").write_text(json.dumps(manifest))
    assert [one.name for one in measurements(RunFolder(run)) if one.imported] == [
        "S50-clean",
        "S50-clean-QAT",
    ]
    assert (
        "have changed since" in command("profile", run, "--import", tmp_path / "result.json", code=2).stderr
    )


def test_a_failed_build_is_reported_and_the_other_rows_are_kept(run, result, tmp_path):
    *kept, (failed, _) = result["readings"].items()
    partial = {**result, "readings": dict(kept), "failures": {failed: "could not build"}}
    (tmp_path / "result.json").write_text(json.dumps(partial))
    assert (
        f"{failed}: could not build"
        in command("profile", run, "--import", tmp_path / "result.json", code=1).stderr
    )
    assert sum(row["imported"] for row in summary(run)["hardware"]) == 2


@pytest.mark.parametrize("major", ["10", "11"])
def test_the_bundle_runs_tensorrts_own_code_but_a_stand_ins_figures_are_refused(
    study, run, tools, tmp_path, major
):
    bundle = shutil.copytree(study[0] / "jetson", tmp_path / "jetson")
    shipped = bundle / "orbital_bench/plugins/backends/tensorrt/runtime.py"
    assert shipped.read_bytes() == Path(runtime.__file__).read_bytes()
    assert "TensorRT is not installed" in on_board(tools, bundle, code=2)

    stand_in = {"PYTHONPATH": str(STAND_INS), "STAND_IN_TENSORRT": major, "PYTHONDONTWRITEBYTECODE": "1"}
    assert f"TensorRT {major}." in on_board(tools, bundle, **stand_in)
    written = (bundle / "result.json").read_bytes()
    assert [name.split()[-1] for name in json.loads(written)["readings"]] == ["fp16", "fp16", "int8"]
    assert "is a stand-in" in command("profile", run, "--import", bundle / "result.json", code=2).stderr
    assert not any(row["imported"] for row in summary(run)["hardware"])

    assert "already holds 3" in on_board(tools, bundle, **stand_in)
    assert (bundle / "result.json").read_bytes() == written
    (bundle / "models/1-fp16.onnx").write_bytes(b"cut short")
    assert "1-fp16.onnx is missing or changed" in on_board(tools, bundle, code=2, **stand_in)


def test_profile_adds_rows_of_this_machine(run):
    rows = json.loads(command("profile", run, "--backend", "torch", *FOLDED, "--json").stdout)["hardware"]
    assert [row["name"] for row in rows if row["backend"]["name"] == "torch"] == ["Full", "S50-clean"]
    assert summary(run)["provenance"]["suite"]["profiling"]["graphs"] == ["folded", "unfolded"]


def test_export_writes_the_named_decoder_with_its_labels(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path(json.loads(command("export", run, "S50-clean-QAT", "--json").stdout)["path"])
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert (facts["precision"], facts["simulated"], facts["preprocessing"]["duration"]) == ("int8", True, 2)
    test = RunFolder(run).fold("1", 1).test
    right = run_onnx(path.read_bytes(), torch.from_numpy(test.x)).argmax(1) == test.y
    assert right.mean() == summary(run)["variants"][-1]["clean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "S50-claen"], "S50-clean"),
        (["export", "Full", "--subject", "2"], "--subject, from 1"),
        (["export", "Full", "--seed", "2"], "has the seeds 1"),
        (["export", "Full", "--out", "run.json"], "ends in .onnx"),
        (["export", "S50-clean-QAT", "--unfolded"], "quantised folded"),
        (["profile", "--backend", "tensorrt"], "--backend: TensorRT is not installed"),
        (["profile", "--backend", "onnx"], "onnxruntime"),
        (["profile", "--backend", "onnxruntime", "--precision", "fp16"], "does not compute in fp16"),
        (["profile", "--set", "runs=0"], "runs"),
        (["profile", "--set", "seconds=1e6"], "the limit is 3600"),
        (["profile", "--bundle", "."], "in the way"),
        (["profile", "--bundle", "new", "--backend", "torch"], "does not run from a bundle"),
        (["profile", "--import", "absent.json"], "cannot be read"),
        (["profile", "--import", "run.json"], "is not a bundle's result"),
        (["profile", "--import", "run.json", "--bundle", "new"], "no other option"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(run, monkeypatch, arguments, message):
    monkeypatch.chdir(run)
    before = set(run.rglob("*"))
    assert message in command(arguments[0], run, *arguments[1:], code=2).stderr
    assert {path for path in run.rglob("*") if path.suffix != ".lock"} <= before


def test_doctor_lists_devices_runtimes_and_sensors(jetson):
    found = {(one["kind"], one["name"]): one for one in json.loads(command("doctor", "--json").stdout)}
    assert "Orin Nano" in found["device", "cpu"]["detail"] and "VDD_IN" in found["sensor", "cpu"]["detail"]
    assert found["jetson", "power mode"]["detail"] == "MAXN_SUPER"
    assert found["backend", "onnxruntime (cpu)"]["usable"] and not found["backend", "tensorrt"]["usable"]


def test_planning_the_profiles_imports_no_torch():
    script = (
        "import sys; from orbital_bench.running import plan_of; "
        "[task.key for task in plan_of(sys.argv[1], None, ()).tasks.values()]; "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, SUITE], check=True)
