"""One epoch, as the loop runs it for the suite's plugins."""

import copy

import pytest

from benchmarks import workload
from benchmarks.conftest import timed
from benchmarks.peer_training import peer_epoch
from orbital_bench.extension import registry
from orbital_bench.training.loop import Trainer
from orbital_bench.training.objective import Objective
from orbital_bench.training.recipe import Recipe

GOALS = {
    ("eegnet", "clean"): 15,
    ("eegnet", "trades"): 25,
    ("shallow", "clean"): 5,
    ("shallow", "trades"): 7,
}


def race_an_epoch(race, name, net, objective, x, y, goal):
    ours = Trainer(
        copy.deepcopy(net), registry.create(Objective, objective), Recipe(rate=1e-4), (x, y), seed=0
    )
    peer_seconds, _ = timed(peer_epoch(net, objective, x, y, Recipe().batch))
    race(name, ours.epoch, peer_seconds, goal, rounds=5)


@pytest.mark.parametrize(("model", "objective"), GOALS)
def test_epoch(race, model, objective):
    net, (x, y) = workload.decoder(model).net, workload.trials("train")
    race_an_epoch(race, f"{model} {objective} epoch", net, objective, x, y, GOALS[model, objective])
