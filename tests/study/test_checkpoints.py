import json
import pickle

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import save_file

import orbital_bench as ob
from orbital_bench.cli.main import main
from orbital_bench.data.layout import Layout
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.study.folder import RunFolder
from tests.study.conftest import run_toys

LAYOUT = Layout(channels=("a", "b", "c"), samples=64, rate=64, classes=("left", "right"))
FACTORY = """
from torch import nn
def build(n_chans, n_times, n_outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(n_chans * n_times, n_outputs))
"""
QUICK = ("--set", "attacks=[margin]")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets.py").write_text(FACTORY)

    def evaluate(*arguments, code=0):
        result = CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return evaluate


def linear(channels=3, samples=64):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * samples, 2)).requires_grad_(
        False
    )


def save_trials(net):
    x = torch.randn(40, 3, 64, generator=torch.Generator().manual_seed(1))
    y = net(x).argmax(1)
    np.savez("trials.npz", X=x, y=y)
    return x, y


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("net.pt", torch.save),
        ("net.safetensors", save_file),
        ("net.ckpt", lambda weights, path: torch.save({"epoch": 3, "state_dict": weights}, path)),
        ("net.pth", lambda weights, path: torch.save({f"module.{k}": v for k, v in weights.items()}, path)),
    ],
)
def test_a_factorys_checkpoint_gives_the_closed_form(cli, name, save):
    net = linear()
    x, _ = save_trials(net)
    save(net.state_dict(), name)
    radii = net(x).diff().abs()[:, 0] / net[1].weight.diff(dim=0).abs().sum()
    result = cli(name, "trials.npz", "--model", "nets.py:build", "--eps", 0.05, *QUICK, "--json")
    assert [status == "certified" for status in result["status"]] == (radii > 0.05).tolist()
    assert 0 < result["union"] < result["clean"] == 1


def test_a_braindecode_name_prints_the_bracket(cli):
    net = EEGNet(F1=2).build(LAYOUT).eval()
    x, y = save_trials(net)
    torch.save(net.state_dict(), "net.pt")
    expected = ob.evaluate(net, x, y, attacks=["margin"])
    lower, upper = (f"{100 * share.mean():.2f}" for share in (expected.certified, expected.union))
    shown = cli("net.pt", "trials.npz", "--model", "EEGNet", "--option", "F1=2", *QUICK)
    assert f"Certified {lower} ≤ true robust accuracy ≤ union {upper}" in shown
    assert "AvgPool2d (1, 4), AvgPool2d (1, 8)" in " ".join(shown.split())
    assert "does not fit EEGNet" in cli("net.pt", "trials.npz", "--model", "EEGNet", code=2)
    assert "--model" in cli("net.pt", "trials.npz", code=2)


@pytest.mark.parametrize(
    ("file", "classes", "shape", "trials"),
    [
        ("gdf/graz-left-right.gdf", "{left: 769, right: 770}", (4, 1152), 40),
        ("mne/MNE-eegbci-data/files/eegmmidb/1.0.0/S001/S001R04.edf", "{left: T1, right: T2}", (64, 720), 15),
    ],
)
def test_real_recordings_are_evaluated(cli, recordings, file, classes, shape, trials):
    torch.save(linear(*shape).state_dict(), "net.pt")
    result = cli(
        "net.pt", recordings / file, "--model", "nets.py:build", "--classes", classes, *QUICK, "--json"
    )
    assert len(result["status"]) == trials
    assert "Outputs, in order: left, right" in result["notes"][0]


class Payload:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize("content", [pickle.dumps(Payload(), 2), b"", b"PK\x03\x04 cut short", b"text"])
def test_a_checkpoint_runs_no_code(cli, tmp_path, content):
    (tmp_path / "net.pt").write_bytes(content)
    assert "plain weights" in cli("net.pt", "trials.npz", "--model", "nets.py:build", code=2)
    assert not (tmp_path / "unpickled").exists()


def test_a_suite_starts_from_checkpoints(reference, tmp_path):
    trained, extra = RunFolder(reference), ["--set", "seeds=[1]", "--jobs", "1"]
    extra += ["--set", f"models.perceptron.checkpoint={tmp_path}/s{{subject}}.safetensors"]
    assert "subject 1 has no file" in run_toys(tmp_path / "run", *extra, code=2).stderr
    for subject in "12":
        weights = trained.read("decoder", "perceptron", "Full", subject, 1).arrays
        save_file(
            {name: torch.tensor(value) for name, value in weights.items()},
            tmp_path / f"s{subject}.safetensors",
        )
    run_toys(tmp_path / "run", *extra)
    name = "decoder/perceptron/S25-TRADES/2/1"
    np.testing.assert_equal(RunFolder(tmp_path / "run").read(name).arrays, trained.read(name).arrays)


def test_ready_inputs_are_evaluated_row_for_row_though_some_repeat(cli):
    torch.save((net := linear()).state_dict(), "net.pt")
    x, y = save_trials(net)
    arguments = "net.pt", "trials.npz", "--model", "nets.py:build", "--eps", 0.05, *QUICK, "--json"
    once = cli(*arguments)["status"]
    np.savez("trials.npz", x=x.repeat(2, 1, 1), y=y.repeat(2))
    assert cli(*arguments)["status"] == once * 2
