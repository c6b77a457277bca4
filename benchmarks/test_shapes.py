"""Shapes that nothing was tuned for, on untrained networks. From 22 channels up, the goal is half."""

from functools import cache

import pytest
import torch

import orbital_bench as ob
from benchmarks import workload
from benchmarks.test_confirmation import peer, require_as_strong
from benchmarks.test_training import GOALS, race_an_epoch
from orbital_bench.data.layout import Layout
from orbital_bench.extension import registry

# Channels, samples, classes, and the trials that we confirm.
SHAPES = [(3, 750, 2, 20), (22, 250, 3, 5000), (64, 640, 4, 100), (128, 500, 8, 20), (22, 4000, 2, 20)]


def untrained(model, channels, samples, classes):
    torch.manual_seed(0)
    names = [tuple(map(str, range(count))) for count in (channels, classes)]
    net = registry.create(ob.Model, model).build(
        Layout(channels=names[0], samples=samples, rate=250, classes=names[1])
    )
    return net.eval()


@cache
def peer_on_a_pair(model, channels, samples, classes):
    """One trial that survives and one that breaks: at these sizes the peer takes minutes for each."""
    net, x = untrained(model, channels, samples, classes), torch.randn(2, channels, samples)
    y, eps = workload.half_breakable(net, x)
    return net, x, y, eps, *peer(net, x, y, eps)


@pytest.mark.parametrize(
    ("model", "certify", "goal"), [("eegnet", True, 75), ("eegnet", False, 37.5), ("shallow", True, 10)]
)
@pytest.mark.parametrize(("channels", "samples", "classes", "trials"), SHAPES)
def test_confirmation(race, model, certify, goal, channels, samples, classes, trials):
    net, x, y, eps, seconds, union = peer_on_a_pair(model, channels, samples, classes)
    require_as_strong(ob.evaluate(net, x, y, eps=eps, certify=certify).status, union)
    x, y = x.repeat(trials // 2, 1, 1), y.repeat(trials // 2)
    race(
        f"{model} confirmation{'' if certify else ', uncertified'}, "
        f"{channels} × {samples} × {classes}, {trials} trials",
        lambda: ob.evaluate(net, x, y, eps=eps, certify=certify),
        seconds * (trials // 2),
        goal if channels >= 22 else None,
        rounds=1,
        warm_up=0,
        note=lambda ours: (
            f"union {ours.union.sum()}" + (f", {ours.certified.sum()} certified" if certify else "")
        ),
    )


@pytest.mark.parametrize(("model", "objective"), GOALS)
@pytest.mark.parametrize(("channels", "samples", "classes"), [shape[:3] for shape in SHAPES])
def test_epoch(race, model, objective, channels, samples, classes):
    net = untrained(model, channels, samples, classes)
    x, y = torch.randn(32, channels, samples), torch.arange(32) % classes
    goal = GOALS[model, objective] / 2 if channels >= 22 else None
    race_an_epoch(
        race, f"{model} {objective} epoch, {channels} × {samples} × {classes}", net, objective, x, y, goal
    )
