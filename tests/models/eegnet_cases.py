"""Seeded EEGNets of any shape and option, with weights and statistics far from their initial values."""

import random

import torch
from torch import nn

from orbital_bench.plugins.models.chain.describing import describe
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.stock import construct


@torch.no_grad()
def shaken(net):
    for name, value in net.state_dict().items():
        if name.endswith("running_var"):
            value.uniform_(0.3, 2)
        elif "bnorm" in name and name.endswith("weight"):
            value.uniform_(0.5, 1.5).mul_(torch.randn_like(value).sign())
        elif value.is_floating_point():
            value.normal_(0, 0.3 if value.ndim == 1 else 1.1 * value[0].numel() ** -0.5)
    return net


def eegnet(channels=22, samples=1125, classes=4, **options):
    return shaken(construct("EEGNet", n_chans=channels, n_times=samples, n_outputs=classes, **options))


def random_case(seed, **fixed):
    """A network and a few trials for it."""
    torch.manual_seed(seed)
    pick = random.Random(seed)
    pool1, pool2 = pick.choice([1, 2, 3, 4, 4, 4, 5, 8]), pick.choice([1, 2, 3, 7, 8, 8, 8, 16])
    options = {
        "channels": pick.choice([1, 2, 3, 7, 22, 33]),
        "samples": 2 * pool1 * pool2 + pick.choice([0, 3, 17, 64, 129, 250, 700]),
        "classes": pick.randint(2, 8),
        "F1": pick.randint(1, 9),
        "D": pick.randint(1, 3),
        "F2": pick.choice([None, None, 1, 5, 19]),
        "kernel_length": pick.choice([1, 2, 7, 16, 33, 64, 64, 64, 125]),
        "depthwise_kernel_length": pick.choice([1, 4, 9, 16, 16, 35]),
        "pool1_kernel_size": pool1,
        "pool2_kernel_size": pool2,
        "pool_mode": pick.choice(["mean", "mean", "max"]),
        "conv_spatial_max_norm": pick.choice([0.5, 1, 3]),
        "activation": nn.ELU,
        "batch_norm_eps": pick.choice([1e-3, 1e-5]),
        "batch_norm_momentum": pick.choice([0.01, 0.5, None]),
        "final_layer_with_constraint": pick.random() < 0.3,
        "drop_prob": 0.0,
    } | fixed
    x = torch.randn(pick.randint(3, 5), options["channels"], options["samples"]) + pick.choice([0, 0, 1])
    return eegnet(**options), x


def chain_of(net):
    return describe(net, next(net.parameters()).new_zeros(1, net.n_chans, net.n_times), dropout=False)


def folded(net):
    """In float64."""
    return fold(parts_of(chain_of(net).with_weights(torch.Tensor.double)))
