"""ShallowConvNet's kernels as differentiable torch functions."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from orbital_bench.plugins.models.kernels.compiling import as_array, over_trials
from orbital_bench.plugins.models.kernels.linear import empty
from orbital_bench.plugins.models.kernels.vectors import LANES
from orbital_bench.plugins.models.shallow import kernels
from orbital_bench.plugins.models.shallow.fold import Folded
from orbital_bench.plugins.models.shallow.plan import Plan, filters_from_cross, mixing_weights, plan_for
from orbital_bench.plugins.models.shallow.spectra import PAIRS


def fits(x: Tensor, channels: int) -> bool:
    """Whether the kernels, which check no bounds, can read `x`."""
    return x.is_cpu and x.dtype == torch.float32 and x.shape[1:-1] == (channels,) and len(x) > 0


def _cells(plan: Plan, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, keep: bool) -> tuple[Any, Any]:
    """Each cell's sums, and the signals if a backward pass is to follow."""
    sizes = plan.sizes
    shape = plan.groups(len(x)) if keep else 0, sizes.filters, 2 * sizes.hop, LANES
    signals = torch.empty(shape, dtype=torch.float32).numpy()  # torch aligns it to cache lines
    cells = empty(len(x), plan.cells, sizes.moments * sizes.filters)

    def work(start: int, stop: int) -> None:
        groups = plan.groups(start), plan.groups(stop)
        kernels.cell_sums(sizes, x, weights, bias, signals, cells, *groups, plan.scratch()[0])

    over_trials(work, len(x))
    return cells, signals


def _range_sums(values: np.ndarray, ranges: np.ndarray, base: np.ndarray | None = None) -> np.ndarray:
    trials, _, width = values.shape
    out = empty(trials, len(ranges), width)
    kernels.range_sums(values, ranges, np.zeros(width, np.float32) if base is None else base, out)
    return out


def _input_gradient(plan: Plan, cells: np.ndarray, weights: np.ndarray, signals: np.ndarray) -> Tensor:
    out = empty(len(cells), plan.sizes.channels, plan.sizes.samples)

    def work(start: int, stop: int) -> None:
        kernels.input_gradient(plan.sizes, cells, weights, signals, out, start, stop, plan.scratch()[0])

    over_trials(work, len(out))
    return torch.from_numpy(out)


def _filter_gradient(plan: Plan, cells: np.ndarray, x: np.ndarray, signals: np.ndarray) -> Tensor:
    sizes, parts = plan.sizes, {}

    def work(start: int, stop: int) -> None:
        parts[start] = np.zeros((PAIRS, sizes.filters, 2 * sizes.channels), np.float32)
        groups = plan.groups(start), plan.groups(stop)
        kernels.filter_gradient(sizes, cells, x, signals, parts[start], *groups, *plan.scratch())

    over_trials(work, len(x))
    summed = np.sum([parts[start] for start in sorted(parts)], 0)
    return filters_from_cross(torch.from_numpy(summed), sizes.taps)


class FusedLogits(nn.Module):
    """Evaluation-mode logits and input gradients. A trial's bits do not depend on its batch.

    The trials must be as long as those that the classifier is for.
    """

    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.folded = folded
        # Scaled so that a window's sum of squares is the mean that the network takes.
        scale = folded.window**-0.5
        self.filters, self.bias = folded.filters * scale, as_array(folded.bias * scale)
        self.weights = mixing_weights(self.filters)
        self.classifier, self.offset = as_array(folded.classifier.mT.flatten(1)), as_array(folded.offset)

    @cached_property
    def backward_weights(self) -> np.ndarray:
        return mixing_weights(self.filters, backward=True)

    def forward(self, x: Tensor) -> Tensor:
        if not self.takes(x):
            return self.folded.logits(x)
        if x.requires_grad and torch.is_grad_enabled():
            return _Differentiable.apply(x, self)
        return self.vjp(x, keep=False)[0]

    def takes(self, x: Tensor) -> bool:
        return fits(x, self.folded.filters.shape[1])

    def vjp(self, x: Tensor, keep: bool = True) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        folded = self.folded
        filters, channels, taps = folded.filters.shape
        plan = plan_for(channels, x.shape[2], filters, taps, folded.window, folded.stride, 1)
        cells, signals = _cells(plan, as_array(x), self.weights, self.bias, keep)
        power = _range_sums(cells, plan.cells_of_windows).reshape(len(cells), self.classifier.shape[1])
        logits = empty(len(cells), len(self.classifier))
        power += folded.shift
        with np.errstate(divide="ignore"):
            kernels.classify(np.log(power.clip(folded.floor, folded.ceiling)), self.classifier, logits)
        # The gradient is divided by the power, and none passes the ceiling.
        power[power > folded.ceiling] = np.inf
        return torch.from_numpy(logits + self.offset), partial(self._backward, plan, signals, power)

    def _backward(self, plan: Plan, signals: np.ndarray, power: np.ndarray, upstream: Tensor) -> Tensor:
        windows = empty(len(power), len(plan.cells_of_windows), plan.sizes.filters)
        flat = windows.reshape(power.shape)
        kernels.power_gradient(as_array(upstream), self.classifier, power, self.folded.floor, flat)
        cells = _range_sums(windows, plan.windows_of_cells)
        return _input_gradient(plan, cells, self.backward_weights, signals)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, net: FusedLogits) -> Tensor:
        logits, ctx.input_gradient = net.vjp(x)
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.input_gradient(upstream), None


def pooled_moments(
    x: Tensor, filters: Tensor, shift: Tensor, window: int, stride: int
) -> tuple[Tensor, Tensor]:
    """The sums of `u²` and of `u`, where `u = conv1d(x, filters, shift)` and `shift` counts as a constant.

    They are `(trials, windows, 2 × filters)` for each window, and `(2 × filters,)` for the whole batch.
    """
    count, channels, taps = filters.shape
    return _Moments.apply(
        x, filters, shift.detach(), plan_for(channels, x.shape[2], count, taps, window, stride, 2)
    )


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, filters: Tensor, shift: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
        cells, signals = _cells(plan, as_array(x), mixing_weights(filters), as_array(shift), True)
        ctx.kept = plan, signals
        ctx.save_for_backward(x, filters)
        windows = _range_sums(cells, plan.cells_of_windows)
        return torch.from_numpy(windows), torch.from_numpy(cells).sum((0, 1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, windows: Tensor, whole: Tensor) -> tuple[Tensor | None, ...]:
        (plan, signals), (x, filters) = ctx.kept, ctx.saved_tensors
        cells = _range_sums(as_array(windows), plan.windows_of_cells, as_array(whole))
        to_x, to_filters = ctx.needs_input_grad[:2]
        return (
            _input_gradient(plan, cells, mixing_weights(filters, backward=True), signals) if to_x else None,
            _filter_gradient(plan, cells, as_array(x), signals) if to_filters else None,
            None,
            None,
        )
