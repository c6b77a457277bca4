"""Every built-in keeps its contract, and each clause catches the fault that it is for."""

import copy
import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import orbital_bench as ob
from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.deploy.board.engine import Engine, Platform
from orbital_bench.extension import registry

BUILT_IN = {
    f"{kind} {name}": entry.plugin
    for (kind, name), entry in registry.installed().entries.items()
    if entry.origin.startswith("orbital-bench ")
}
MAY_BE_ABSENT = {
    "dataset files",
    "dataset moabb",
    "dataset physionet",
    "model own",
    "backend tensorrt",
    "backend cortex-m",
    "attack torchattacks",
    "attack autoattack",
}
SMALLER = {"dataset simulated": {"runs": 1, "trials": 8}, "attack square": {"queries": 200}}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_pass(name):
    report = ob.check_plugin(BUILT_IN[name], SMALLER.get(name))
    if report.status == "not checked" and name in MAY_BE_ABSENT:
        pytest.skip(report.reason)
    assert report.status == "passed", report.reason
    assert report.held


def test_datasets_of_files_pass_on_real_recordings(plugins, recordings):
    files = "{name: files, path: '*/files/eegmmidb/1.0.0/*/S{subject}R04.edf', classes: [T1, T2]}"
    said = plugins("check", "physionet", files, "--data", recordings / "mne", "--json").stdout
    assert [one["status"] for one in json.loads(said)["plugins"]] == ["passed", "passed"]


def test_what_is_absent_never_passes(plugins, tmp_path):
    said = plugins("check", "moabb", "files", "--data", tmp_path, "--json", exits=1).stdout
    assert [one["status"] for one in json.loads(said)["plugins"]] == ["not checked", "not checked"]
    assert not list(tmp_path.iterdir())


def assert_fails(kind, cause, **members):
    report = ob.check_plugin(type("Faulty", (kind,), {"name": "faulty", "__module__": __name__, **members}))
    assert report.status == "failed"
    assert cause in report.reason


def step(target, points, size=1):
    return target.ball.ascend_(points, target.gradient(points).gradient, size * target.ball.eps)


def leaves_the_ball(self, target):
    target.propose(target.x + 1.01 * target.ball.eps)


def assumes_linf(self, target):
    target.propose(target.x + target.ball.eps * target.gradient(target.x).gradient.sign())


def moves_the_ball(self, target):
    target.propose(step(target, target.x))


def changes_weights(self, target):
    next(target._problem.model.parameters()).mul_(2)
    target.propose(target.x)


def leaves_training_mode_on(self, target):
    target._problem.model.train()
    target.propose(target.x)


def starting_from(noise):
    return lambda self, target: target.propose(
        step(target, target.ball.project(target.x + 0.01 * torch.as_tensor(noise(target.x.shape)).float()))
    )


def shares_a_generator(self, target):
    target.propose(step(target, target.ball.random([target.generators[0]] * len(target)), 0.5))


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (leaves_the_ball, "outside"),
        (assumes_linf, "outside"),
        (lambda self, target: target.propose(target.x * torch.nan), "not finite"),
        (moves_the_ball, "writes to `target.x`"),
        (changes_weights, "changes the model"),
        (leaves_training_mode_on, "changes the model"),
        (starting_from(torch.randn), "ignores its seed"),
        (starting_from(lambda shape: np.random.randn(*shape)), "ignores its seed"),
        (starting_from(lambda shape: random.random()), "ignores its seed"),
        (starting_from(lambda shape: np.random.default_rng().normal(size=shape)), "ignores its seed"),
        (starting_from(lambda shape: np.random.default_rng(0).normal(size=shape)), "ignores its seed"),
        (starting_from(lambda shape: torch.randn(shape, generator=torch.Generator())), "ignores its seed"),
        (shares_a_generator, "depends on the others in its batch"),
        (lambda self, target: target.propose(step(target, target.x.clone(), -1)), "less harm"),
        (lambda self, target: None, "proposed nothing"),
        (lambda self, target: 1 / 0, f"of {__file__}: ZeroDivisionError"),
    ],
)
def test_faulty_attacks_fail(run, cause):
    assert_fails(ob.Attack, cause, run=run)


def test_an_attack_without_randomness_passes():
    class Fgsm(ob.Attack):
        name = "fgsm"

        def run(self, target):
            target.propose(step(target, target.x.clone()))

    state = torch.get_rng_state()
    assert ob.check_plugin(Fgsm).status == "passed"
    assert torch.equal(torch.get_rng_state(), state)


def masks(self, decoder, reduction, calibration):
    net = copy.deepcopy(decoder.net)
    net.conv_temporal.weight.data[::2] = 0
    return replace(decoder, net=net)


def magnitude(decoder, reduction, calibration):
    return registry.create(ob.Compressor, "magnitude").compress(decoder, reduction, calibration)


def in_place(self, decoder, *rest):
    decoder.net.conv_temporal.weight.data[0] = 0
    return magnitude(decoder, *rest)


@pytest.mark.parametrize(
    ("compress", "cause"),
    [
        (masks, "does not shrink"),
        (in_place, "changes the decoder"),
        (
            lambda self, decoder, *rest: replace(decoder, net=magnitude(decoder, *rest).net),
            "cannot be rebuilt",
        ),
    ],
)
def test_faulty_compressors_fail(compress, cause):
    assert_fails(ob.Compressor, cause, compress=compress)


def linear(self, layout, *tail):
    return nn.Sequential(nn.Conv1d(22, 4, 1125), nn.Flatten(), *tail)


class Rounded(nn.Module):
    def forward(self, x):
        return x.round()


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0).detach()


def clean_margins(net):
    return lambda x, y, norm, eps: net(x).topk(2).values.diff().abs()[:, 0]


class Doubled(Accelerator):
    def frozen(self):
        return lambda x: 2 * self.net(x)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"build": lambda self, layout: linear(self, layout, nn.Linear(4, 3))}, "(trials, classes)"),
        ({"build": lambda self, layout: linear(self, layout, nn.Softmax(1))}, "softmax"),
        ({"build": lambda self, layout: linear(self, layout, Rounded())}, "gradient is zero"),
        ({"build": lambda self, layout: linear(self, layout, Centred())}, "mixes the trials"),
        ({"accelerator": classmethod(lambda cls, net: Doubled(net))}, "accelerator's logits"),
        ({"accelerator": classmethod(lambda cls, net: Accelerator(net))}, "another model's network"),
        ({"verifier": classmethod(lambda cls, net: clean_margins(net))}, "unsound"),
        ({"deployable": classmethod(lambda cls, net, folded: nn.Sequential(net, nn.Tanh()))}, "deployable"),
        (
            {
                "widths": lambda self: (4,),
                "narrowed": lambda self, _: self,
                "prune": lambda self, net, *_: net,
            },
            "removes no parameter",
        ),
    ],
)
def test_faulty_models_fail(members, cause):
    assert_fails(ob.Model, cause, **{"build": linear, **members})


def naive_entropy(self, batch):
    chances = batch.logits(batch.x).softmax(1)
    return -chances[range(len(chances)), batch.y].log().mean()


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda self, batch: cross_entropy(batch.frozen(batch.x), batch.y), "made from `batch.logits`"),
        (lambda self, batch: cross_entropy(batch.logits(batch.x), batch.y, reduction="sum"), "take the mean"),
        (lambda self, batch: cross_entropy(batch.logits(batch.x.mul_(2)), batch.y), "changes the trials"),
        (lambda self, batch: -cross_entropy(batch.logits(batch.x), batch.y), "check its sign"),
        (naive_entropy, "logit of 200"),
    ],
)
def test_faulty_objectives_fail(loss, cause):
    assert_fails(ob.Objective, cause, loss=loss)


def reading(seed):
    def read(self, subject, root):
        signal = np.random.default_rng(seed(subject)).normal(size=(2, 1, 64))
        yield ob.Recording(source="noise", signal=signal, channels=("Cz",), rate=64, labels=["a", "b"])

    return read


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"read": reading(lambda subject: None)}, "two reads differ"),
        ({"read": reading(lambda subject: 0)}, "same trials"),
        ({"simulated": False}, "cache key"),
        ({"class_names": lambda self: ("a", "c")}, "not among the classes"),
    ],
)
def test_faulty_datasets_fail(members, cause):
    sound = {"simulated": True, "read": reading(int), "class_names": lambda self: ("a", "b")}
    assert_fails(ob.Dataset, cause, subject_names=lambda self, root=None: (1, 2), **{**sound, **members})


def test_a_backend_that_ignores_its_input_fails():
    def load(self, graph):
        return Engine(lambda trial: graph.module(torch.zeros(trial.shape)).detach().numpy())

    assert_fails(
        ob.Backend, "fp32 logits are off", platform=lambda self: Platform("a", "b", ("fp32",)), load=load
    )


def test_the_command_fails_for_a_faulty_file_and_checks_the_rest(plugins, tmp_path):
    (tmp_path / "wild.py").write_text(
        "import orbital_bench as ob\n"
        "class Wild(ob.Attack):\n"
        "    name = 'wild'\n"
        "    def run(self, target): target.propose(target.x + 1)\n"
        "@ob.hookimpl\n"
        "def register_attacks(register): register(Wild)\n"
    )
    said = plugins("check", "wild", "noise", "--plugin", tmp_path / "wild.py", exits=1).output
    assert "failed      attack wild: it proposed" in said and "passed      attack noise" in said
    assert "did you mean 'pgd'" in plugins("check", "pdg", exits=2).output
