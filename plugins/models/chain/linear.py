"""Read convolutions, matrix products, padding and pooling as layers, however their axes are laid out."""

import math
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import Convolution, Dense, Pad, Pool
from orbital_bench.plugins.models.chain.signal import TRIALS, Signal, UnsupportedError, is_in_order
from orbital_bench.plugins.models.chain.tape import Tape


def convolved(tape: Tape, x: Signal, layer: Convolution) -> Signal:
    """`x` is `(batch, channels, height, width)`, and `layer` has its axes in that order too."""
    if _time_comes_first(x):
        padding = (*layer.padding[2:], *layer.padding[:2])
        layer = _reshaped(tape, layer, lambda weight: weight.mT)
        layer = replace(layer, stride=layer.stride[::-1], dilation=layer.dilation[::-1], padding=padding)
        y = _convolved(tape, x.at(x.places.mT), layer)
        return y.at(y.places.mT)
    return _convolved(tape, x, layer)


def _time_comes_first(x: Signal) -> bool:
    times = x.places[0, 0] % x.shape[2]
    return bool(times[:, 0].diff().any() and not times[0].diff().any())


def _convolved(tape: Tape, x: Signal, layer: Convolution) -> Signal:
    batch, _, height, _ = x.places.shape
    flat = height == 1 and not any(layer.padding[2:])
    if batch != TRIALS:
        # The network has moved rows into the batch, to filter each alike.
        if batch % TRIALS or not flat:
            raise UnsupportedError("convolves a batch that is not made of trials or of their rows")
        order = x.places[:, 0, 0, 0].argsort()
        rows = x.places[order, :, 0].unflatten(0, (TRIALS, -1)).transpose(1, 2)
        y = _appended(tape, x.at(rows).arranged(layer.name), replace(layer, stride=(1, layer.stride[1])))
        return y.at(y.places.transpose(1, 2).flatten(0, 1)[order.argsort(), :, None])
    if flat and x.places.shape[1] == x.shape[0] * x.shape[1] and x.is_time(3):
        return _across_rows(tape, x, layer) or _appended(tape, x.arranged(layer.name), layer)
    return _appended(tape, x.arranged(layer.name), layer)


def _across_rows(tape: Tape, x: Signal, layer: Convolution) -> Signal | None:
    """A 1-D convolution, whose channels are every row of every map."""
    (maps, rows, samples), groups = x.shape, layer.groups
    order = x.order()[:, 0, 0] // samples
    if not is_in_order(order):
        if groups > 1 or not is_in_order(order.sort().values):
            return None
        layer = _reshaped(tape, layer, lambda weight: weight[:, order.argsort().to(weight.device)])
    if maps % groups == 0:
        if rows > 1:
            layer = _reshaped(
                tape, layer, lambda weight: weight.reshape(len(weight), maps // groups, rows, -1)
            )
        return _appended(tape, x, layer)

    def tiled(weight: Tensor) -> bool:
        return bool((weight.unflatten(0, (groups, -1)) == weight[: len(weight) // groups]).all())

    if maps == 1 and groups == rows and all(tape.holds(tiled, each) for each in layer.weights().values()):
        shared = layer.with_weights(lambda each: tape.apply(lambda one: one[: len(one) // groups], each))
        y = _appended(tape, x, replace(shared, groups=1, stride=(1, layer.stride[1])))
        return y.at(y.places.transpose(1, 2).flatten(1, 2)[:, :, None])
    return None


def _appended(tape: Tape, x: Signal, layer: Convolution) -> Signal:
    """`layer` is in the description's axes."""
    if isinstance(x.last, Pad):
        before, after, above, below = own = x.last.padding
        shape = x.shape[0], x.shape[1] - above - below, x.shape[2] - before - after
        padding: Any = tuple(map(sum, zip(own, layer.padding, strict=True)))
        x, layer = Signal(x.layers[:-1], shape, x.places), replace(layer, padding=padding)
    if layer.weight.shape[1:] == x.shape and not any(layer.padding):
        return x.then(Dense(layer.weight, layer.bias, layer.max_norm, name=layer.name))
    return x.then(layer)


def _reshaped(tape: Tape, layer: Convolution, change: Any) -> Convolution:
    return replace(layer, weight=tape.apply(change, layer.weight))


def multiplied(tape: Tape, x: Signal, layer: Convolution) -> Signal:
    """`x` is `(groups, positions, inputs)`, and `layer.weight` is `(groups, inputs, outputs)`."""
    groups, positions, inputs = x.places.shape
    if groups > 1 and layer.weight.stride(0) == 0:
        shared = _reshaped(tape, layer, lambda weight: weight[:1])
        y = multiplied(tape, x.at(x.places.reshape(1, -1, inputs)), shared)
        return y.at(y.places.reshape(groups, positions, -1))
    if positions % TRIALS:
        raise UnsupportedError("mixes the trials of a batch")
    order = x.places[0, :, 0].argsort()
    layer = _reshaped(tape, layer, lambda weight: weight.mT.flatten(0, 1)[:, :, None, None])
    places = x.places[:, order].unflatten(1, (TRIALS, -1)).permute(1, 0, 3, 2).flatten(1, 2)
    columns = x.at(places).order().flatten()
    if groups == 1 and positions == TRIALS and inputs == x.size and is_in_order(columns.sort().values):
        if not is_in_order(columns):
            layer = _reshaped(tape, layer, lambda weight: weight[:, columns.argsort().to(weight.device)])
        weight = tape.apply(lambda weight: weight.reshape(-1, *x.shape), layer.weight)
        y = x.then(Dense(weight, layer.bias, layer.max_norm, name=layer.name))
    else:
        samples = x.shape[2] if places.shape[2] % x.shape[2] == 0 else places.shape[2]
        y = _convolved(tape, x.at(places.unflatten(2, (-1, samples))), replace(layer, groups=groups))
    outputs = y.places.flatten(2).unflatten(1, (groups, -1)).permute(1, 0, 3, 2).flatten(1, 2)
    return y.at(outputs[:, order.argsort()])


def padded(x: Signal, padding: list[int], name: str) -> Signal:
    """With zeros, as `F.pad` does it. A negative amount crops."""
    x = x.at(F.pad(x.places, [min(amount, 0) for amount in padding]))
    for pair in range(len(padding) // 2):
        axis, before, after = -1 - pair, max(padding[2 * pair], 0), max(padding[2 * pair + 1], 0)
        if not before and not after:
            continue
        if x.is_time(axis):
            y = _then_pad(x, (before, after, 0, 0), name)
            rows = x.places.movedim(axis, -1)[..., :1] // x.shape[2]
            x = y.at((rows * y.shape[2] + torch.arange(y.shape[2], dtype=rows.dtype)).movedim(-1, axis))
        elif x.places.ndim == 4 and pair < 2:
            y = _then_pad(x.at(x.places.movedim(axis, 2)).arranged(name), (0, 0, before, after), name)
            x = y.at(y.places.movedim(2, axis))
        elif x.places.ndim == 3 and pair == 0:
            y = _then_pad(x.at(x.places[:, :, None]).arranged(name), (before, after, 0, 0), name)
            x = y.at(y.places[:, :, 0])
        else:
            raise UnsupportedError("pads an axis that holds neither samples nor rows")
    return x


def _then_pad(x: Signal, padding: Any, name: str) -> Signal:
    y = x.then(Pad(padding, name=name))
    if not isinstance(x.last, Pad):
        return y
    both: Any = tuple(map(sum, zip(x.last.padding, padding, strict=True)))
    return replace(y, layers=(*x.layers[:-1], Pad(both, name=name)))


def pooled(x: Signal, kind: Literal["mean", "max"], size: Any, stride: Any, name: str) -> Signal:
    """Over the last two axes, without padding."""

    def windows(signal: Signal) -> Signal:
        places = signal.places.unfold(-2, size[0], stride[0]).unfold(-2, size[1], stride[1])
        return signal.at(places.flatten(-2))

    if y := reduced(windows(x), kind, name, usual_stride=max(stride)):
        return y
    image = x.at(x.places.reshape(TRIALS, -1, *x.places.shape[-2:])).arranged(name)
    y = image.then(Pool(kind, tuple(size), tuple(stride), name=name))
    return y.at(y.places.reshape(*x.places.shape[:-2], *y.shape[1:]))


def reduced(x: Signal, kind: Literal["mean", "max"], name: str, usual_stride: int = 1) -> Signal | None:
    """The mean or maximum over the last axis, if each is that of a block of rows and samples in one map."""
    _, rows, samples = x.shape
    starts = x.places.amin(-1)
    offsets = x.places - starts[..., None]
    first = offsets.reshape(-1, offsets.shape[-1])[0]
    size = int(first.max()) // samples + 1, int(first.max()) % samples + 1
    block = (torch.arange(size[0])[:, None] * samples + torch.arange(size[1])).flatten().to(first)
    if not torch.equal(first.sort().values, block) or not (offsets == first).all():
        return None
    corner = starts // samples % rows, starts % samples
    if corner[0].max() + size[0] > rows or corner[1].max() + size[1] > samples:
        return None
    steps = [math.gcd(*each.unique().tolist()) for each in corner]
    # Where one window fits, the positions do not show the stride.
    stride = (
        steps[0] or rows - size[0] + 1,
        steps[1] or max(usual_stride, samples - size[1] + 1),
    )
    y = x.then(Pool(kind, size, stride, name=name))
    planes = starts // (rows * samples)
    return y.at((planes * y.shape[1] + corner[0] // stride[0]) * y.shape[2] + corner[1] // stride[1])
