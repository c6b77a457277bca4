"""Hand-written networks, whose peer is the built-in one. Each should take at most 1.5 times as long."""

import pytest
import torch
from torch.nn import functional as F

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from tests.models.spellings import SPELLINGS, rewritten, settled

GOAL = 0.67


def quickest(work):
    return min(timed(work)[0] for _ in range(4))


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
def test_confirmation(race, pytestconfig, model):
    built_in, (x, y) = workload.decoder(model).net, workload.trials("test", pytestconfig.getoption("trials"))
    net, theirs = rewritten(built_in), ob.evaluate(built_in, x, y, workload.EPS)
    race(
        f"{model} confirmation, hand-written against built-in",
        lambda: ob.evaluate(net, x, y, workload.EPS),
        quickest(lambda: ob.evaluate(built_in, x, y, workload.EPS)),
        GOAL,
        note=lambda ours: f"{ours.certified.sum()} certified, the built-in's {theirs.certified.sum()}",
    )


def adversarial_steps(net, x, y):
    """Tracing, and then what each batch of adversarial training asks of the network."""
    accelerator = ob.fast_path(net, x)
    for _ in range(30):
        frozen, leaf = accelerator.frozen(), x.clone().requires_grad_()
        for _ in range(5):
            torch.autograd.grad(frozen(leaf)[:, 0].sum(), leaf)
        F.cross_entropy(accelerator.training_logits(x), y).backward()


@pytest.mark.parametrize("name", SPELLINGS)
def test_adversarial_training(race, name):
    x, y = torch.randn(32, 22, 1125), torch.arange(32) % 4
    layout = ob.Layout(channels=tuple(map(str, range(22))), samples=1125, rate=250, classes=tuple("abcd"))
    built_in, net = (
        ob.create(ob.Model, name.split("_")[1]).build(layout),
        settled(SPELLINGS[name], 22, 1125, 4),
    )
    peer = quickest(lambda: adversarial_steps(built_in, x, y))
    race(f"30 adversarial steps, {name} against built-in", lambda: adversarial_steps(net, x, y), peer, GOAL)
