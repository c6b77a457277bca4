"""Cheaper equivalents of runs of layers in evaluation mode, where each layer feeds the next and no other."""

import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import orbital_bench as ob
from orbital_bench.plugins.models.zoo.compiled import ActivatedFront, CompiledELU

DENSE = 2**18
"""The most entries of a matrix that stands for a convolution."""
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
INCREASING = (nn.ELU, nn.ReLU)
MAX_POOLS = (nn.MaxPool1d, nn.MaxPool2d)
GEOMETRY = (
    "in_channels",
    "out_channels",
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "groups",
    "padding_mode",
)


def computes(layer: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Whether the layer does what one of those classes does: no hook and no `forward` of its own."""
    hooked = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
    forward = getattr(layer.forward, "__func__", None)
    return not hooked and any(isinstance(layer, kind) and forward is kind.forward for kind in kinds)


def _computes_braindecodes(layer: nn.Module, name: str) -> bool:
    modules = sys.modules.get("braindecode.modules")
    return modules is not None and computes(layer, getattr(modules, name))


def is_combined(layer: nn.Module) -> bool:
    """Whether it is braindecode's temporal and spatial convolution in one layer."""
    return _computes_braindecodes(layer, "CombinedConv")


def _is_conv1d(layer: nn.Module) -> bool:
    return computes(layer, nn.Conv1d) or _computes_braindecodes(layer, "CausalConv1d")


def is_temporal(layer: Any) -> bool:
    """Whether it filters each row or column of a one-channel image alike."""
    return (
        computes(layer, nn.Conv2d)
        and layer.in_channels == 1
        and layer.kernel_size.count(1) == 1
        and layer.padding_mode == "zeros"
    )


def rewritable(layer: nn.Module) -> bool:
    usual = computes(layer, nn.Conv2d, *BATCH_NORMS, *INCREASING, *MAX_POOLS)
    return usual or is_combined(layer) or _is_conv1d(layer)


class Front(nn.Module):
    """A temporal convolution and the spatial one after it, without the signals in between."""

    def __init__(self, temporal: Any, spatial: Any) -> None:
        super().__init__()
        self.time_last = temporal.kernel_size[0] == 1
        axis = int(self.time_last)
        self.stride, self.dilation = (1, temporal.stride[axis]), (1, temporal.dilation[axis])
        self.padding = temporal.padding if isinstance(temporal.padding, str) else (0, temporal.padding[axis])
        # (groups, spatial filters, temporal filters, channels) and (groups, temporal filters, taps)
        mix = spatial.weight.flatten(2).unflatten(0, (spatial.groups, -1))
        taps = temporal.weight.flatten(1).unflatten(0, (spatial.groups, -1))
        passed_on = torch.einsum("gstc,gt->gs", mix, _bias(temporal).unflatten(0, (spatial.groups, -1)))
        self.bias = passed_on.flatten() + _bias(spatial)
        # Where a spatial filter reads one temporal filter, mixing first leaves one signal to filter.
        self.mix = mix.flatten(0, 2) if mix.shape[2] == 1 else None
        if self.mix is None:
            filters = torch.einsum("gstc,gtk->gsck", mix, taps).flatten(0, 1)
        else:
            filters = taps.repeat_interleave(mix.shape[1], 0)
        self.filters = filters[:, :, None].contiguous(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        x = image.squeeze(1).mT if self.time_last else image.squeeze(1)
        x, groups = (x.contiguous(), 1) if self.mix is None else (x @ self.mix.T, len(self.mix))
        y = F.conv2d(
            x.mT[:, :, None], self.filters, self.bias, self.stride, self.padding, self.dilation, groups
        )
        # Not `y.mT`: torch also reads the layout from the stride of the axis of length one.
        return y if self.time_last else y.squeeze(2).mT[:, :, None].permute(0, 3, 1, 2)


class Dense(nn.Module):
    """A convolution of a short signal as one matrix product, which costs less than calling torch's."""

    def __init__(self, layer: nn.Module, like: Tensor) -> None:
        super().__init__()
        size = like.numel()
        # With a row of zeros first, for the bias. Double precision keeps it from rounding the weights.
        impulses = F.pad(torch.eye(size), (0, 0, 1, 0)).to(like.device, torch.float64)
        responses = ob.copy_of(layer).double()(impulses.view(-1, *like.shape))
        self.bias = responses[0].to(like)
        self.filters = (responses[1:] - responses[0]).permute(1, 2, 0).to(like).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        flat = F.linear(x.flatten(1), self.filters.flatten(0, 1), self.bias.flatten())
        return flat.view(-1, *self.bias.shape)


@torch.no_grad()
def rewritten(run: list[tuple[Any, Tensor]]) -> list[nn.Module]:
    """For layers, each with one trial's input, as many layers that together compute the same.

    Layers that merge take the place of the last of them, whose output a skip connection may read.
    """
    layers: list[Any] = []
    places: list[int] = []
    compiled = all(like.is_cpu and like.dtype == torch.float32 for _, like in run)
    for place, (layer, like) in enumerate(run):
        if is_combined(layer):
            layer = Front(layer.conv_time, layer.conv_spat)
        elif compiled and _is_conv1d(layer) and like.numel() * like.shape[-1] * layer.out_channels <= DENSE:
            layer = Dense(layer, like)
        layers.append(layer)
        if len(layers) > 1:
            layers[-2:] = _pair(*layers[-2:])
        if compiled and len(layers) > 2 and (front := _activated_front(layers[-3:], like)):
            layers[-3:] = [front]
        places[len(layers) - 1 :] = [place]
    found = {
        place: CompiledELU() if compiled and _is_elu(layer) else layer
        for place, layer in zip(places, layers, strict=True)
    }
    return [found.get(place, nn.Identity()) for place in range(len(run))]


def _pair(first: Any, second: Any) -> list[nn.Module]:
    if isinstance(second, BATCH_NORMS) and second.running_var is not None:
        if isinstance(first, Front | Dense):
            first.filters, first.bias = _normalised(first.filters, first.bias, second)
            return [first]
        if computes(first, *CONVOLUTIONS):
            return [_with_weights(first, *_normalised(first.weight, _bias(first), second))]
    if is_temporal(first) and isinstance(second, nn.Conv2d) and _crosses(first, second):
        return [Front(first, second)]
    if isinstance(first, INCREASING) and getattr(first, "alpha", 1) > 0 and isinstance(second, MAX_POOLS):
        return [second, first]
    return [first, second]


def _activated_front(layers: list[Any], like: Tensor) -> nn.Module | None:
    """`like` is the last layer's input."""
    temporal, activation, spatial = layers
    if not (is_temporal(temporal) and _is_elu(activation) and isinstance(spatial, nn.Conv2d)):
        return None
    time, taps = int(temporal.kernel_size[0] == 1), temporal.weight.flatten(1)
    padding = temporal.padding[time]
    plain = temporal.stride == temporal.dilation == (1, 1) and isinstance(padding, int)
    depthwise = spatial.groups == len(taps) and spatial.kernel_size[1 - time] == like.shape[2 - time]
    if not (plain and padding < taps.shape[1] and not temporal.padding[1 - time]):
        return None
    if not (depthwise and _crosses(temporal, spatial) and spatial.bias is None):
        return None
    mix = spatial.weight.flatten(1).unflatten(0, (len(taps), -1))
    return ActivatedFront(taps, _bias(temporal), padding, bool(time), mix)


def _is_elu(layer: Any) -> bool:
    return computes(layer, nn.ELU) and layer.alpha == 1 and not layer.inplace


def _crosses(temporal: nn.Conv2d, spatial: nn.Conv2d) -> bool:
    time = int(temporal.kernel_size[0] == 1)
    return spatial.kernel_size[time] == spatial.stride[time] == 1 and spatial.padding in ("valid", (0, 0))


def _bias(layer: Any) -> Tensor:
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias


def _normalised(weight: Tensor, bias: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """A dense layer's `bias` is `(filters, samples)`."""
    scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shifted = (bias.t() - norm.running_mean) * scale + (norm.bias if norm.affine else 0)
    return weight * scale.view(-1, *[1] * (weight.ndim - 1)), shifted.t().contiguous()


def _with_weights(layer: Any, weight: Tensor, bias: Tensor) -> nn.Module:
    """A plain convolution of the same geometry, since a constrained one would constrain the new weights."""
    kind = nn.Conv1d if isinstance(layer, nn.Conv1d) else nn.Conv2d
    plain = kind(**{name: getattr(layer, name) for name in GEOMETRY}, device="meta")
    if kind is nn.Conv2d:
        weight = weight.clone(memory_format=torch.channels_last)
    plain.weight, plain.bias = (nn.Parameter(each, requires_grad=False) for each in (weight, bias))
    return plain
