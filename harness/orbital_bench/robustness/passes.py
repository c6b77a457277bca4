"""The element-wise arithmetic of an attack's step, made fast.

Each formula is written once. On the CPU numba runs it sample by sample, in one pass over memory;
on any other device torch runs the same lines on whole tensors.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numba.extending import overload, register_jitable
from torch import Tensor

from orbital_bench.compiling import compiled
from orbital_bench.robustness import losses


def is_fused(*tensors: Tensor) -> bool:
    """Whether the numba loops can take these tensors."""
    return all(tensor.is_cpu and tensor.is_contiguous() for tensor in tensors)


def _rows(tensor: Tensor) -> np.ndarray:
    array = tensor.numpy(force=tensor.requires_grad)
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _clip(value: Any, low: Any, high: Any) -> Any:
    return torch.clamp(value, low, high)


@overload(_clip)
def _clip_sample(value: Any, low: Any, high: Any) -> Callable[..., Any]:
    def clip(value: Any, low: Any, high: Any) -> Any:
        raised = low if value < low else value
        return high if raised > high else raised

    return clip


def _signed(size: Any, slope: Any) -> Any:
    """`size` with the sign of `slope`, and zero where that is zero or not a number."""
    return size * slope.nan_to_num().sign()


@overload(_signed)
def _signed_sample(size: Any, slope: Any) -> Callable[..., Any]:
    def signed(size: Any, slope: Any) -> Any:
        return size if slope > 0 else -size if slope < 0 else size - size

    return signed


@register_jitable
def _sign_step(point: Any, slope: Any, size: Any, centre: Any, eps: Any) -> Any:
    return _clip(point + _signed(size, slope), centre - eps, centre + eps)


@compiled
def _sign_step_rows(point: Any, slope: Any, size: Any, centre: Any, eps: Any) -> None:
    for row in range(len(point)):
        p, g, s, c = point[row], slope[row], size[row], centre[row]
        for i in range(len(p)):
            p[i] = _sign_step(p[i], g[i], s, c[i], eps)


def sign_step_(point: Tensor, slope: Tensor, size: Tensor, centre: Tensor, eps: float) -> None:
    """Move each row by its `size` along the sign of `slope`, and clip to within `eps` of `centre`."""
    if is_fused(point, slope, centre):
        rows = _rows(point)
        _sign_step_rows(rows, _rows(slope), size.numpy(), _rows(centre), rows.dtype.type(eps))
    else:
        point.copy_(_sign_step(point, slope, size.view(-1, 1, 1), centre, eps))


@register_jitable
def with_momentum(previous: Any, point: Any, ahead: Any, momentum: Any) -> Any:
    """From `point`, a mix of the move to `ahead` and, with weight `momentum`, the last move again."""
    return ahead + momentum * ((point - previous) - (ahead - point))


@compiled
def _apgd_rows(
    previous: Any, point: Any, slope: Any, size: Any, momentum: Any, centre: Any, eps: Any
) -> None:
    for row in range(len(point)):
        o, p, g, s, c = previous[row], point[row], slope[row], size[row], centre[row]
        for i in range(len(p)):
            ahead = _sign_step(p[i], g[i], s, c[i], eps)
            o[i] = _clip(with_momentum(o[i], p[i], ahead, momentum), c[i] - eps, c[i] + eps)


def momentum_step_(
    previous: Tensor, point: Tensor, slope: Tensor, size: Tensor, momentum: float, centre: Tensor, eps: float
) -> None:
    """`sign_step_`, momentum and another clip in one pass, written over `previous`. For the CPU only."""
    rows = _rows(previous)
    number = rows.dtype.type
    _apgd_rows(rows, _rows(point), _rows(slope), size.numpy(), number(momentum), _rows(centre), number(eps))


def compacted_(order: Tensor, tensor: Tensor) -> Tensor:
    """`tensor[order]`, in place. Each row must keep its place, or come from beyond the end of the result."""
    if tensor.ndim < 3 or not is_fused(tensor):
        return tensor.index_select(0, order)
    rows = tensor.detach().numpy()
    for place, row in enumerate(order.tolist()):
        if place != row:
            rows[place] = rows[row]
    return tensor[: len(order)]


@register_jitable
def _inside(point: Any, centre: Any, eps: Any, rounding: Any) -> Any:
    return abs(point - centre) <= eps + rounding * abs(centre)


@compiled
def _inside_rows(point: Any, centre: Any, eps: Any, rounding: Any) -> np.ndarray:
    inside = np.empty(len(point), np.bool_)
    for row in range(len(point)):
        p, c, all_inside = point[row], centre[row], True
        for i in range(len(p)):
            all_inside &= _inside(p[i], c[i], eps, rounding)
        inside[row] = all_inside
    return inside


def within(point: Tensor, centre: Tensor, eps: float, rounding: float) -> Tensor:
    """Whether each row's samples are all within `eps` of `centre`, give or take relative `rounding`."""
    if is_fused(point, centre):
        rows = _rows(point)
        number = rows.dtype.type
        return torch.from_numpy(_inside_rows(rows, _rows(centre), number(eps), number(rounding)))
    return _inside(point, centre, eps, rounding).flatten(1).all(1)


@compiled
def _margin_rows(logits: Any, y: Any, inside: Any) -> np.ndarray:
    margins = np.full(len(y), np.inf, logits.dtype)
    for row in range(len(y)):
        for rival in range(logits.shape[1]):
            if rival != y[row]:
                margin = logits[row, y[row]] - logits[row, rival]
                margins[row] = -np.inf if np.isnan(margin) else min(margins[row], margin)
        if not inside[row]:
            margins[row] = np.nan
    return margins


def margins(logits: Tensor, y: Tensor, inside: Tensor) -> Tensor:
    """How far each true class leads. A margin that is no number gives minus infinity, so NaN is left to mark
    the rows that are not `inside`.
    """
    if logits.is_cpu and logits.dtype in (torch.float32, torch.float64):
        return torch.from_numpy(_margin_rows(_rows(logits), y.numpy(), inside.numpy()))
    found = losses.lead(logits.detach(), y).neg_().nan_to_num_(-torch.inf, torch.inf, -torch.inf)
    return found.where(inside, torch.nan)


@partial(compiled, any_order=True)
def _absolute_sum_rows(values: Any, sums: Any) -> None:
    for row in range(len(values)):
        v, total = values[row], sums[row]
        for i in range(len(v)):
            total += abs(v[i])
        sums[row] = total


def absolute_sums(values: Tensor) -> Tensor:
    if not is_fused(values):
        return values.abs().sum((1, 2))
    sums = values.new_zeros(len(values))
    _absolute_sum_rows(_rows(values), sums.numpy())
    return sums


@cache
def _multipliers(length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=length, dtype=np.uint64) * 2 + 1


@compiled
def _fingerprint_rows(words: Any, multipliers: Any) -> np.ndarray:
    prints = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        w, total = words[row], np.uint64(0)
        for i in range(len(w)):
            total += np.uint64(w[i]) * multipliers[i]
        prints[row] = total
    return prints


def fingerprints(point: Tensor) -> list[int]:
    """A multilinear hash of each row's bits. Two different rows collide with probability at most 2⁻³²."""
    words = _rows(point.cpu().contiguous()).view(np.uint32)
    return _fingerprint_rows(words, _multipliers(words.shape[1])).tolist()
