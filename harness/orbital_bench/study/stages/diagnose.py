"""Look closer at a confirmed decoder: its margins, its gradients and its accuracy at other radii."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from orbital_bench.artefact import Artefact
from orbital_bench.robustness.ascent import lower_margins
from orbital_bench.robustness.contest import Contest
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.margins import worst_case
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.target import input_gradient
from orbital_bench.robustness.threat import Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.study.cell import Cell
from orbital_bench.study.stages.tensors import decoder_on, labelled

# For each rival class. A decoder is nearly linear within these radii, so more steps find little.
STEPS = 4
MARGIN_ATTACK = partial(lower_margins, steps=STEPS)


def diagnose(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    threat: Threat,
    radii: Sequence[float],
    example: bool,
) -> Artefact:
    """`radii` are multiples of the threat's, in rising order."""
    fold = cell.fold(inputs)
    net, outcomes = decoder_on(inputs["decoder"], device).net, Outcomes.from_artefact(inputs["outcomes"])
    (x, y), threat, seed = (
        labelled(fold.test, device),
        threat.bound_to(fold.layout),
        cell.seed_for("diagnose"),
    )
    with seeded(seed, x.device), full_precision(x.device):
        contest = Contest.prepare(net, x, y, threat, seed)
        margins = contest.lowest("margin", MARGIN_ATTACK, np.arange(len(x))).margins
        arrays = {
            "margins": margins,
            "gradient_rms": gradient_rms(contest),
            "standing": standing_by_radius(contest, outcomes, radii),
        }
        if example:
            arrays |= _example(net, contest, outcomes, margins)
    return Artefact(arrays, {"radii": list(radii), "steps": STEPS})


def gradient_rms(contest: Contest) -> np.ndarray:
    """Of each clean trial's cross-entropy, with respect to its samples."""
    arena = contest.arena
    rows = max(1, arena.pace.samples // arena.region.x[0].numel())

    def of_batch(x: Tensor, y: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        losses = nn.functional.cross_entropy(arena.model(x), y, reduction="none")
        return input_gradient(losses, x, torch.ones_like(losses)).square().mean((1, 2)).sqrt()

    return torch.cat(list(map(of_batch, arena.region.x.split(rows), arena.y.split(rows)))).cpu().numpy()


def standing_by_radius(contest: Contest, outcomes: Outcomes, radii: Sequence[float]) -> np.ndarray:
    """`(radii, trials)`: correct, and not known to break within that radius.

    A break holds for every larger radius, so the rows only fall. Confirmation has settled the threat's own
    radius: below it only the trials that it broke are attacked, and above it only the others.
    """
    region = contest.arena.region
    standing, rows = outcomes.clean, []
    for multiple in radii:
        if multiple >= 1:
            standing = standing & outcomes.union
        if multiple != 1:
            eps = multiple * region.threat.eps
            scaled = replace(
                region,
                threat=region.threat.model_copy(update={"eps": eps}),
                ball=replace(region.ball, eps=eps),
            )
            at_radius = replace(contest, arena=replace(contest.arena, region=scaled))
            trials = np.flatnonzero(standing if multiple > 1 else standing & ~outcomes.union)
            standing = standing & ~at_radius.judged("margin", MARGIN_ATTACK, trials)
        rows.append(standing)
    return np.array(rows)


def _example(
    net: nn.Module, contest: Contest, outcomes: Outcomes, margins: np.ndarray
) -> dict[str, np.ndarray]:
    """A typical broken trial, or failing that a typical correct one: that of the median margin."""
    broken = outcomes.clean & (margins < 0)
    trials = np.flatnonzero(broken if broken.any() else outcomes.clean)
    if not len(trials):
        return {}
    trial = int(trials[np.argsort(margins[trials])[len(trials) // 2]])
    x, y = contest.arena.region.x[[trial]], contest.arena.y[[trial]]
    attacked, _ = worst_case(net, x, y, contest.arena.region.threat)
    answer = int(plain_outputs(contest.plain, attacked).argmax())
    return {
        "example/signals": torch.cat([x, attacked]).cpu().numpy(),
        "example/trial": np.array([trial]),
        "example/answers": np.array([outcomes.predictions[trial], answer]),
    }
