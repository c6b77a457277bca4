"""Layers that are linear but for a constant, and for the network's rounding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.grad import conv2d_input

from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain_bounds.forms import Forms, Selection, Window
from orbital_bench.plugins.models.chain_bounds.ranges import CEILING, Ranges
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma, summing


@dataclass(frozen=True)
class Affine:
    """One layer on one trial: its output is within `error` of a linear function plus `shift`."""

    adjoint: Callable[[Array], Array]
    shift: Array
    error: Array

    def back(self, weights: Array, inputs: Ranges | None = None) -> tuple[Array, float]:
        """Weights on the input and a constant, which together lie under these weights on the output."""
        return self.adjoint(weights), (weights * self.shift - np.abs(weights) * self.error).sum()


class Filter:
    """A convolution. Dense layers, mean pooling and padding are convolutions too."""

    def __init__(self, layer: d.Convolution, shape: d.Shape) -> None:
        self._layer, self._shape, self._output = replace(layer, bias=None), shape, layer.output_shape(shape)
        self._sizes = replace(self._layer, weight=layer.weight.abs())
        self._whole = layer.weight.shape[1:] == shape and not any(layer.padding) and layer.dilation == (1, 1)
        self.outputs = self._output[0] * self._output[1]
        self.multiply_adds = layer.weight.numel() * self._output[1] * self._output[2]
        before, after = layer.padding[:2]
        taps = (layer.weight.shape[3] - 1) * layer.dilation[1] + 1
        self.window = Window(taps, layer.stride[1], before, self._output[2], max(before, after) > 0)

        self._terms = layer.weight[0].numel()
        bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
        self._shift = _by_feature(bias, self._output)
        self._shift_error = gamma(self._terms + FIXED_ROUNDINGS) * np.abs(self._shift) + TINY
        # The network may compute its weights in every pass, and round them otherwise than the description.
        self._renorming = 0.0 if layer.max_norm is None else gamma(self._terms + FIXED_ROUNDINGS)
        self._merging = None
        if layer.factors:
            temporal, spatial = (factor.with_weights(Tensor.abs) for factor in layer.factors)
            sizes, bias_sizes = d.merge(temporal, spatial)
            errors = 2 * summing(len(temporal.weight) + 1) * (sizes[:, None] + layer.weight.abs())
            self._merging = replace(self._layer, weight=errors)
            share = 2 * gamma(spatial.weight[0].numel() + FIXED_ROUNDINGS)
            self._shift_error += share * _by_feature(bias_sizes, self._output)

    def __call__(self, ranges: Ranges) -> tuple[Ranges, Affine]:
        centre = self._apply(self._layer, ranges.centre[None])[0]
        inputs = np.stack([np.abs(ranges.centre), ranges.spread, ranges.slack])
        terms, spread, slack = self._apply(self._sizes, inputs)
        terms = terms + spread + slack
        # A sum is off by a share of its terms and its total. The fixed roundings need a whole share.
        error = summing(self._terms + 2 * FIXED_ROUNDINGS) * (terms + np.abs(centre) + spread + slack)
        error += self._renorming * terms + self._shift_error
        if self._merging:
            error += self._apply(self._merging, ranges.size[None])[0]
        error[~(terms < CEILING)] = np.inf
        slack = slack + error + gamma(self._terms + FIXED_ROUNDINGS) * spread  # The forms' own rounding.
        forms = tuple(forms.filtered(self._matrix, self.window) for forms in ranges.forms)
        relaxed = Affine(self._adjoint, self._shift, error)
        return Ranges(centre + self._shift, spread, slack, forms), relaxed

    def _apply(self, layer: d.Convolution, signals: Array) -> Array:
        if self._whole:
            return (signals.reshape(len(signals), -1) @ layer.weight.flatten(1).numpy().T)[..., None]
        outputs = layer(torch.from_numpy(signals).reshape(-1, *self._shape))
        return outputs.flatten(1, 2).numpy()

    def _adjoint(self, weights: Array) -> Array:
        layer = self._layer
        if self._whole:
            return (weights[:, 0] @ layer.weight.flatten(1).numpy()).reshape(-1, self._shape[2])
        padded = (1, *d.Pad(layer.padding).output_shape(self._shape))
        outputs = torch.from_numpy(weights).reshape(1, *self._output)
        inputs = conv2d_input(padded, layer.weight, outputs, layer.stride, 0, layer.dilation, layer.groups)
        return torch.nn.functional.pad(inputs, [-side for side in layer.padding]).flatten(0, 2).numpy()

    @cached_property
    def _matrix(self) -> Array:
        """(output features, taps × input features), where a feature is a row of a map."""
        layer, (maps, rows, _), (outputs, output_rows, _) = self._layer, self._shape, self._output
        weight = layer.weight.numpy()
        matrix = np.zeros((outputs, output_rows, self.window.taps, maps, rows), np.float32)
        each, reads = outputs // layer.groups, maps // layer.groups
        for group, row, tap in np.ndindex(layer.groups, output_rows, weight.shape[2]):
            if 0 <= (read := row * layer.stride[0] + tap * layer.dilation[0] - layer.padding[2]) < rows:
                own, inputs = (
                    slice(group * each, (group + 1) * each),
                    slice(group * reads, (group + 1) * reads),
                )
                matrix[own, row, :: layer.dilation[1], inputs, read] = weight[own, :, tap].transpose(0, 2, 1)
        return matrix.reshape(self.outputs, -1)


class Rescaling:
    """A batch norm, or a fixed scale and shift."""

    def __init__(self, layer: d.BatchNorm | d.Scale, shape: d.Shape) -> None:
        if isinstance(layer, d.BatchNorm):
            scale, shift = layer.affine()
            # The mean and the bias may cancel, but their errors do not.
            sizes = shift.abs() + 2 * (layer.mean * scale).abs()
            sizes[~((layer.variance >= 0) & (layer.variance + layer.eps > CEILING**-2))] = torch.inf
            self._scale, self._shift, self._sizes = (
                _by_feature(each, shape) for each in (scale, shift, sizes)
            )
        else:
            self._scale, self._shift = (_spread_out(each, shape) for each in (layer.weight, layer.bias))
            self._sizes = np.abs(self._shift)

    def __call__(self, ranges: Ranges) -> tuple[Ranges, Affine]:
        error = gamma(FIXED_ROUNDINGS) * (np.abs(self._scale) * ranges.size + self._sizes) + TINY
        relaxed = Affine(self._scale.__mul__, self._shift, error)
        return ranges.scaled(self._scale, self._shift, error), relaxed


class Rearrangement:
    """Forms pass through it only if every value keeps its time."""

    def __init__(self, layer: d.Rearrange, shape: d.Shape) -> None:
        self._order, self._input = layer.order.cpu().flatten(0, 1).numpy(), (shape[0] * shape[1], shape[2])
        features, times = self._order[:, :1] // shape[2], self._order.shape[1]
        in_time = times <= shape[2] and (self._order == features * shape[2] + np.arange(times)).all()
        self.window = Selection(features.T.copy(), np.zeros(1, int), 1, times) if in_time else None
        self.outputs = len(features)

    def __call__(self, ranges: Ranges) -> tuple[Ranges, Affine]:
        centre, spread, slack = map(self._linear, (ranges.centre, ranges.spread, ranges.slack))
        forms: tuple[Forms, ...] = ()
        if self.window:
            forms = tuple(each.mixed(self.window, np.ones((1, 1, 1)))[0] for each in ranges.forms)
        slack = slack + gamma(FIXED_ROUNDINGS) * spread
        return Ranges(centre, spread, slack, forms), Affine(self._adjoint, np.zeros(1), np.zeros(1))

    def _linear(self, signal: Array) -> Array:
        return signal.ravel()[self._order]

    def _adjoint(self, weights: Array) -> Array:
        return np.bincount(self._order.ravel(), weights.ravel(), np.prod(self._input)).reshape(self._input)


def as_convolution(layer: d.Layer, shape: d.Shape) -> d.Convolution:
    """For a convolution, a dense layer, a mean pooling or a padding."""
    maps = shape[0]
    match layer:
        case d.Dense():
            return d.Convolution(layer.weight, layer.bias, max_norm=layer.max_norm)
        case d.Pool():
            weight = torch.full((maps, 1, *layer.size), 1 / np.prod(layer.size), dtype=torch.float64)
            return d.Convolution(weight, stride=layer.stride, groups=maps)
        case d.Pad():
            return d.Convolution(torch.ones(maps, 1, 1, 1).double(), padding=layer.padding, groups=maps)
    assert isinstance(layer, d.Convolution)
    return layer


def _by_feature(by_map: Tensor, shape: d.Shape) -> Array:
    return _spread_out(by_map.reshape(-1, 1, 1), shape)


def _spread_out(values: Tensor, shape: d.Shape) -> Array:
    """As (features, times), with one time if the values do not depend on it."""
    times = values.shape[-1] if values.ndim else 1
    return values.expand(*shape[:2], times).flatten(0, 1).numpy()
