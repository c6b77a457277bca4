"""What an attack is given: a batch of trials, a model to query, and a way to propose."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from orbital_bench.errors import RunError
from orbital_bench.robustness import losses, passes
from orbital_bench.robustness.ball import Ball, per_trial

if TYPE_CHECKING:
    from orbital_bench.robustness.arena import Bout


class Slope(NamedTuple):
    logits: Tensor
    loss: Tensor
    gradient: Tensor


def input_gradient(outputs: Tensor, inputs: Tensor, weights: Tensor, again: bool = False) -> Tensor:
    """The gradient of the weighted sum of `outputs`. It is zero where the model has cut the graph."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs)
    return torch.autograd.grad(outputs, inputs, weights, retain_graph=again, materialize_grads=True)[0]


class Target:
    """Each row is one run of the attack on one trial. Points are `(rows, channels, samples)`."""

    def __init__(self, bout: Bout, trials: np.ndarray, runs: np.ndarray) -> None:
        arena = bout.arena
        self._bout, self._trials = bout, trials
        self.runs = runs
        """Which of the attack's runs each row is, counted from zero."""
        self.classes = arena.classes
        index = torch.as_tensor(trials, device=arena.y.device)
        self._region = arena.region[index]
        self.y = arena.y[index]
        self._held: tuple[Tensor, Tensor] | None = None
        self._allowed = torch.ones((), dtype=torch.bool, device=self.y.device)
        self._proposals = 0
        self._steps = 0
        self._spent = np.zeros(len(trials), bool)

    def __len__(self) -> int:
        return len(self._trials)

    @property
    def ball(self) -> Ball:
        """Where proposals must lie."""
        return self._region.ball

    @property
    def x(self) -> Tensor:
        """The clean points: the centre of the ball."""
        return self.ball.centre

    @cached_property
    def generators(self) -> list[np.random.Generator]:
        """One for each row, seeded by the trial, the attack and the run, and by nothing else in the batch."""
        identities, seed = self._bout.arena.identities, self._bout.seed
        rows = zip(self._trials, self.runs, strict=True)
        return [np.random.default_rng([seed, identities[trial], run]) for trial, run in rows]

    def random_start(self) -> Tensor:
        return self.ball.random(self.generators)

    def logits(self, points: Tensor, source: str | None = None) -> Tensor:
        """The model's differentiable logits, or those of a variant that the attack names in `sources`."""
        arena = self._bout.arena
        return (arena.model if source is None else arena.sources[source])(self._region.realise(points))

    def gradient(
        self, points: Tensor, loss: losses.Loss = losses.log_odds, source: str | None = None
    ) -> Slope:
        """The logits at `points`, each row's loss, and its gradient. The default ascends cross-entropy."""
        points = points.detach().requires_grad_()
        with torch.enable_grad():
            logits = self.logits(points, source)
            values = loss(logits, self.y)
        return Slope(
            logits.detach(), values.detach(), input_gradient(values, points, torch.ones_like(values))
        )

    def rival_gradients(self, points: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Each rival class's lead over the true one, `(classes − 1, rows)`, and the leads' gradients."""
        points = points.detach().requires_grad_()
        with torch.enable_grad():
            logits = self.logits(points)
        unit = torch.eye(self.classes, dtype=logits.dtype, device=logits.device)
        contrasts = unit[losses.rivals(self.y, self.classes)] - unit[self.y]
        gradients = [input_gradient(logits, points, contrast, again=True) for contrast in contrasts]
        return (contrasts * logits.detach()).sum(2), gradients

    def propose(self, points: Tensor, logits: Tensor | None = None, where: Tensor | None = None) -> None:
        """Offer a point of the ball for every row, as often as you like.

        Giving the `logits` at the points saves a pass. Rows that `where` marks false offer nothing this time.
        """
        if not isinstance(points, Tensor) or points.shape != self.x.shape or points.dtype != self.x.dtype:
            raise RunError(f"it must propose a {self.x.dtype} tensor of shape {tuple(self.x.shape)}")
        if not len(self):
            return
        points = points.detach()
        inside = self.ball.contains(points)
        self._allowed &= (inside if where is None else inside | ~where).all()
        logits = self.logits(points) if logits is None else logits
        margins = losses.lead(logits.detach(), self.y).neg_().nan_to_num_(-torch.inf)
        if where is not None:
            margins.masked_fill_(~where, torch.inf)
        self._proposals += 1
        if self._held is not None:
            lower = margins < self._held[1]
            points, margins = points.where(per_trial(lower), self._held[0]), margins.minimum(self._held[1])
        elif self._bout.arena.pace.proposals > 1:
            points = points.clone()
        self._held = points, margins
        if self._proposals % self._bout.arena.pace.proposals == 0:
            self._hand_over()

    def retire_repeats(self, points: Tensor) -> None:
        """For an attack whose next point depends on this one alone; call it once a step.

        A row that reaches a point which its trial has reached before, no later in any run, has nothing new
        ahead. `drop` then removes it.
        """
        if not self._bout.arena.repeatable:
            return
        self._steps += 1
        for row, key in enumerate(zip(self._trials.tolist(), passes.fingerprints(points), strict=True)):
            if self._bout.visited.get(key, np.inf) <= self._steps:
                self._spent[row] = True
            else:
                self._bout.visited[key] = self._steps

    def drop(self, *state: Tensor) -> tuple[Tensor, ...]:
        """Remove the rows that need no more work, here and in the attack's `state`, which is returned.

        Rows change places, and the tensors that were passed are spoilt. An empty target is false.
        """
        kept = ~(self._spent | self._bout.referee.settled[self._trials])
        if self._held is not None or kept.all():
            return state
        # The last rows fill the holes, so that only they need to move.
        order = np.arange(kept.sum())
        order[~kept[: len(order)]] = len(order) + np.flatnonzero(kept[len(order) :])
        if "generators" in vars(self):
            self.generators = [self.generators[row] for row in order]
        self._trials, self.runs, self._spent = self._trials[order], self.runs[order], self._spent[order]
        take = partial(passes.compacted_, torch.as_tensor(order, device=self.y.device))
        self._region, self.y = self._region.taking(take), take(self.y)
        return tuple(map(take, state))

    def one_by_one(self, search: Callable[[Target], None]) -> None:
        """Hand each row to `search` as a target of its own, for an attack that cannot work on batches."""
        for row in range(len(self)):
            Target(self._bout, self._trials[[row]], self.runs[[row]]).face(search)
            self._proposals += 1

    def face(self, search: Callable[[Target], None]) -> None:
        """Run an attack to its end."""
        search(self)
        if not self._proposals:
            raise RunError("it proposed nothing; call `target.propose(points)`")
        self._hand_over()

    def _hand_over(self) -> None:
        """Pass on each row's best proposal since the last time. Here the host waits for the device."""
        if self._held is None:
            return
        (points, margins), self._held = self._held, None
        if not self._allowed:
            raise RunError("it proposed a point that is not finite or lies outside the threat's ball")
        self._bout.referee.hear(self._trials, points, margins.cpu().numpy())
