"""Trained decoders, kept in .benchmarks. The main ones are the simulator's first subject's: 22 × 1125."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.decoder.decoder import Decoder

EPS = 0.005
HELD_OUT = [1, 7, 15]
ONLY_FULL = {"widths": [0], "random_control": [], "comparisons": [], "qat": None}
BOTH = {"eegnet": ONLY_FULL, "shallow": ONLY_FULL}
ONLY_EEGNET = {"eegnet": ONLY_FULL, "shallow": None}
ONE_STEP = {"name": "pgd", "steps": 1, "restarts": 1}
ONLY_TRAINING = {
    "seeds": [1],
    "recovery": {"objectives": ["clean"], "epochs": 1},
    "screening": ONE_STEP,
    "attacks": [ONE_STEP],
    "certify": False,
    "profiling": None,
    "report.diagnostics": False,
}
ODD_SIZES = {"name": "eegnet", "F1": 5, "D": 3, "F2": 11, "kernel_length": 37, "depthwise_kernel_length": 13}
ODD_SIZES |= {"pool1_kernel_size": 3, "pool2_kernel_size": 7}
ODD_CHANNELS = ["Fz", "FC3", "FCz", "FC4", "C5", "C3", "Cz", "C4", "C6", "CP3", "CPz", "CP4", "Pz"]


def trained(name, suite, changes):
    """A run that does little more than train. On PhysioNet, it is tested on the `HELD_OUT` subjects."""
    if suite == "physionet" and "MNE_DATA" not in os.environ:
        pytest.skip("set MNE_DATA to the folder that holds PhysioNet's recordings, or is to hold them")
    tested = {"split.test": HELD_OUT} if suite == "physionet" else {"dataset.subjects": [1]}
    folder = Path(".benchmarks", name)
    ob.run(suite, folder, overrides=ONLY_TRAINING | tested | changes, jobs=1, quiet=True)
    return ob.RunFolder(folder)


@cache
def study():
    return trained("workload", "orbital-simulated", {"models": BOTH})


@cache
def real(scale="standardised"):
    return trained(f"real-{scale}", "physionet", {"preprocessing.scale": scale, "models": BOTH})


@cache
def odd():
    models = {"eegnet": ONLY_FULL | {"architecture": ODD_SIZES}, "shallow": None}
    return trained("odd", "physionet", {"dataset.channels": ODD_CHANNELS, "models": models})


@cache
def deep(network, suite="physionet", epochs=30):
    """Its model is called `deep`. On real data it keeps the slow waves, without which it learns little."""
    model = {
        "architecture": {"name": "braindecode", "model": network},
        "widths": [0],
        "training": {"epochs": epochs, "patience": None},
    }
    band = {"preprocessing.band": [0.5, 38]} if suite == "physionet" else {}
    return trained(
        f"{network}-{suite}", suite, band | {"models": {"eegnet": None, "shallow": None, "deep": model}}
    )


def tested(run, model, count=None):
    """A run's full-width network, and the same random subset of its test trials for both sides."""
    subjects = run.manifest.setting.subjects
    parts = [run.fold(subject, 1).test for subject in subjects]
    x, y = (torch.from_numpy(np.concatenate([getattr(part, name) for part in parts])) for name in "xy")
    return ob.load(run.path, "Full", model=model, subject=subjects[0]).net, *_subset(x, y, count)


def decoder(model):
    return Decoder.from_artefact(study().read("decoder", model, "Full", 1, 1))


def trials(part, count=None):
    """All of a part, or the same random subset for both sides."""
    chosen = getattr(study().fold("1", 1), part)
    return _subset(torch.from_numpy(chosen.x), torch.from_numpy(chosen.y), count)


def _subset(x, y, count):
    rows = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]
    return x[rows], y[rows]


def half_breakable(net, x):
    """Labels and a radius at which half of the trials survive, for a network that has not been trained."""
    x = x.clone().requires_grad_()
    top = net(x).topk(2)
    margins = top.values[:, 0] - top.values[:, 1]
    radii = margins.detach() / torch.autograd.grad(margins.sum(), x)[0].abs().sum((1, 2))
    return top.indices[:, 0], float(radii.quantile(0.5))
