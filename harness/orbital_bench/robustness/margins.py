"""How low an attack can push each trial's margin."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.robustness import losses
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.runner import AttackRunner
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.seeds import seed_from

STEPS = 10


class Worst(NamedTuple):
    inputs: Tensor
    margins: Tensor
    """The plain model's logit margins there."""
    changes: Tensor | None
    """Under a threat at the electrodes, the microvolts added to the recorded signal to make those inputs."""


def worst_case(
    net: nn.Module, x: Tensor, y: Tensor, threat: Threat, seed: int = 0, electrodes: Electrodes | None = None
) -> Worst:
    """For every trial, right or wrong, the worst input found.

    Each trial gets its own perturbation, also under a universal threat.
    """
    threat = threat.model_copy(update={"universal": False})
    with seeded(seed_from(seed, "margins"), x.device), full_precision(x.device):
        runner = AttackRunner.prepare(net, x, y, threat, seed_from(seed), electrodes=electrodes)
        lowest = runner.lowest("margin", partial(lower_margins, steps=STEPS), np.arange(len(x)), points=True)
        inputs = torch.empty_like(runner.problem.region.x)
        changes = torch.empty_like(runner.problem.region.unchanged) if threat.at_electrodes else None
        for trial, point in lowest.points.items():
            region = runner.problem.region[y.new_tensor([trial])]
            changed = region.changed(point[None])
            inputs[trial] = region.judged(changed)[0]
            if changes is not None:
                changes[trial] = region.tightened(changed)[0]
        return Worst(inputs, -losses.lead(plain_outputs(runner.logits_net, inputs), y), changes)
