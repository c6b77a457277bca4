"""The four attacks at the protocol's budgets. Our time includes the judge, the probe and any certificates."""

import json
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from benchmarks.peer import peer_confirm
from benchmarks.workload import EPS
from orbital_bench.extension import registry

COMMAND = Path(sys.executable).with_name("orbital-bench")
REAL_TRIALS, DEEP_TRIALS = 30, 12
PROVED_GOAL = 0.9


def subset_size(config, model):
    """The peer is slower on ShallowConvNet, which therefore gets half of `--trials`."""
    return config.getoption("trials") // (2 if model == "shallow" else 1)


def peer(net, x, y, eps):
    seconds, survived = timed(lambda: peer_confirm(net, x, y, eps))
    return seconds, np.logical_and.reduce(list(survived.values()))


@cache
def peer_on_workload(model, count):
    return peer(workload.decoder(model).net, *workload.trials("test", count), EPS)


def require_as_strong(status, peer_union):
    """Speed counts only if we break as many trials as the peer, and certify none that it breaks."""
    status = np.asarray(status)
    assert np.isin(status, ("certified", "undecided")).sum() <= peer_union.sum(), (
        "the peer breaks more trials"
    )
    assert peer_union[status == "certified"].all(), "the peer broke a certified trial"


def agreement(peer_union):
    def note(ours):
        proved = "" if ours.certified is None else f", {ours.certified.sum()} certified"
        return f"{ours.clean.sum()} correct; union {ours.union.sum()}, the peer's {peer_union.sum()}{proved}"

    return note


def race_the_peer(race, name, net, x, y, goal):
    seconds, union = peer(net, x, y, EPS)
    ours = race(name, lambda: ob.evaluate(net, x, y, eps=EPS), seconds, goal, note=agreement(union))
    require_as_strong(ours.status, union)


@pytest.mark.parametrize(
    ("model", "certify", "goal"),
    [
        pytest.param("eegnet", True, 400, marks=pytest.mark.headline),
        ("eegnet", False, 75),
        pytest.param("shallow", True, 120, marks=pytest.mark.headline),
        ("shallow", False, None),
    ],
)
def test_python(race, pytestconfig, model, certify, goal):
    count = subset_size(pytestconfig, model)
    net, (x, y) = workload.decoder(model).net, workload.trials("test", count)
    seconds, union = peer_on_workload(model, count)
    ours = race(
        f"{model} confirmation {'with' if certify else 'without'} certificates, {count} trials",
        lambda: ob.evaluate(net, x, y, eps=EPS, certify=certify),
        seconds,
        goal,
        note=agreement(union),
    )
    require_as_strong(ours.status, union)


@pytest.mark.headline
@pytest.mark.parametrize(("model", "goal"), [("eegnet", 250), ("shallow", 90)])
def test_real_trials(race, model, goal):
    name = f"{model} confirmation, {REAL_TRIALS} real trials"
    race_the_peer(race, name, *workload.tested(workload.real(), model, REAL_TRIALS), goal)


@pytest.mark.headline
def test_odd_sizes(race):
    name = f"eegnet of odd sizes, 13 channels, {REAL_TRIALS} real trials"
    race_the_peer(race, name, *workload.tested(workload.odd(), "eegnet", REAL_TRIALS), 80)


@pytest.mark.headline
@pytest.mark.parametrize(
    ("network", "goal"), [("Deep4Net", 10), ("ATCNet", 10), ("EEGTCNet", 10), ("EEGConformer", 5)]
)
def test_deep_networks(race, network, goal):
    name = f"{network} confirmation, {DEEP_TRIALS} real trials"
    race_the_peer(race, name, *workload.tested(workload.deep(network), "deep", DEEP_TRIALS), goal)


@pytest.mark.headline
def test_survivors_proved(race, pytestconfig):
    """EEGNet's Full on all nine simulated subjects. The peer is our own attacks without certificates."""
    seeds = [1, 48, 550] if pytestconfig.getoption("whole_study") else [1]
    changes = {"dataset.subjects": list(range(1, 10)), "seeds": seeds, "models": workload.ONLY_EEGNET}
    run = workload.trained("nine-subjects", "orbital-simulated", changes)

    def statuses(certify):
        found = []
        for subject, seed in product(run.manifest.setting.subjects, seeds):
            net, test = (
                ob.load(run.path, "Full", subject=subject, seed=seed).net,
                run.fold(subject, seed).test,
            )
            found += ob.evaluate(net, test.x, test.y, eps=EPS, certify=certify).status.tolist()
        return np.array(found)

    seconds, attacked = timed(lambda: statuses(certify=False))
    survivors = attacked == "undecided"

    def note(ours):
        share = (ours[survivors] == "certified").mean()
        return f"{share:.1%} of {survivors.sum()} survivors proved{' (MISSED)' * bool(share < PROVED_GOAL)}"

    ours = race("eegnet's certificates, nine subjects", lambda: statuses(True), seconds, None, 1, 0, note)
    require_as_strong(ours, survivors)


@pytest.mark.parametrize(
    ("model", "goal"), [pytest.param("eegnet", 200, marks=pytest.mark.headline), ("shallow", None)]
)
def test_command_line(race, pytestconfig, tmp_path, model, goal):
    """From the start of the process to its end, on the subset repeated up to a subject's 288 trials."""
    count = subset_size(pytestconfig, model)
    (x, y), repeats = workload.trials("test", count), max(1, 288 // count)
    np.savez(tmp_path / "trials.npz", x=x.repeat(repeats, 1, 1), y=y.repeat(repeats))
    torch.save(workload.decoder(model).net.state_dict(), tmp_path / "net.pt")
    command = [COMMAND, "evaluate", "net.pt", "trials.npz", "--model", model, "--json"]
    seconds, union = peer_on_workload(model, count)
    ours = race(
        f"{model} confirmation, command line, {count * repeats} trials",
        lambda: json.loads(subprocess.check_output(command, cwd=tmp_path)),
        seconds * repeats,
        goal,
        note=lambda ours: f"union {ours['union']:.3f}, the peer's {union.mean():.3f}; with start-up",
    )
    require_as_strong(ours["status"], np.tile(union, repeats))


def test_quantised(race, pytestconfig):
    """The peer attacks the usual fake-quantised network, layer for layer; ours is trained folded.

    They are two functions, so their unions need not agree.
    """
    source, calibration = workload.decoder("eegnet"), workload.trials("train")[0]
    usual, folded = (
        registry.create(ob.Compressor, {"name": "qat", "folded": folded}).compress(source, 0, calibration).net
        for folded in (False, True)
    )
    x, y = workload.trials("test", pytestconfig.getoption("trials") // 4)
    seconds, union = peer(usual, x, y, EPS)
    race(
        "QAT eegnet confirmation",
        lambda: ob.evaluate(folded, x, y, eps=EPS),
        seconds,
        15,
        note=agreement(union),
    )
