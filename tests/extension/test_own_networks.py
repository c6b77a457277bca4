"""A suite names a network in a file that the user gives."""

import sys

import pytest
import torch
from pydantic import ValidationError

import orbital_bench as ob
from orbital_bench.artefact import Artefact
from orbital_bench.decoder.checkpoint import load_checkpoint
from orbital_bench.extension import registry
from orbital_bench.running import plan_of
from orbital_bench.study.stages.train import try_building

LAYOUT = ob.Layout(channels=("C3", "Cz", "C4"), samples=20, rate=100, classes=("a", "b"))
X = torch.randn(5, 3, 20, generator=torch.Generator().manual_seed(0))
NETS = """
from os import getcwd
import torch
from torch import nn
from parts import ACTIVATION

def plain(n_chans, n_times, n_outputs, width=4):
    return nn.Sequential(
        nn.Conv1d(n_chans, width, 1), ACTIVATION(), nn.Flatten(), nn.Linear(width * n_times, n_outputs)
    )

def image():
    return nn.Sequential(nn.Conv2d(1, 2, (3, 20)), nn.Flatten(), nn.Softmax(1))

def scripted():
    return torch.jit.script(image())

def time_first():
    return nn.Sequential(nn.Conv1d(20, 2, 3), nn.LogSoftmax(1))

def either_way():
    return nn.Sequential(nn.Conv2d(1, 2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten())

class Attending(nn.Linear):
    def __init__(self):
        super().__init__(20, 2)

    def forward(self, x):
        return super().forward((x.softmax(1) * x).sum(1)).squeeze().softmax(-1)

def normed(n_chans, n_times, n_outputs):
    return nn.Sequential(nn.LayerNorm(n_times), plain(n_chans, n_times, n_outputs))
"""
SUITE = """
dataset: {name: simulated, subjects: [1], channels: 3, classes: 2, rate: 100, runs: 1}
seeds: [1]
models: {mine: {architecture: {name: own, network: plain, file: nets.py}}}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "parts.py").write_text("from torch.nn import ELU as ACTIVATION\n")
    (tmp_path / "suite.yaml").write_text(SUITE)
    registry.installed.cache_clear()
    yield tmp_path
    registry.installed.cache_clear()


def given(folder, network, **options):
    """As in a new process."""
    registry.installed.cache_clear()
    for name, module in list(sys.modules.items()):
        if name.startswith("orbital_bench_folder") and str(folder) in str(vars(module).get("__file__")):
            del sys.modules[name]
    registry.load_file(folder / "nets.py")
    return ob.create(ob.Model, {"name": "own", "network": network, **options})


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("network", "arrange"),
    [
        ("image", lambda x: x[:, None]),
        ("scripted", lambda x: x[:, None]),
        ("time_first", lambda x: x.mT),
        ("Attending", lambda x: x),
    ],
)
def test_any_axes_and_a_final_softmax_give_logits_that_train(folder, network, arrange):
    model = given(folder, network)
    theirs = getattr(model.modules_used()[0], network)()
    torch.save(theirs.state_dict(), "weights.pt")
    net = load_checkpoint(model.build(LAYOUT), folder / "weights.pt", LAYOUT).train()
    outputs = theirs(arrange(X)).flatten(1)
    y, expected = torch.arange(5) % 2, outputs if network == "time_first" else outputs.log()
    torch.nn.functional.cross_entropy(net(X), y).backward()
    torch.nn.functional.nll_loss(expected, y).backward()
    for ours, its in zip(net.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, its.grad)
    assert net(X[:1]).shape == (1, 2)


def test_axes_in_doubt_must_be_stated(folder):
    with pytest.raises(ob.InputError, match=r"takes both \[trials, 1, channels, samples\] and"):
        given(folder, "either_way").build(LAYOUT)
    net = given(folder, "either_way", axes=["trials", 1, "samples", "channels"]).build(LAYOUT)
    torch.testing.assert_close(net(X), net.wrapped(X.mT[:, None]))


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("plan", {}, "did you mean 'plain'"),
        ("getcwd", {}, "in none of the files"),
        ("plain", {"options": {"depth": 2}}, "unexpected keyword argument 'depth'"),
        ("plain", {"options": {"n_chans": 4}}, "fails on trials of 3 channels × 20 samples"),
        ("plain", {"options": {"n_outputs": 4}}, "has 4 outputs, but the classes are a, b"),
        ("plain", {"axes": ["trials", "samples"]}, "write trials first"),
        ("plain", {"reductions": [0.5]}, "for pruning to fill in"),
    ],
)
def test_a_slip_is_explained(folder, network, options, message):
    with pytest.raises((ob.InputError, ValidationError), match=message):
        given(folder, network, **options).build(LAYOUT)


def test_a_suite_alone_runs_no_code(folder):
    (folder / "nets.py").write_text("open('ran', 'w').close()")
    with pytest.raises(ob.InputError, match=r"suite.yaml.*add `--plugin nets.py`"):
        plan_of("suite.yaml", None, ())
    assert not (folder / "ran").exists()


def test_the_file_and_what_it_imports_are_in_the_keys(folder):
    def keys():
        given(folder, "plain")
        tasks = plan_of("suite.yaml", None, ()).tasks
        return tasks["trials/1"].key, tasks["decoder/mine/Full/1/1"].key

    first = keys()
    (folder / "nets.py").write_text(NETS + "# A comment.\n")
    assert keys() == first
    (folder / "nets.py").write_text(NETS.replace("width=4", "width=5"))
    second = keys()
    (folder / "parts.py").write_text("from torch.nn import ReLU as ACTIVATION\n")
    trials, decoders = zip(first, second, keys(), strict=True)
    assert (len(set(trials)), len(set(decoders))) == (1, 3)


def test_a_stored_decoder_needs_its_file_as_it_was(folder):
    model = given(folder, "plain")
    decoder = ob.Decoder(model, LAYOUT, model.build(LAYOUT))
    stored = decoder.to_artefact()
    assert torch.equal(ob.Decoder.from_artefact(stored).net(X), decoder.net(X))

    registry.installed.cache_clear()
    with pytest.raises(ob.InputError, match=r"add `--plugin nets.py`"):
        ob.Decoder.from_artefact(stored)
    (folder / "parts.py").write_text("from torch.nn import ReLU as ACTIVATION\n")
    given(folder, "plain")
    with pytest.raises(ob.InputError, match="computes other logits"):
        ob.Decoder.from_artefact(stored)
    (folder / "nets.py").write_text(NETS.replace("width=4", "width=5"))
    given(folder, "plain")
    with pytest.raises(ob.InputError, match="has other layers"):
        ob.Decoder.from_artefact(stored)


@pytest.mark.parametrize("asked", ["widths=[50]", "qat={widths: [0]}"])
def test_the_layer_in_the_way_is_named_before_training(folder, asked):
    given(folder, "normed")
    plan = plan_of("suite.yaml", None, ["models.mine.architecture.network=normed", f"models.mine.{asked}"])
    assert plan.tasks["build"] in plan.checks
    split = Artefact(facts={"layout": LAYOUT.model_dump()})
    with pytest.raises(ob.InputError, match=r"models.mine: .*LayerNorm"):
        try_building({"split": split}, "cpu", **plan.tasks["build"].options)
