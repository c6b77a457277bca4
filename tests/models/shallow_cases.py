"""Seeded ShallowConvNets of any shape and option."""

import random

import torch

from orbital_bench.data.layout import Layout
from orbital_bench.plugins.models.stock import construct
from tests.models.eegnet_cases import shaken


def layout(channels, samples, classes):
    names = tuple(f"E{index}" for index in range(channels))
    return Layout(channels=names, samples=samples, rate=250, classes=tuple("abcdefgh"[:classes]))


def strongest(importance, count):
    return importance.topk(count).indices.sort().values


def shallow(channels=22, samples=1125, classes=4, **options):
    net = construct("ShallowFBCSPNet", n_chans=channels, n_times=samples, n_outputs=classes, **options)
    return shaken(net)


def random_case(seed, **fixed):
    """A network and a few trials for it."""
    torch.manual_seed(seed)
    pick = random.Random(seed)
    taps = pick.choice([1, 2, 13, 25, 25, 25, 33, 50, 57, 58])
    window, stride = pick.choice([(75, 15), (75, 15), (35, 7), (16, 16), (10, 25), (31, 4), (128, 64)])
    options = {
        "channels": pick.choice([2, 3, 7, 22, 33]),
        "samples": taps + window - 1 + pick.choice([1, 3, 17, 80, 161, 700]),
        "classes": pick.randint(2, 8),
        "n_filters_time": pick.choice([2, 5, 20]),
        "n_filters_spat": pick.choice([2, 3, 8, 17, 30, 51]),
        "filter_time_length": taps,
        "pool_time_length": window,
        "pool_time_stride": stride,
        "batch_norm": pick.random() < 0.75,
        "batch_norm_alpha": pick.choice([0.1, 0.7]),
        "drop_prob": pick.choice([0, 0.5]),
    } | fixed
    x = torch.randn(pick.randint(3, 6), options["channels"], options["samples"]) + pick.choice([0, 0, 1])
    return shallow(**options), x
