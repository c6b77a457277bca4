"""One pass forward finds each layer's ranges. Passes backward then turn a margin into a linear function."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain_bounds.activations import Activation, Lines, curve_of
from orbital_bench.plugins.models.chain_bounds.affine import (
    Affine,
    Filter,
    Rearrangement,
    Rescaling,
    as_convolution,
)
from orbital_bench.plugins.models.chain_bounds.forms import Forms
from orbital_bench.plugins.models.chain_bounds.maximum import Maximum, Planes, maxima
from orbital_bench.plugins.models.chain_bounds.ranges import CEILING, Ranges
from orbital_bench.plugins.models.verification.balls import BALLS, Ball, L2Ball
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma

MAX_COEFFICIENTS = 2**27
"""Of one layer's forms: half a gigabyte. Deep4Net needs two thirds of it for 22 × 1125."""
MAX_MULTIPLY_ADDS = 2**36
"""For the forms of one trial."""
MAX_FEATURES = 2**12
"""Values at one time, each of which may get a form of its own."""
ROUNDS = 8
"""At most, for each rival."""

Step = Filter | Rescaling | Rearrangement | Activation | Maximum
Relaxed = Affine | Lines | Planes


class ChainVerifier:
    def __init__(self, chain: d.Chain) -> None:
        """`chain` is in float64, on the CPU."""
        self._steps, self._ending = list(_steps(chain)), chain.ending
        bent = [index for index, step in enumerate(self._steps) if isinstance(step, Activation | Maximum)]
        self._first_bend, self._last_bend = (bent[0], bent[-1]) if bent else (0, -1)

    def __call__(self, x: Tensor, y: Tensor, norm: Literal["linf", "l2"], eps: float) -> Tensor:
        """Bounds in float64, on the device of `y`. They are tightened only until they prove the class."""
        trials, ball = x.detach().cpu().double().numpy(), BALLS[norm](eps)
        with np.errstate(all="ignore"), torch.autocast("cpu", enabled=False):
            bounds = [
                self._bound(trial, label, ball) for trial, label in zip(trials, y.tolist(), strict=True)
            ]
        return torch.tensor(bounds, dtype=torch.float64, device=y.device)

    def relax(self, x: Array, ball: Ball) -> Iterator[tuple[Ranges, Relaxed]]:
        """For the input and then for each step: the ranges of its output, and the lines around it."""
        rounding = gamma(2) * (np.abs(x) + ball.eps) + TINY
        ranges = Ranges(x, np.full(x.shape, ball.eps), rounding)
        if len(x) <= MAX_FEATURES:
            scale, euclidean = np.full((len(x), 1), ball.eps), isinstance(ball, L2Ball)
            ranges = replace(ranges, forms=(Forms.independent(scale, x.shape[1], euclidean),))
        yield ranges, Affine(np.asarray, np.asarray, x, rounding)
        budget = MAX_MULTIPLY_ADDS
        for index, step in enumerate(self._steps):
            if index > self._last_bend or budget < 0 or len(ranges.centre) > MAX_FEATURES:
                ranges = ranges.intervals()
            elif isinstance(step, Filter) and (index > self._first_bend or not ranges.forms):
                ranges = ranges.with_slack_as_forms()
            work, held = _cost(step, ranges)
            budget -= work
            if budget < 0 or held > MAX_COEFFICIENTS:
                ranges, budget = ranges.intervals(), -1
            if isinstance(step, Activation) and not (index and isinstance(self._steps[index - 1], Maximum)):
                ranges = ranges.tightened()
            ranges, relaxed = step(ranges)
            yield ranges, relaxed

    def _bound(self, x: Array, label: int, ball: Ball) -> float:
        relaxed = []
        for ranges, each in self.relax(x, ball):
            if not ranges.size.max() < CEILING:
                return -np.inf
            relaxed.append(each)
        classes = ranges.centre.size
        # A final softmax must not round two outputs together.
        ending = gamma(classes + FIXED_ROUNDINGS) * 4 * (ranges.size.max() + classes) if self._ending else 0
        worst = np.inf
        for rival in np.argsort(-ranges.centre.ravel()):
            if rival != label:
                weights = np.zeros(classes)
                weights[[label, rival]] = 1, -1
                goal = ending if worst > 0 else -np.inf
                worst = min(
                    worst, _lowest(relaxed, weights.reshape(ranges.centre.shape), ball, goal) - ending
                )
        return worst


def _cost(step: Step, ranges: Ranges) -> tuple[int, int]:
    """The multiply-adds of taking the forms through a step, and the coefficients that it holds."""
    if isinstance(step, Activation | Rescaling) or step.window is None:
        return 0, 0
    costs = [forms.cost(step.window, step.outputs) for forms in ranges.forms]
    return sum(work for work, _ in costs), sum(held for _, held in costs)


def _lowest(relaxed: list[Relaxed], margin: Array, ball: Ball, goal: float) -> float:
    """A bound on `margin · logits`, raised until it passes `goal` by fitting the lines to where it is reached."""
    bends = [each for each in relaxed if not isinstance(each, Affine)]
    for each in bends:
        each.restart()
    best = -np.inf
    for turn in range(ROUNDS if bends else 1):
        weights, bound = margin, 0.0
        for each in reversed(relaxed):
            weights, constant = each.back(weights)
            bound += constant
        bound -= (1 + 1e-9) * float(ball.reach(weights))
        if not np.isfinite(bound):
            break
        best = max(best, bound)
        if best > goal:
            break
        point = ball.project(-weights * 1e30)
        for each in relaxed:
            point = each.follow(point, 0.5 / (1 + turn))
    return best


def _steps(chain: d.Chain) -> Iterator[Step]:
    layers = [layer for layer in chain.layers if not isinstance(layer, d.Dropout)]
    for index in range(len(layers) - 1):
        # A rising activation keeps the order in a window, so it can follow the pooling, on fewer values.
        first, second = layers[index : index + 2]
        rising = isinstance(first, d.Activation) and (curve := curve_of(first)) and curve.rising
        if rising and isinstance(second, d.Pool) and second.kind == "max":
            layers[index : index + 2] = second, first
    for layer, shape in zip(layers, replace(chain, layers=tuple(layers)).shapes, strict=False):
        match layer:
            case d.BatchNorm() | d.Scale():
                yield Rescaling(layer, shape)
            case d.Rearrange():
                yield Rearrangement(layer, shape)
            case d.Activation():
                curve = curve_of(layer)
                assert curve is not None
                yield Activation(layer, curve, shape[0])
            case d.Pool(kind="max"):
                yield from maxima(layer, shape)
            case _:
                yield Filter(as_convolution(layer, shape), shape)
