"""A network as a chain of plain layers, with the weights that they really apply.

Every signal is `(trials, maps, rows, samples)`, and a trial enters as one map with a row for each channel.
Pairs such as a stride are `(along rows, along samples)`. Calling a layer computes it in evaluation mode.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional as F

import orbital_bench as ob

Shape = tuple[int, int, int]
"""`(maps, rows, samples)`"""
Pair = tuple[int, int]
Padding = tuple[int, int, int, int]
"""Zeros before and after the samples, then before and after the rows, as `F.pad` takes them."""
NO_PADDING = (0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Layer:
    name: str = field(default="", kw_only=True)
    """Where the network computes it, for messages."""

    def __call__(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def weights(self) -> dict[str, Tensor]:
        return {key: value for key, value in vars(self).items() if _is_weight(value)}

    def settings(self) -> dict[str, Any]:
        """Everything that is neither a weight nor the name."""
        others = {"name", "factors", *self.weights()}
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name not in others}

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {key: change(value) for key, value in self.weights().items()}
        return replace(self, **changed) if changed else self


@dataclass(frozen=True, eq=False)
class Convolution(Layer):
    weight: Tensor
    """(output maps, input maps / groups, rows, taps)"""
    bias: Tensor | None = None
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = NO_PADDING
    groups: int = 1
    max_norm: float | None = None
    """The limit that the network keeps on each output's ℓ2 norm. `weight` already obeys it."""
    factors: tuple["Convolution", ...] = ()
    """A temporal and a spatial convolution, if the network multiplies those together to get `weight`."""

    def __call__(self, x: Tensor) -> Tensor:
        x = F.pad(x, self.padding) if any(self.padding) else x
        return F.conv2d(x, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)

    def output_shape(self, shape: Shape) -> Shape:
        padded = Pad(self.padding).output_shape(shape)
        return len(self.weight), *_windows(padded, self.weight.shape[2:], self.stride, self.dilation)

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> Self:
        factors = tuple(factor.with_weights(change) for factor in self.factors)
        changed = super().with_weights(change)
        return replace(changed, factors=factors) if factors else changed


def merge(temporal: Convolution, spatial: Convolution) -> tuple[Tensor, Tensor]:
    """The filters, `(outputs, channels, taps)`, and the bias of the one after the other. Differentiable."""
    mix = spatial.weight[..., 0].transpose(1, 2)
    bias = mix.new_zeros(len(mix)) if temporal.bias is None else mix.sum(1) @ temporal.bias
    return mix @ temporal.weight[:, 0, 0], bias if spatial.bias is None else bias + spatial.bias


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """Each output is a map of one value. A convolution that covers its whole input is described as this."""

    weight: Tensor
    """(outputs, maps, rows, samples)"""
    bias: Tensor | None = None
    max_norm: float | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x.flatten(1), self.weight.flatten(1), self.bias)[:, :, None, None]

    def output_shape(self, shape: Shape) -> Shape:
        return len(self.weight), 1, 1


@dataclass(frozen=True, eq=False)
class BatchNorm(Layer):
    """Each tensor has one value a map."""

    mean: Tensor
    variance: Tensor
    weight: Tensor | None = None
    bias: Tensor | None = None
    eps: float = 1e-5
    momentum: float = 0.1

    def __call__(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.mean, self.variance, self.weight, self.bias, False, 0.0, self.eps)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The scale and the shift that it amounts to."""
        scale = (self.variance + self.eps).rsqrt()
        scale = scale if self.weight is None else scale * self.weight
        return scale, (0 if self.bias is None else self.bias) - self.mean * scale


@dataclass(frozen=True, eq=False)
class Scale(Layer):
    """`x * weight + bias`, as in a fixed standardisation. Both broadcast to `(maps, rows, samples)`."""

    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x * self.weight + self.bias


@dataclass(frozen=True, eq=False)
class Activation(Layer):
    kind: str
    """A key of `ACTIVATIONS`. ReLU is `leaky_relu` with a parameter of 0."""
    parameter: float = 0.0
    """ELU's alpha, or leaky ReLU's slope."""
    low: float = -math.inf
    high: float = math.inf
    """The limits of `clamp`, and of the clamp that `log` starts with."""
    weight: Tensor | None = None
    """The slopes of `prelu`: one, or one a map."""

    def __call__(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.kind](x, self)

    def clamp(self, x: Tensor) -> Tensor:
        return x.clamp(self.low, self.high if self.high < math.inf else None)


ACTIVATIONS: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "elu": lambda x, layer: F.elu(x, layer.parameter),
    "leaky_relu": lambda x, layer: F.leaky_relu(x, layer.parameter) if layer.parameter else x.relu(),
    "prelu": lambda x, layer: F.prelu(x, layer.weight),
    "gelu": lambda x, _: F.gelu(x),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "selu": lambda x, _: F.selu(x),
    "silu": lambda x, _: F.silu(x),
    "mish": lambda x, _: F.mish(x),
    "hardswish": lambda x, _: F.hardswish(x),
    "softplus": lambda x, _: F.softplus(x),
    "tanh": lambda x, _: x.tanh(),
    "sigmoid": lambda x, _: x.sigmoid(),
    "abs": lambda x, _: x.abs(),
    "square": lambda x, _: x * x,
    "clamp": lambda x, layer: layer.clamp(x),
    "log": lambda x, layer: layer.clamp(x).log(),
}


@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """It pads nothing, and drops an incomplete last window."""

    kind: Literal["mean", "max"]
    size: Pair
    stride: Pair

    def __call__(self, x: Tensor) -> Tensor:
        return (F.max_pool2d if self.kind == "max" else F.avg_pool2d)(x, self.size, self.stride)

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], *_windows(shape, self.size, self.stride, (1, 1))


@dataclass(frozen=True, eq=False)
class Pad(Layer):
    """Zeros that no convolution follows. A convolution holds its own."""

    padding: Padding

    def __call__(self, x: Tensor) -> Tensor:
        return F.pad(x, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], shape[1] + sum(self.padding[2:]), shape[2] + sum(self.padding[:2])


@dataclass(frozen=True, eq=False)
class Rearrange(Layer):
    """Moves, repeats or drops values, as where channels become maps. Most networks need none."""

    order: Tensor
    """(maps, rows, samples): for each output, its place in the flattened input."""

    def __call__(self, x: Tensor) -> Tensor:
        return x.flatten(1)[:, self.order.to(x.device)]

    def output_shape(self, shape: Shape) -> Shape:
        maps, rows, samples = self.order.shape
        return maps, rows, samples


@dataclass(frozen=True, eq=False)
class Dropout(Layer):
    p: float
    whole_maps: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True, eq=False)
class Chain:
    channels: int
    samples: int
    layers: tuple[Layer, ...]
    """The last one's output, flattened, is the logits."""
    ending: Literal["softmax", "log_softmax"] | None = None
    """What the network then does to its logits. It is no part of the layers."""

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The input of each layer, and then the output of the last."""
        shapes = [(1, self.channels, self.samples)]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return tuple(shapes)

    def logits(self, x: Tensor) -> Tensor:
        """For `(trials, channels, samples)`."""
        x = x[:, None]
        for layer in self.layers:
            x = layer(x)
        return x.flatten(1)

    def refuse_other_trials(self, x: Tensor) -> None:
        """A network may compute something else for trials of another shape."""
        if x.shape[1:] != (self.channels, self.samples):
            raise ob.InputError(
                f"the network was traced on trials of {self.channels} channels × {self.samples} samples, and "
                f"these are {tuple(x.shape[1:])}; give an example of their shape"
            )

    def finish(self, logits: Tensor) -> Tensor:
        """The network's outputs."""
        return getattr(logits, self.ending)(1) if self.ending else logits

    def weights(self) -> Iterator[Tensor]:
        return (weight for layer in self.layers for weight in layer.weights().values())

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> Self:
        """As in `chain.with_weights(Tensor.double)`."""
        return replace(self, layers=tuple(layer.with_weights(change) for layer in self.layers))


@dataclass(frozen=True)
class Obstacle:
    """Why a network has no description, or why its description gets no kernel or no bounds."""

    layer: str
    reason: str
    """It continues a sentence that starts with the layer."""

    def __str__(self) -> str:
        return f"{self.layer} {self.reason}"


def bias_of(layer: Convolution | Dense) -> Tensor:
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias


def affine_after(weight: Tensor, bias: Tensor | None, norm: BatchNorm | None) -> tuple[Tensor, Tensor]:
    """A bias and then a batch norm, either of which may be missing, as a scale and a shift of each output."""
    scale, shift = norm.affine() if norm else (weight.new_ones(len(weight)), weight.new_zeros(len(weight)))
    return scale, shift if bias is None else shift + scale * bias


def _is_weight(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _windows(shape: Shape, size: Any, stride: Pair, dilation: Pair) -> Pair:
    rows, samples = ((shape[1 + i] - dilation[i] * (size[i] - 1) - 1) // stride[i] + 1 for i in range(2))
    return rows, samples
