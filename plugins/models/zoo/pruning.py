"""Remove groups of coupled channels from a network's layers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

import orbital_bench as ob
from orbital_bench.plugins.models.zoo.coupling import Group, Widths

OUTPUTS, INPUTS = 0, 1
MIXING = (nn.Conv1d, nn.Conv2d, nn.Linear)


@torch.no_grad()
def pruned(
    net: nn.Module, groups: Iterable[Group], full: Widths, narrow: Widths, choose: ob.Choose
) -> nn.Module:
    """A smaller dense copy of `net`. Channels rank by the L1 norm of the effective weights that make them."""
    net = ob.copy_of(net)
    layers: dict[str, Any] = dict(net.named_modules())
    # The groups of one concatenation come in order, so each adds its own part of a mask.
    masks: dict[tuple[str, int], list[Tensor]] = defaultdict(list)
    for group in groups:
        count = full[group.width]
        outputs = [name for name in group.outputs if name in layers]
        weights = [layers[name].weight for name in outputs if isinstance(layers[name], MIXING)]
        importance = torch.stack([weight.abs().reshape(count, -1).sum(1) for weight in weights]).sum(0)
        keep = torch.zeros_like(importance, dtype=torch.bool)
        keep[choose(importance.cpu(), narrow[group.width])] = True
        for name in (*outputs, *group.joined):
            masks[name, OUTPUTS].append(keep)
        for name in group.readers:
            masks[name, INPUTS].append(keep)
    for (name, axis), parts in masks.items():
        _cut(layers[name], axis, torch.cat(parts))
    return net


def _cut(layer: Any, axis: int, keep: Tensor) -> None:
    """Keep those channels of a layer's outputs or inputs. Each stands for an equal run of rows."""
    rows = keep.repeat_interleave(layer.weight.shape[axis] // len(keep)).nonzero()[:, 0]
    effective = layer.weight.index_select(axis, rows)
    if is_parametrized(layer):
        stored = layer.parametrizations.weight
        stored.original = nn.Parameter(stored.original.index_select(axis, rows))
        # A max-norm limit would scale a shortened filter differently. Its effective weights are within it.
        if not torch.allclose(layer.weight, effective):
            stored.original.copy_(effective)
    else:
        layer.weight = nn.Parameter(effective)
    if axis == OUTPUTS and layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias[rows])
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = effective.shape
    elif isinstance(layer, nn.Conv1d | nn.Conv2d):
        if layer.groups > 1:
            layer.groups = layer.groups * len(effective) // layer.out_channels
        layer.out_channels, layer.in_channels = len(effective), effective.shape[1] * layer.groups
    else:
        layer.num_features = len(effective)
        layer.running_mean, layer.running_var = layer.running_mean[rows], layer.running_var[rows]
