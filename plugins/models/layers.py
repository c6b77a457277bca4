"""Pieces from which a model plugin lays out its deployable graph."""

from typing import Any

import torch
from torch import Tensor, nn


class Reshape(nn.Module):
    """Gives each trial a fixed shape, which exports as one node with no shape arithmetic."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, *self.shape)


def convolution(
    weight: Tensor, bias: Tensor | None = None, *, groups: int = 1, padding: int = 0
) -> nn.Conv2d:
    """A convolution with a copy of these weights. `padding` is along the last axis."""
    outputs, inputs, height, width = weight.shape
    layer = nn.Conv2d(
        inputs * groups, outputs, (height, width), padding=(0, padding), groups=groups, device="meta"
    )
    return _holding(layer, weight, bias)


def linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """A linear layer with a copy of these weights, one row an output."""
    return _holding(nn.Linear(weight[0].numel(), len(weight), device="meta"), weight.flatten(1), bias)


def _holding(layer: Any, weight: Tensor, bias: Tensor | None) -> Any:
    # The layer was made on the meta device, so it drew nothing from torch's generator.
    def parameter(value: Tensor) -> nn.Parameter:
        return nn.Parameter(value.detach().to(torch.float32).clone(memory_format=torch.contiguous_format))

    layer.weight, layer.bias = parameter(weight), None if bias is None else parameter(bias)
    return layer
