"""Seeded networks that have a verifier, and ways to search their balls."""

import random

import torch

from orbital_bench.plugins.models.architectures import architecture_of
from orbital_bench.plugins.models.chain.description import Obstacle
from orbital_bench.plugins.models.eegnet import bounds as eegnet_bounds
from orbital_bench.plugins.models.shallow import bounds as shallow_bounds
from orbital_bench.plugins.models.stock import construct
from tests.models import eegnet_cases

ARCHITECTURES = ["eegnet", "shallow"]
NORMS = ["linf", "l2"]


def verifier_for(net):
    """The architecture's own verifier, if the network computes one."""
    chain = eegnet_cases.chain_of(net)
    architecture = chain if isinstance(chain, Obstacle) else architecture_of(chain)
    bounds = {"eegnet": eegnet_bounds, "shallow": shallow_bounds}.get(architecture)
    return bounds and bounds.verifier_for(chain)


def network(architecture, channels=4, samples=200, classes=3, seed=0, **options):
    torch.manual_seed(seed)
    name = {"eegnet": "EEGNet", "shallow": "ShallowFBCSPNet"}[architecture]
    net = construct(name, n_chans=channels, n_times=samples, n_outputs=classes, **options)
    return eegnet_cases.shaken(net).eval().requires_grad_(False)


def random_case(architecture, seed):
    """A small network with any options, and two trials for it."""
    pick = random.Random(seed)
    if architecture == "eegnet":
        pools = pick.choice([1, 2, 3, 4, 4, 5]), pick.choice([1, 2, 3, 8])
        samples = 2 * pools[0] * pools[1] + pick.choice([0, 3, 17, 101, 390])
        options = {
            "F1": pick.randint(1, 4),
            "D": pick.randint(1, 3),
            "F2": pick.choice([None, None, 1, 7]),
            "kernel_length": pick.choice([1, 2, 7, 16, 33, 64]),
            "depthwise_kernel_length": pick.choice([1, 4, 9, 16, 35]),
            "pool1_kernel_size": pools[0],
            "pool2_kernel_size": pools[1],
            "conv_spatial_max_norm": pick.choice([0.5, 1, 3]),
            "final_layer_with_constraint": pick.random() < 0.3,
        }
    else:
        taps, window = pick.choice([1, 2, 7, 25]), pick.choice([1, 4, 10, 30, 75])
        samples = taps + window + pick.choice([0, 3, 17, 101, 250])
        options = {
            "n_filters_time": pick.randint(2, 6),
            "n_filters_spat": pick.randint(2, 6),
            "filter_time_length": taps,
            "pool_time_length": window,
            "pool_time_stride": pick.choice([1, 4, 6, 15]),
            "batch_norm": pick.random() < 0.7,
        }
    channels = pick.choice([2, 3, 7])
    net = network(architecture, channels, samples, pick.randint(2, 5), seed, **options)
    return net, torch.randn(2, channels, samples) * pick.choice([0.3, 1, 3]) + pick.choice([0, 0, 1])


def margins(logits, y):
    own = logits.gather(1, y[:, None])[:, 0]
    return own - logits.scatter(1, y[:, None], -torch.inf).amax(1)


def extreme(directions, norm, eps):
    """The point of the ball that lies furthest along each direction."""
    if norm == "linf":
        return eps * directions.sign()
    return eps * directions / directions.flatten(1).norm(dim=1).clamp(min=1e-30)[:, None, None]


def lowest_found(objective, starts, norm, eps, steps=12):
    """The lowest value of `objective` that a descent from each start meets inside the ball."""
    point, lowest = extreme(starts, norm, eps), torch.inf
    for step in range(steps):
        values = objective(point.requires_grad_())
        lowest = values.detach().clamp(max=lowest)
        (gradient,) = torch.autograd.grad(values.sum(), point)
        point = point.detach().lerp(extreme(-gradient, norm, eps), 1 if step % 3 else 0.5)
    return lowest
