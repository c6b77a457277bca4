"""How low an attack can push each trial's margin."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.robustness import losses
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.contest import Contest
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.seeds import seed_from

STEPS = 10


def worst_case(net: nn.Module, x: Tensor, y: Tensor, threat: Threat, seed: int = 0) -> tuple[Tensor, Tensor]:
    """For every trial, right or wrong, the worst input found and the plain model's logit margin there.

    Each trial gets its own perturbation, also under a universal threat.
    """
    with seeded(seed_from(seed, "margins"), x.device), full_precision(x.device):
        contest = Contest.prepare(net, x, y, threat.model_copy(update={"universal": False}), seed_from(seed))
        record = contest.lowest(
            "margin", partial(lower_margins, steps=STEPS), np.arange(len(x)), keep_points=True
        )
        inputs = torch.empty_like(contest.arena.region.x)
        for trial, point in record.points.items():
            region = contest.arena.region[y.new_tensor([trial])]
            inputs[trial] = region.tightened(region.realise(point[None]))[0]
        return inputs, -losses.lead(plain_outputs(contest.logits_net, inputs), y)
