"""Fake quantisation by TensorRT's rules: signed, no offset, ties to even."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LOWEST, HIGHEST = -128, 127
# Adam moves a parameter by about its rate each step, and recovery is a few hundred steps at 5e-5.
# This lets a scale change by a tenth in that time, however small the scale itself is.
SCALE_GAIN = 10.0


class Quantiser(nn.Module):
    """One learned scale, or one for each row of a weight."""

    calibrated: Tensor
    zero_point: Tensor

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        super().__init__()
        self.register_buffer("calibrated", torch.ones(shape, device=device))
        self.register_buffer("zero_point", torch.zeros(shape, dtype=torch.int8, device=device), False)
        self.change = nn.Parameter(torch.zeros(shape, device=device))

    @property
    def scale(self) -> Tensor:
        # Sums and products only, so that the exporter's constant comes out the same to the last bit.
        return self.calibrated * (1 + SCALE_GAIN * self.change).clamp(min=0.05)

    def levels(self, x: Tensor) -> Tensor:
        """The integers that stand for `x`. The gradient passes straight through the rounding."""
        scale = self.scale
        return _Rounded.apply(x / scale.reshape(scale.shape + (1,) * (x.ndim - scale.ndim)))

    def pair(self, x: Tensor) -> Tensor:
        """QuantizeLinear and DequantizeLinear, for the ONNX exporter alone."""
        scale = self.scale
        options: dict[str, Any] = {"axis": 0} if scale.ndim else {}
        for operator, dtype in (("QuantizeLinear", torch.int8), ("DequantizeLinear", x.dtype)):
            inputs = (x, scale, self.zero_point)
            x = torch.onnx.ops.symbolic(operator, inputs, options, dtype=dtype, shape=x.shape, version=19)
        return x


class _Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.clamp(LOWEST, HIGHEST).round_()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # A value that rounds to an end of the range is not clipped.
        return torch.ops.aten.hardtanh_backward(gradient, *ctx.saved_tensors, LOWEST - 0.5, HIGHEST + 0.5)


class Quantised(nn.Module):
    """A convolution or a linear layer on INT8 inputs and weights. Its bias and its output stay float."""

    def __init__(self, layer: nn.Conv2d | nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.inputs = Quantiser((), layer.weight.device)
        self.weights = Quantiser((len(layer.weight),), layer.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.layer.weight, self.layer.bias
        if torch.onnx.is_in_onnx_export():
            return self._product(self.inputs.pair(x), self.weights.pair(weight), bias)
        # Sums of integers are exact, as on the device, so the batch cannot tip a later rounding.
        sums = self._product(self.inputs.levels(x), self.weights.levels(weight), None)
        by_channel = (-1,) + (1,) * (sums.ndim - 2)
        scaled = sums * (self.inputs.scale * self.weights.scale).reshape(by_channel)
        return scaled if bias is None else scaled + bias.reshape(by_channel)

    def _product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        layer = self.layer
        if isinstance(layer, nn.Linear):
            return F.linear(x, weight, bias)
        return F.conv2d(x, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups)

    @torch.no_grad()
    def calibrate(self, x: Tensor) -> None:
        """Weights are not clipped. Inputs are clipped where that costs less than coarser steps would."""
        largest = self.layer.weight.flatten(1).abs().amax(1)
        self.weights.calibrated.copy_(torch.where(largest > 0, largest, 1) / HIGHEST)
        peak = float(x.abs().max()) or 1.0
        counts = torch.histc(x.abs(), bins=8192, min=0, max=peak)
        sizes = (torch.arange(len(counts), device=x.device) + 0.5) * (peak / len(counts))
        scales = peak / HIGHEST * torch.logspace(0, -2, 100, device=x.device)
        clipping = (sizes - HIGHEST * scales[:, None]).clamp(min=0).square() @ counts
        self.inputs.calibrated.copy_(scales[(clipping / x.numel() + scales.square() / 12).argmin()])
