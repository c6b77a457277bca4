"""Prepares a decoder and its trials for attack, and runs attacks on them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.decoder.copying import frozen_copy
from orbital_bench.decoder.fast_path import fast_path, is_kernel
from orbital_bench.errors import InputError, RunError
from orbital_bench.robustness import universal
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.judge import Breaks, Judge, LowestMargins, outputs_of, plain_outputs
from orbital_bench.robustness.logits import giving_logits
from orbital_bench.robustness.problem import Classifier, Labelled, Problem
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.target import Search, Target, run_search
from orbital_bench.robustness.threat import Threat
from orbital_bench.seeds import seed_from


class BatchLimits(NamedTuple):
    samples: int
    activations: int
    """How many numbers the model may save for the backward pass."""
    judge_every: int


# A CPU judges every step, so that broken trials leave the batch at once. A GPU needs large batches to be
# busy, and stalls whenever results are copied to the host.
CPU = BatchLimits(samples=2**21, activations=2**24, judge_every=1)
GPU = BatchLimits(samples=2**25, activations=2**29, judge_every=25)


@dataclass(frozen=True)
class AttackRunner:
    plain: nn.Module
    """The judge's own copy of the decoder, which no attack ever sees."""
    outputs: Tensor
    """Its outputs for the clean trials."""
    logits_net: nn.Module
    """The decoder without its final softmax, if it has one."""
    has_kernel: bool
    problem: Problem
    training: Problem | None = None
    """The trials that a universal perturbation is fitted on. None under any other threat."""
    breaks: dict[str, Breaks] | None = None
    """If given, it receives what `broken` finds. Read it with `breaks_of`."""

    @classmethod
    def prepare(
        cls,
        net: nn.Module,
        x: Tensor,
        y: Tensor,
        threat: Threat,
        seed: int,
        training: Labelled | None = None,
        sources: Mapping[str, nn.Module] | None = None,
        electrodes: Electrodes | None = None,
    ) -> Self:
        region = Region.around(x, threat, electrodes)
        plain = frozen_copy(net)
        outputs = plain_outputs(plain, region.x)
        if not outputs.isfinite().all():
            trial = int(outputs.isfinite().all(1).int().argmin())
            raise RunError(f"the model's output for clean trial {trial} is not finite; check its weights")
        logits_net = giving_logits(plain, x, outputs)
        accelerator = fast_path(logits_net, x)
        model, limits = _classifier(accelerator), CPU if x.is_cpu else GPU
        problem = Problem(
            model=model,
            batch_size=batch_size(model, region.x, limits),
            sources={name: _classifier(fast_path(source, x)) for name, source in (sources or {}).items()},
            region=region,
            y=y,
            classes=outputs.shape[1],
            seed=seed,
            # From a trial's own samples, so that neither its position nor its neighbours change its outcome.
            trial_seeds=[seed_from(hashlib.sha256(trial).hexdigest()) for trial in region.x.cpu().numpy()],
            judge_every=limits.judge_every,
            # A kernel is a pure function of its input. An unknown module may not be.
            stop_at_repeats=type(accelerator) is not Accelerator and limits.judge_every == 1,
        )
        if not threat.universal:
            if isinstance(threat.channels, int):
                problem = _on_best_channels(problem, _channel_scores(problem, threat.channels))
            return cls(plain, outputs, logits_net, is_kernel(accelerator), problem)
        if training is None:
            raise InputError("a universal threat is fitted on training trials; give `training=(x, y)`")
        fitting = replace(
            problem, region=Region.around(training.x, threat, training.electrodes), y=training.y
        )
        if isinstance(threat.channels, int):
            scores = _channel_scores(fitting, threat.channels).mean(0, keepdim=True)
            problem, fitting = _on_best_channels(problem, scores), _on_best_channels(fitting, scores)
        return cls(plain, outputs, logits_net, is_kernel(accelerator), problem, fitting)

    def broken(self, name: str, search: Search, trials: np.ndarray, runs: int = 1) -> np.ndarray:
        """Attack the trials with these indices. Returns, for every trial, whether the judge found a break."""
        breaks = self.breaks_of(name)
        if self.training is not None and len(trials):
            search = universal.adding(universal.fit_perturbation(self.training, name, search, runs))
            # The name is the seed, so every attack's perturbation meets a trial at the same time offset.
            name, runs = "offset", 1
        judge = Judge(self.plain, self.problem.region, self.problem.y, breaks)
        run_search(self.problem, name, search, trials, judge, runs)
        return judge.done

    def breaks_of(self, name: str) -> Breaks | None:
        """One break of a trial is enough, so attacks pool theirs. Universal perturbations cannot be mixed."""
        return None if self.breaks is None else self.breaks.setdefault(name if self.training else "", {})

    def lowest(self, name: str, search: Search, trials: np.ndarray, points: bool = False) -> LowestMargins:
        """The lowest margins that a search reaches on the fast model, unjudged; with `points`, also where."""
        lowest = LowestMargins(len(self.problem.y), keep_points=points)
        run_search(self.problem, name, search, trials, lowest)
        return lowest


def batch_size(model: Classifier, x: Tensor, limits: BatchLimits) -> int:
    # Both counts include the weights, so their difference is one trial's activations.
    activations = _saved_for_backward(model, x[[0, 0]]) - _saved_for_backward(model, x[[0]])
    return max(1, min(limits.samples // x[0].numel(), limits.activations // max(1, activations)))


def _saved_for_backward(model: Classifier, x: Tensor) -> int:
    sizes = []

    def count(saved: Tensor) -> Tensor:
        sizes.append(saved.numel())
        return saved.detach()

    with torch.enable_grad(), saved_tensors_hooks(count, lambda saved: saved):
        model(x.requires_grad_())
    return sum(sizes)


def _classifier(accelerator: Accelerator) -> Classifier:
    model = accelerator.frozen()
    return partial(outputs_of, model) if type(accelerator) is Accelerator else model


def _on_best_channels(problem: Problem, scores: Tensor) -> Problem:
    return replace(problem, region=problem.region.on_best_channels(scores))


def _channel_scores(problem: Problem, count: int) -> Tensor:
    """How much each channel could lower the margin to the nearest rival class, if the model were linear."""
    scores = []

    def measure(target: Target) -> None:
        leads, gradients = target.rival_gradients(target.x)
        order = 1 if target.ball.norm == "linf" else 2
        norms = torch.stack([gradient.nan_to_num(0, 0, 0).norm(order, dim=2) for gradient in gradients])
        gains = target.ball.eps * norms.topk(count).values.norm(order, dim=2)
        scores.append(norms[(leads + gains).argmax(0), torch.arange(len(target))])
        target.propose(target.x)

    run_search(problem, "channels", measure, np.arange(len(problem.y)), LowestMargins(len(problem.y)))
    return torch.cat(scores)
