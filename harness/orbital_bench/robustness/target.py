"""What an attack is given (a batch of trials, a model to query, a way to propose), and how it is run."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from orbital_bench.errors import InputError, RunError
from orbital_bench.robustness import losses, passes
from orbital_bench.robustness.ball import Ball, per_trial
from orbital_bench.robustness.judge import Receiver
from orbital_bench.robustness.problem import Classifier, Problem
from orbital_bench.seeds import seed_from


class Slope(NamedTuple):
    logits: Tensor
    loss: Tensor
    gradient: Tensor


def input_gradient(outputs: Tensor, inputs: Tensor, weights: Tensor, again: bool = False) -> Tensor:
    """The gradient of the weighted sum of `outputs`; zero if the model detaches them from its input."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs)
    # Given the weights themselves, torch would import SymPy to compare their shape.
    with torch.enable_grad():
        total = (outputs * weights).sum()
    return torch.autograd.grad(total, inputs, retain_graph=again, materialize_grads=True)[0]


def _with_slopes(loss: losses.Loss, logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and its gradient with respect to the logits."""
    if loss is losses.log_odds:
        return losses.log_odds_and_slopes(logits, y)
    logits = logits.detach().requires_grad_()
    with torch.enable_grad():
        values = loss(logits, y)
    return values.detach(), input_gradient(values, logits, torch.ones_like(values))


class Target:
    """Each row is one run of the attack on one trial. Points are `(rows, channels, samples)`."""

    def __init__(
        self,
        problem: Problem,
        receiver: Receiver,
        visited: dict[tuple[int, int], int],
        trials: np.ndarray,
        runs: np.ndarray,
    ) -> None:
        self._problem, self._receiver, self._trials = problem, receiver, trials
        # For a trial and a point's fingerprint, the earliest step at which any run was there.
        self._visited = visited
        self.runs = runs
        """Which of the attack's runs each row is, counted from zero."""
        self.classes = problem.classes
        index = torch.as_tensor(trials, device=problem.y.device)
        self._region, self.y = problem.region[index], problem.y[index]
        self._pending: tuple[Tensor, Tensor] | None = None
        self._proposals = self._steps = 0
        self._repeating = np.zeros(len(trials), bool)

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
        seed, trial_seeds = self._problem.seed, self._problem.trial_seeds
        rows = zip(self._trials, self.runs, strict=True)
        return [np.random.default_rng([seed, trial_seeds[trial], run]) for trial, run in rows]

    def random_start(self) -> Tensor:
        return self.ball.random(self.generators)

    def logits(self, points: Tensor, source: str | None = None) -> Tensor:
        """The model's differentiable logits, or those of a variant that the attack names in `sources`."""
        return self._model(source)(self._region.realise(points))

    def gradient(
        self, points: Tensor, loss: losses.Loss = losses.log_odds, source: str | None = None
    ) -> Slope:
        """The logits at `points`, each row's loss, and its gradient. The default ascends cross-entropy."""
        logits, backward = self._vjp(points, source)
        values, slopes = _with_slopes(loss, logits, self.y)
        return Slope(logits, values, backward(slopes))

    def rival_gradients(self, points: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Each rival class's lead over the true one, `(classes − 1, rows)`, and the leads' gradients."""
        logits, backward = self._vjp(points)
        return (self._contrasts * logits).sum(2), list(map(backward, self._contrasts.unbind()))

    @cached_property
    def _contrasts(self) -> Tensor:
        unit = torch.eye(self.classes, dtype=self.x.dtype, device=self.x.device)
        return unit[losses.rivals(self.y, self.classes)] - unit[self.y]

    def _model(self, source: str | None) -> Classifier:
        return self._problem.model if source is None else self._problem.sources[source]

    def _vjp(self, points: Tensor, source: str | None = None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The logits, and the function from a gradient for them to that for the points."""
        own = getattr(self._model(source), "vjp", None)
        if own and self._region.is_plain and (found := own(points)):
            return found
        points = points.detach().requires_grad_()
        with torch.enable_grad():
            logits = self.logits(points, source)
        return logits.detach(), partial(input_gradient, logits, points, again=True)

    def propose(self, points: Tensor, logits: Tensor | None = None, where: Tensor | None = None) -> None:
        """Offer a point of the ball for every row, as often as you like.

        Giving the `logits` at the points saves a pass. Rows that `where` marks false offer nothing this time.
        """
        if not isinstance(points, Tensor) or points.shape != self.x.shape or points.dtype != self.x.dtype:
            raise RunError(f"it must propose a {self.x.dtype} tensor of shape {tuple(self.x.shape)}")
        if not len(self):
            return
        points = points.detach()
        logits = self.logits(points) if logits is None else logits
        if logits.shape != (len(self), self.classes):
            raise RunError(f"the logits that it proposes must have the shape {(len(self), self.classes)}")
        margins = passes.margins(logits, self.y, self.ball.contains(points))
        if where is not None:
            margins.masked_fill_(~where, torch.inf)
        self._proposals += 1
        if self._pending is not None:
            best_points, best_margins = self._pending
            points = points.where(per_trial(margins < best_margins), best_points)
            margins = margins.minimum(best_margins)
        elif self._problem.judge_every > 1:
            points = points.clone()
        self._pending = points, margins
        if self._proposals % self._problem.judge_every == 0:
            self._send_pending()

    def retire_repeats(self, points: Tensor) -> None:
        """Mark for `drop` the rows that would only repeat earlier work. Call it once a step.

        It is for attacks whose next point depends on the current one alone, such as PGD. A row is marked when
        it reaches a point that any run on its trial has reached, at this step or an earlier one.
        """
        if not self._problem.stop_at_repeats:
            return
        self._steps += 1
        for row, key in enumerate(zip(self._trials.tolist(), passes.fingerprints(points), strict=True)):
            if self._visited.get(key, np.inf) <= self._steps:
                self._repeating[row] = True
            else:
                self._visited[key] = self._steps

    def drop(self, *state: Tensor) -> tuple[Tensor, ...]:
        """Remove the rows that need no more work, here and in the attack's `state`, which is returned.

        Rows change order, and the tensors passed in are overwritten. `not target` is true once none is left.
        """
        kept = ~(self._repeating | self._receiver.done[self._trials])
        if self._pending is not None or kept.all():
            return state
        # The last rows fill the holes, so that only they need to move.
        order = np.arange(kept.sum())
        order[~kept[: len(order)]] = len(order) + np.flatnonzero(kept[len(order) :])
        if "generators" in vars(self):
            self.generators = [self.generators[row] for row in order]
        vars(self).pop("_contrasts", None)
        self._trials, self.runs = self._trials[order], self.runs[order]
        self._repeating = self._repeating[order]
        take = partial(passes.compacted_, torch.as_tensor(order, device=self.y.device))
        self._region, self.y = self._region.taking(take), take(self.y)
        return tuple(map(take, state))

    def one_by_one(self, search: Callable[[Self], None]) -> None:
        """Hand each row to `search` as a target of its own, for an attack that cannot work on batches."""
        for row in range(len(self)):
            trial, run = self._trials[[row]], self.runs[[row]]
            type(self)(self._problem, self._receiver, self._visited, trial, run)._run(search)
            self._proposals += 1

    def _run(self, search: Callable[[Self], None]) -> None:
        search(self)
        if not self._proposals:
            raise RunError("it proposed nothing; call `target.propose(points)`")
        self._send_pending()

    def _send_pending(self) -> None:
        """Send on each row's best proposal since the last call. Only here does the host wait for a GPU."""
        if self._pending is None:
            return
        (points, on_device), self._pending = self._pending, None
        margins = on_device.cpu().numpy()
        if np.isnan(margins).any():
            raise RunError("it proposed a point that is not finite or lies outside the threat's ball")
        self._receiver.receive(self._trials, points, margins)


Search = Callable[[Target], None]

# Visited points are remembered for one group of trials at a time, which bounds their memory.
GROUP_SIZE = 512


@torch.no_grad()
def run_search(
    problem: Problem, name: str, search: Search, trials: np.ndarray, receiver: Receiver, runs: int = 1
) -> None:
    """Search each trial `runs` times, or until `receiver` is done with it. `name` seeds the search."""
    problem = replace(problem, seed=seed_from(problem.seed, name))
    try:
        for start in range(0, len(trials), GROUP_SIZE):
            group = trials[start : start + GROUP_SIZE]
            visited: dict[tuple[int, int], int] = {}
            # Most trials that break do so in the first run, so on a CPU the restarts wait for it.
            for stage in np.split(np.arange(runs), [1] if problem.judge_every == 1 else []):
                waiting = ((trial, run) for run in stage for trial in group if not receiver.done[trial])
                while batch := list(islice(waiting, problem.batch_size)):
                    Target(problem, receiver, visited, *np.array(batch).T)._run(search)
    except InputError:
        raise
    except RunError as error:
        raise RunError(f"attack '{name}' failed: {error}") from error
    except Exception as error:
        raise RunError(f"attack '{name}' crashed: {error!r}") from error
