"""The layers of a chain that computes a ShallowConvNet."""

from typing import NamedTuple

from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain.matching import Walk, is_plain


class Parts(NamedTuple):
    temporal: d.Convolution | None
    """None where `spatial` has taps of its own."""
    norm0: d.BatchNorm | None
    spatial: d.Convolution
    norm: d.BatchNorm | None
    square: d.Activation
    pool: d.Pool
    shift: d.Scale | None
    """A small constant that is added before the logarithm."""
    log: d.Activation
    dropout: d.Dropout | None
    classifier: d.Dense


def parts_of(chain: d.Chain) -> Parts:
    layers = (part for layer in chain.layers for part in getattr(layer, "factors", ()) or [layer])
    walk = Walk(layers, "a ShallowConvNet")

    def spans(layer: d.Convolution, rows: int) -> bool:
        return is_plain(layer, rows) and layer.groups == 1 and not any(layer.padding)

    temporal = norm0 = None
    spatial = walk.maybe(d.Convolution, lambda layer: spans(layer, chain.channels))
    if spatial is None or (
        chain.channels == 1 and isinstance(chain.layers[1:2] and chain.layers[1], d.Convolution)
    ):
        temporal = spatial or walk.take("unpadded temporal filter", d.Convolution, lambda one: spans(one, 1))
        norm0 = walk.maybe(d.BatchNorm)
        spatial = walk.take(
            "spatial filter",
            d.Convolution,
            lambda one: spans(one, chain.channels) and one.weight.shape[3] == 1,
        )
    parts = Parts(
        temporal,
        norm0,
        spatial,
        walk.maybe(d.BatchNorm),
        walk.take("square", d.Activation, lambda layer: layer.kind == "square"),
        walk.take("mean pooling", d.Pool, lambda layer: layer.kind == "mean"),
        walk.maybe(d.Scale, adds_a_constant),
        walk.take("logarithm", d.Activation, lambda layer: layer.kind == "log" and layer.low < layer.high),
        walk.maybe(d.Dropout),
        walk.take("dense classifier", d.Dense),
    )
    walk.end()
    return parts


def adds_a_constant(layer: d.Scale) -> bool:
    return layer.bias.numel() == 1 and bool((layer.weight == 1).all() and layer.bias >= 0)


def is_merged(chain: d.Chain) -> bool:
    """Whether the network multiplies its two convolutions together before it applies them."""
    return any(getattr(layer, "factors", ()) for layer in chain.layers)
