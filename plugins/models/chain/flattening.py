"""A description as the sliding layers of the C export, where a signal's maps and rows make one column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import orbital_bench as ob
from orbital_bench.plugins.models.chain.description import (
    Activation,
    BatchNorm,
    Chain,
    Convolution,
    Dense,
    Layer,
    Pad,
    Pool,
    Rearrange,
    Scale,
    bias_of,
    merge,
)


def sliding_layers(chain: Chain) -> list[ob.SlidingLayer]:
    chain = chain.with_weights(lambda weight: weight.cpu().double())
    chain = replace(chain, layers=tuple(_with_cheapest_filters(chain)))
    signal = _Columns(chain.channels)
    for layer, shape in zip(chain.layers, chain.shapes, strict=False):
        signal.follow(layer, shape[2])
    logits = torch.arange(int(np.prod(chain.shapes[-1])))
    signal.follow(Rearrange(logits[:, None, None]), chain.shapes[-1][2])
    signal.put_in_order()
    if chain.ending:
        signal.activate(chain.ending)
    return signal.layers


def _with_cheapest_filters(chain: Chain) -> Iterator[Layer]:
    """Temporal filters on every channel and then spatial ones are linear, so they can be reordered."""
    rest = [part for layer in chain.layers for part in getattr(layer, "factors", ()) or [layer]]
    shape = chain.shapes[0]
    while rest:
        layers = [rest.pop(0)]
        norms = next((count for count, one in enumerate(rest) if not isinstance(one, BatchNorm)), 0)
        if rest and _are_temporal_and_spatial(layers[0], rest[norms], shape[1]):
            layers = _reordered(layers[0], rest[:norms], rest[norms])
            del rest[: norms + 1]
        for layer in layers:
            shape = layer.output_shape(shape)
            yield layer


def _are_temporal_and_spatial(first: Layer, second: Layer, rows: int) -> bool:
    if not (isinstance(first, Convolution) and isinstance(second, Convolution)):
        return False
    temporal = first.weight.shape[1:3] == (1, 1) and first.groups == first.stride[0] == 1
    unpadded = not any(first.padding[2:]) and not any(second.padding)
    return temporal and unpadded and second.weight.shape[2:] == (rows, 1)


def _reordered(temporal: Convolution, norms: Sequence[BatchNorm], spatial: Convolution) -> list[Layer]:
    """Either the channels are mixed before they are filtered, or one convolution does both."""
    for scale, shift in (norm.affine() for norm in norms):
        weight, bias = temporal.weight * scale[:, None, None, None], bias_of(temporal) * scale + shift
        temporal = replace(temporal, weight=weight, bias=bias)
    (outputs, read, rows, _), taps = spatial.weight.shape, temporal.weight.shape[3]
    # The temporal filters that each output reads.
    filters = (
        torch.arange(len(temporal.weight)).view(-1, read).repeat_interleave(outputs // spatial.groups, 0)
    )
    mix = spatial.weight.new_zeros(outputs, len(temporal.weight), rows, 1)
    mix[torch.arange(outputs)[:, None], filters] = spatial.weight
    merged, bias = merge(temporal, replace(spatial, weight=mix))
    both = replace(
        temporal, weight=merged[:, None], bias=bias, stride=(1, temporal.stride[1] * spatial.stride[1])
    )
    # Mixing first keeps more signals in memory, so it has to save a third of the work.
    if 2 * rows * taps < 3 * read * (rows + taps) and read > 1:
        return [both]
    return [
        Convolution(spatial.weight.reshape(-1, 1, rows, 1)),
        replace(both, weight=temporal.weight[filters, 0], groups=outputs),
    ]


class _Columns:
    """The layers so far, and where in a column they leave each row of each map."""

    def __init__(self, channels: int) -> None:
        self.layers: list[ob.SlidingLayer] = []
        self.places = torch.arange(channels)[None]
        self.width = channels

    def follow(self, layer: Layer, samples: int) -> None:
        match layer:
            case Convolution():
                self._convolve(layer)
            case Dense():
                self._convolve(Convolution(layer.weight, layer.bias))
            case Pool():
                sources = self.places.unfold(1, layer.size[0], layer.stride[0])
                pool = ob.SlidingLayer(
                    layer.kind, sources.flatten(0, 1).numpy(), layer.size[1], stride=layer.stride[1]
                )
                self._append(pool, torch.arange(pool.outputs).view(sources.shape[:2]))
            case BatchNorm():
                scale, shift = layer.affine()
                self._scale(self.places, scale[:, None], shift[:, None])
            case Scale() if layer.weight.shape[-1] == layer.bias.shape[-1] == 1:
                self._scale(self.places, layer.weight[..., 0], layer.bias[..., 0])
            case Scale():
                self._scale(self._in_window(samples), layer.weight, layer.bias)
            case Pad():
                places = F.pad(self.places, layer.padding[2:], value=-1)
                self._scale(places.clamp(min=0), places >= 0, padding=layer.padding[:2])
            case Rearrange():
                self._rearrange(layer.order.cpu(), samples)
            case Activation(kind="prelu", weight=Tensor() as slopes):
                self.put_in_order()
                self.activate("leaky_relu", slopes[:, None].expand(self.places.shape).flatten().numpy())
            case Activation(kind="elu" | "leaky_relu"):
                self.activate(layer.kind, layer.parameter)
            case Activation(kind="clamp" | "log"):
                self.activate(layer.kind, layer.low, layer.high)
            case Activation():
                self.activate(layer.kind)

    def activate(self, name: str, *parameters: Any) -> None:
        if not self.layers:
            self._scale(self.places)
        last = self.layers[-1]
        self.layers[-1] = replace(last, activations=(*last.activations, (name, parameters)))

    def put_in_order(self) -> None:
        if not self.layers or self.places.flatten().tolist() != list(range(self.width)):
            self._scale(self.places)

    def _convolve(self, layer: Convolution) -> None:
        """Each output row of each of its groups is a group here."""
        _, maps, rows, taps = layer.weight.shape
        # Rows of padding are read from the first place, with weights of zero.
        places = F.pad(self.places, layer.padding[2:], value=-1)
        read = places.unfold(1, (rows - 1) * layer.dilation[0] + 1, layer.stride[0])[
            ..., :: layer.dilation[0]
        ]
        sources = read.unflatten(0, (layer.groups, maps)).transpose(1, 2).flatten(2)
        weights = (
            layer.weight.reshape(layer.groups, 1, -1, maps * rows, taps) * (sources >= 0)[:, :, None, :, None]
        )
        bias = bias_of(layer).view(layer.groups, 1, -1).expand(weights.shape[:3])
        sliding = ob.SlidingLayer(
            "sum",
            sources.clamp(min=0).flatten(0, 1).numpy(),
            taps,
            weights.flatten(0, 1).numpy(),
            bias.flatten(0, 1).numpy(),
            layer.stride[1],
            layer.dilation[1],
            layer.padding[:2],
        )
        self._append(sliding, torch.arange(sliding.outputs).view(bias.shape).transpose(1, 2).flatten(0, 1))

    def _scale(
        self, sources: Tensor, weight: Any = 1, bias: Any = 0, padding: tuple[int, int] = (0, 0)
    ) -> None:
        """`sources` is `(maps, rows)` of each column, or `(maps, rows, samples)` of the whole window."""

        def by_column(values: Any, kind: type = float) -> np.ndarray:
            spread: np.ndarray = np.broadcast_to(np.asarray(values, kind), sources.shape)
            return np.atleast_3d(spread).transpose(2, 0, 1).reshape(-1, 1)

        sliding = ob.SlidingLayer(
            "sum",
            by_column(sources, int),
            weights=by_column(weight)[..., None, None],
            bias=by_column(bias),
            padding=padding,
            columns=sources.shape[2] if sources.ndim == 3 else None,
        )
        self._append(sliding, torch.arange(sources.shape[0] * sources.shape[1]).view(sources.shape[:2]))

    def _rearrange(self, order: Tensor, samples: int) -> None:
        """It costs nothing, and streams, as long as all samples of a row stay together."""
        rows, first = order[..., 0] // samples, int(order[0, 0, 0]) % samples
        kept = torch.arange(first, min(first + order.shape[2], samples))
        if not torch.equal(order, rows[..., None] * samples + kept):
            self._scale(self._in_window(samples).flatten()[order])
            return
        self.places = self.places.flatten()[rows]
        if len(kept) < samples:
            self._scale(self.places, padding=(-first, first + len(kept) - samples))

    def _in_window(self, samples: int) -> Tensor:
        return self.places[..., None] + self.width * torch.arange(samples)

    def _append(self, layer: ob.SlidingLayer, places: Tensor) -> None:
        self.layers.append(layer)
        self.places, self.width = places, places.numel()
