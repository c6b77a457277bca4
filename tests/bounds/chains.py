"""Seeded random chains with every kind of layer."""

import random

import torch

from orbital_bench.plugins.models.chain import description as d

KINDS = sorted(d.ACTIVATIONS)


def activation(kind, maps, pick):
    options = {
        "elu": {"parameter": pick.choice([1.0, 1.0, 0.3, 2.5, -0.5])},
        "leaky_relu": {"parameter": pick.choice([0.0, 0.0, 0.1, 1.7, -0.4])},
        "prelu": {"weight": torch.randn(pick.choice([1, maps])) * 0.5 + pick.choice([0, 2])},
        "clamp": {"low": pick.choice([-0.5, -torch.inf]), "high": pick.choice([0.7, 6.0])},
        "log": {"low": pick.choice([1e-6, 0.3]), "high": pick.choice([torch.inf, 2.0])},
    }
    return d.Activation(kind, **options.get(kind, {}))


def convolution(shape, pick):
    groups = pick.choice([count for count in (1, 1, 2, shape[0]) if shape[0] % count == 0])
    rows, taps = pick.choice([1, 2, shape[1]]), pick.choice([1, 2, 3, 5])
    weight = torch.randn(groups * pick.randint(1, 3), shape[0] // groups, rows, taps)
    return d.Convolution(
        weight / weight[0].numel() ** 0.5,
        pick.choice([None, torch.randn(len(weight)) * 0.3]),
        stride=(pick.choice([1, 1, 2]), pick.choice([1, 1, 2, 3])),
        dilation=(pick.choice([1, 1, 2]), pick.choice([1, 1, 2, 3])),
        padding=pick.choice([d.NO_PADDING, padding(pick)]),
        groups=groups,
    )


def padding(pick):
    return pick.randint(0, 4), pick.randint(0, 4), pick.randint(0, 1), pick.randint(0, 1)


def dense(shape, outputs):
    weight = torch.randn(outputs, *shape)
    return d.Dense(weight / weight[0].numel() ** 0.5, torch.randn(outputs) * 0.3)


def pool(kind, pick):
    size = pick.choice([1, 1, 1, 2, 5]), pick.choice([1, 2, 3, 3, 4, 7])
    return d.Pool(kind, size, pick.choice([size, size, (pick.randint(1, 2), pick.randint(1, 4))]))


def rearrangement(shape, pick):
    places = torch.arange(shape[0] * shape[1] * shape[2]).reshape(shape)
    orders = places.transpose(0, 1), places.flip(0)[:, :, :-1], places.flip(2), places.repeat(1, 1, 2)
    return d.Rearrange(pick.choice(orders).contiguous())


def linear_layer(shape, pick):
    maps = shape[0]
    sizes = [pick.choice([1, size]) for size in shape]
    return pick.choice(
        [
            convolution(shape, pick),
            convolution(shape, pick),
            convolution(shape, pick),
            d.BatchNorm(torch.randn(maps), torch.rand(maps) + 0.3, torch.randn(maps), torch.randn(maps)),
            d.Scale(torch.randn(sizes), torch.randn(sizes) * 0.3),
            pool("mean", pick),
            pick.choice([d.Pad(padding(pick)), d.Dropout(0.5), dense(shape, pick.randint(2, 6))]),
            rearrangement(shape, pick),
        ]
    )


def random_chain(seed, channels=None, samples=None, linear=False):
    """Successive seeds go through the kinds of activation."""
    pick = random.Random(seed)
    torch.manual_seed(seed)
    channels, samples = channels or pick.choice([1, 3, 5]), samples or pick.choice([9, 24, 61])
    layers, shape = [], (1, channels, samples)

    def add(make):
        nonlocal shape
        for _ in range(20):
            layer = make()
            if min(output := layer.output_shape(shape)) > 0:
                shape = output
                return layers.append(layer)

    for block in range(pick.randint(1, 3)):
        for _ in range(pick.randint(0, 3)):
            add(lambda: linear_layer(shape, pick))
        if not linear:
            kind = pick.choice(KINDS) if block else KINDS[seed % len(KINDS)]
            bends = [lambda kind=kind: activation(kind, shape[0], pick), lambda: pool("max", pick)]
            for bend in pick.choice([bends, bends, bends[::-1], bends[:1]]):
                add(bend)
    return d.Chain(channels, samples, (*layers, dense(shape, pick.randint(2, 4))))
