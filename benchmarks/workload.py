"""Trained decoders on the simulator's first subject: 230 training and 288 test trials of 22 × 1125."""

from functools import cache
from pathlib import Path

import torch

import orbital_bench as ob
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.study.folder import RunFolder

EPS = 0.005
FOLDER = Path(".benchmarks/workload")
ONLY_FULL = {"widths": [0], "random_control": [], "comparisons": [], "qat": None}


@cache
def study():
    overrides = {
        "dataset.subjects": [1],
        "seeds": [1],
        "models": {"eegnet": ONLY_FULL, "shallow": ONLY_FULL},
        "recovery": {"objectives": ["clean"], "epochs": 1},
        "attacks": [{"name": "pgd", "steps": 1, "restarts": 1}],
        "certify": False,
        "profiling": None,
        "report.diagnostics": False,
    }
    ob.run("orbital-simulated", FOLDER, overrides=overrides, quiet=True)
    return RunFolder(FOLDER)


def decoder(model):
    return Decoder.from_artefact(study().read("decoder", model, "Full", 1, 1))


def trials(part, count=None):
    """All of a part, or the same random subset for both sides."""
    chosen = getattr(study().fold("1", 1), part)
    rows = torch.randperm(len(chosen), generator=torch.Generator().manual_seed(0))[:count]
    return torch.from_numpy(chosen.x)[rows], torch.from_numpy(chosen.y)[rows]


def half_breakable(net, x):
    """Labels and a radius at which half of the trials survive, for a network that has not been trained."""
    x = x.clone().requires_grad_()
    top = net(x).topk(2)
    margins = top.values[:, 0] - top.values[:, 1]
    radii = margins.detach() / torch.autograd.grad(margins.sum(), x)[0].abs().sum((1, 2))
    return top.indices[:, 0], float(radii.quantile(0.5))
