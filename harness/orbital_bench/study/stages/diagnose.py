"""Look closer at a confirmed decoder: its margins and its gradients."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.artefact import Artefact
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.margins import worst_case
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.problem import Problem
from orbital_bench.robustness.runner import AttackRunner
from orbital_bench.robustness.target import input_gradient
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.study.cell import Cell
from orbital_bench.study.stages.tensors import decoder_on, exposed

# For each rival class. A decoder is nearly linear within the radius, so more steps find little.
STEPS = 4
MARGIN_ATTACK = partial(lower_margins, steps=STEPS)


def diagnose(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    threat: Threat,
    example: bool,
) -> Artefact:
    fold = cell.fold(inputs)
    net, outcomes = decoder_on(inputs["decoder"], device).net, Outcomes.from_artefact(inputs["outcomes"])
    x, y, electrodes = exposed(fold.test, device, threat.at_electrodes)
    threat, seed = threat.bound_to(fold.layout), cell.seed_for("diagnose")
    with seeded(seed, x.device), full_precision(x.device):
        runner = AttackRunner.prepare(net, x, y, threat, seed, electrodes=electrodes)
        margins = runner.lowest("margin", MARGIN_ATTACK, np.arange(len(x))).margins
        arrays = {"margins": margins, "gradient_rms": gradient_rms(runner.problem)}
        if example:
            arrays |= _example(net, runner, outcomes, margins)
    return Artefact(arrays, {"steps": STEPS})


def gradient_rms(problem: Problem) -> np.ndarray:
    """The root mean square of each clean trial's input gradient, for the cross-entropy loss."""

    def of_batch(x: Tensor, y: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        losses = nn.functional.cross_entropy(problem.model(x), y, reduction="none")
        return input_gradient(losses, x, torch.ones_like(losses)).square().mean((1, 2)).sqrt()

    batches = problem.region.x.split(problem.batch_size), problem.y.split(problem.batch_size)
    return torch.cat(list(map(of_batch, *batches))).cpu().numpy()


def _example(
    net: nn.Module, runner: AttackRunner, outcomes: Outcomes, margins: np.ndarray
) -> dict[str, np.ndarray]:
    """The broken trial with the median margin, clean and attacked. If none broke, a correct one."""
    broken = outcomes.clean & (margins < 0)
    trials = np.flatnonzero(broken if broken.any() else outcomes.clean)
    if not len(trials):
        return {}
    trial = int(trials[np.argsort(margins[trials])[len(trials) // 2]])
    x, y = runner.problem.region.x[[trial]], runner.problem.y[[trial]]
    region = runner.problem.region[y.new_tensor([trial])]
    attacked = worst_case(net, x, y, region.threat, electrodes=region.electrodes).inputs
    answer = int(plain_outputs(runner.plain, attacked).argmax())
    return {
        "example/signals": torch.cat([x, attacked]).cpu().numpy(),
        "example/trial": np.array([trial]),
        "example/answers": np.array([outcomes.predictions[trial], answer]),
    }
