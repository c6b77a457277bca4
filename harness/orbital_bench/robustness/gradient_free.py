"""The attacks that need no gradient. The harness falls back on them when a model's gradients are unusable."""

import math

import numpy as np
import torch
from torch import Tensor

from orbital_bench.robustness import losses
from orbital_bench.robustness.ball import per_trial
from orbital_bench.robustness.target import Target


def noise(target: Target, draws: int) -> None:
    """Random perturbations that spend the whole radius."""
    for _ in range(draws):
        ball = target.ball
        target.propose(ball.ascend_(target.x.clone(), target.random_start() - target.x, ball.eps))
        target.drop()
        if not target:
            return


def square(target: Target, queries: int) -> None:
    """Square (Andriushchenko et al. 2020) for signals: rewrite a random patch, and keep it if that helps.

    A patch is a span of time on adjacent channels, and shrinks as the queries run out. It is filled with a
    square wave of random frequency and phase, because a decoder's filters ignore flat patches.
    """
    channels, samples = target.x.shape[1:]
    # Every sample is at plus or minus this, so every query lies on the ball's surface.
    height = target.ball.eps / (1 if target.ball.norm == "linf" else math.sqrt(channels * samples))
    time = torch.arange(samples).to(target.x)
    channel = torch.arange(channels).to(target.x)
    draws = torch.from_numpy(np.stack([rng.random((queries, 4)) for rng in target.generators])).to(target.x)
    points = target.x.clone()
    best = target.x.new_full((len(target),), -torch.inf)
    for query in range(queries):
        top, start, frequency, phase = draws[:, query, :, None].unbind(1)
        # The first query covers the trial. Then the patch's area falls from a quarter to a 256th.
        side = 2 ** -(1 + 3 * query / queries) if query else 1
        patch = _span(channel, top, side / 2 if query else 1)[:, :, None] & _span(time, start, side)[:, None]
        cycles = (samples / 2) ** frequency * time / samples + phase
        wave = torch.where(cycles.frac() < 0.5, height, -height).to(points.dtype)
        candidates = torch.where(patch, target.x + wave[:, None], points)
        logits = target.logits(candidates)
        target.propose(candidates, logits)
        lead = losses.lead(logits, target.y)
        # Ties are accepted, so that the search can cross the plateaus of a model that rounds.
        points, best = candidates.where(per_trial(lead >= best), points), lead.fmax(best)
        points, best, draws = target.drop(points, best, draws)
        if not target:
            return


def _span(positions: Tensor, place: Tensor, share: float) -> Tensor:
    """For each row, a run over `share` of the positions, which wraps round so that all are equally likely."""
    count = len(positions)
    return (positions - (place * count).floor()) % count < max(1, round(share * count))
