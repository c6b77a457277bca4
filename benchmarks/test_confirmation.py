"""The four attacks at the protocol's budgets. Our time includes the judge, the probe and any certificates."""

import json
import subprocess
import sys
from functools import cache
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


def peer(net, x, y, eps):
    seconds, survived = timed(lambda: peer_confirm(net, x, y, eps))
    return seconds, np.logical_and.reduce(list(survived.values()))


@cache
def peer_on_workload(model, count):
    return peer(workload.decoder(model).net, *workload.trials("test", count), EPS)


def agreement(peer_union):
    def note(ours):
        proved = "" if ours.certified is None else f", {ours.certified.sum()} certified"
        return f"{ours.clean.sum()} correct; union {ours.union.sum()}, the peer's {peer_union.sum()}{proved}"

    return note


@pytest.mark.parametrize(
    ("model", "certify", "goal"),
    [("eegnet", True, 150), ("eegnet", False, 75), ("shallow", True, 20), ("shallow", False, None)],
)
def test_python(race, pytestconfig, model, certify, goal):
    count = pytestconfig.getoption("trials")
    net, (x, y) = workload.decoder(model).net, workload.trials("test", count)
    seconds, union = peer_on_workload(model, count)
    name = f"{model} confirmation {'with' if certify else 'without'} certificates, Python"
    race(name, lambda: ob.evaluate(net, x, y, eps=EPS, certify=certify), seconds, goal, note=agreement(union))


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
def test_command_line(race, pytestconfig, tmp_path, model):
    """From the start of the process to its end, on the subset repeated up to a subject's 288 trials."""
    count = pytestconfig.getoption("trials")
    (x, y), repeats = workload.trials("test", count), max(1, 288 // count)
    np.savez(tmp_path / "trials.npz", x=x.repeat(repeats, 1, 1), y=y.repeat(repeats))
    torch.save(workload.decoder(model).net.state_dict(), tmp_path / "net.pt")
    command = [COMMAND, "evaluate", "net.pt", "trials.npz", "--model", model, "--json"]
    seconds, union = peer_on_workload(model, count)
    race(
        f"{model} confirmation, command line, {count * repeats} trials",
        lambda: json.loads(subprocess.check_output(command, cwd=tmp_path)),
        seconds * repeats,
        rounds=1,
        warm_up=0,
        note=lambda ours: f"union {ours['union']:.3f}, the peer's {union.mean():.3f}; with start-up",
    )


def test_quantised(race, pytestconfig):
    """The peer attacks the usual fake-quantised network, layer for layer; ours is trained folded."""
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


@pytest.mark.parametrize("model", ["Deep4Net", "EEGConformer", "ATCNet"])
def test_other_networks(race, model):
    torch.manual_seed(0)
    net = registry.create(ob.Model, {"name": "braindecode", "model": model}).build(
        workload.decoder("eegnet").layout
    )
    x = workload.trials("test", 2)[0]
    y, eps = workload.half_breakable(net.eval(), x)
    seconds, union = peer(net, x, y, eps)
    ours = lambda: ob.evaluate(net, x, y, eps=eps)  # noqa: E731
    race(f"{model} confirmation, untrained", ours, seconds, 2, rounds=1, warm_up=0, note=agreement(union))
