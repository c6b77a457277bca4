"""The inputs that a threat allows around some trials.

Attacks only ever search a plain ball. `realise` maps that ball into the threat's set, differentiably,
so every attack works under every threat. `contains` checks the result without trusting that map.

A threat changes the network's inputs, or the recorded signal. At the electrodes the ball is centred on zero
and holds changes in microvolts, which the front end then turns into the network's inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from orbital_bench.errors import InputError
from orbital_bench.robustness.ball import ROUNDINGS, SLACK, Ball, per_trial
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.threat import Threat

# Band-pass filtering raises a perturbation's peaks above an ℓ∞ radius. Scaling the whole of it down would
# waste a third of the radius, so the peaks are flattened first, in this many rounds.
LEVELLING_ROUNDS = 12


@dataclass(frozen=True)
class Region:
    threat: Threat
    x: Tensor
    """The network's clean inputs."""
    ball: Ball
    """What attacks search. Under a plain threat it is centred on `x`, and `realise` changes nothing."""
    gain: Tensor | None = None
    """`(trials, channels, 1)`: what scales each channel's perturbation; zero where it may not be touched."""
    passband: Tensor | None = None
    electrodes: Electrodes | None = None

    @classmethod
    def around(cls, x: Tensor, threat: Threat, electrodes: Electrodes | None = None) -> Self:
        """Where the attacker may pick channels, all stay open until `on_best_channels` is called."""
        centre = x = x.detach().contiguous()
        if not threat.at_electrodes:
            electrodes = None
        elif electrodes is None:
            raise InputError(
                f"a radius of {threat.eps:g} µV is at the electrodes, but these are a network's inputs, "
                "with no front end; give a decoder and its recordings, or a bare number in the inputs' unit"
            )
        else:
            centre = x.new_zeros(*x.shape[:2], electrodes.span.samples)
            threat = threat.model_copy(update={"rate": electrodes.span.rate})
        threat.check(*centre.shape[1:])
        gain = passband = None
        if threat.relative:
            gain = x.std(2, correction=0, keepdim=True)
            centre = (x / gain).nan_to_num(0, 0, 0)
        if isinstance(threat.channels, tuple):
            allowed = x.new_tensor([channel in threat.channels for channel in range(x.shape[1])])
            gain = allowed.view(1, -1, 1).expand(len(x), -1, -1) * (1 if gain is None else gain)
        elif threat.channels and gain is None:
            gain = x.new_ones(*x.shape[:2], 1)
        if threat.band:
            passband = x.new_tensor(threat.passband(centre.shape[2]))
        return cls(threat, x, Ball(centre, threat.norm, float(threat.eps)), gain, passband, electrodes)

    @property
    def unchanged(self) -> Tensor:
        """What the threat changes, before it does."""
        return self.x if self.electrodes is None else self.ball.centre

    @property
    def is_plain(self) -> bool:
        """Whether the points of the ball are the network's inputs themselves."""
        return self.gain is None and self.passband is None and self.electrodes is None

    def with_radius(self, eps: float) -> Self:
        return replace(self, threat=self.threat.with_radius(eps), ball=replace(self.ball, eps=float(eps)))

    def on_best_channels(self, scores: Tensor) -> Self:
        """Allow only the `threat.channels` highest of each row of scores. One row may serve all trials."""
        assert self.gain is not None and isinstance(self.threat.channels, int)
        picked = torch.zeros_like(scores).scatter_(1, scores.topk(self.threat.channels).indices, 1)
        return replace(self, gain=self.gain * picked[..., None])

    def __getitem__(self, rows: Tensor) -> Self:
        return self.taking(lambda tensor: tensor.index_select(0, rows))

    def taking(self, take: Callable[[Tensor], Tensor]) -> Self:
        """The region around fewer trials. `take` selects their rows from a tensor."""
        ball = replace(self.ball, centre=take(self.ball.centre))
        x = ball.centre if self.x is self.ball.centre else take(self.x)
        gain = None if self.gain is None else take(self.gain)
        electrodes = None if self.electrodes is None else self.electrodes.taking(take)
        return replace(self, x=x, ball=ball, gain=gain, electrodes=electrodes)

    def realise(self, points: Tensor) -> Tensor:
        """The network's inputs for these points of the ball."""
        changed = self.changed(points)
        return changed if self.electrodes is None else self.electrodes.inputs(changed)

    def judged(self, changed: Tensor) -> Tensor:
        """The network's inputs for what `changed` gave: strictly inside, and through the real front end."""
        changed = self.tightened(changed)
        return changed if self.electrodes is None else self.electrodes.real_inputs(changed)

    def changed(self, points: Tensor) -> Tensor:
        """What the threat makes of `unchanged` at these points of the ball."""
        if self.gain is None and self.passband is None:
            return points
        change = points - self.ball.centre
        if self.passband is not None:
            filtered = self._filtered(change)
            # Straight-through: the gradient of the levelling would point only at the highest peaks.
            change = filtered + (self._levelled(filtered.detach(), change.detach()) - filtered.detach())
        return self.unchanged + (change if self.gain is None else change * self.gain)

    def contains(self, inputs: Tensor) -> Tensor:
        """Whether the threat allows each of these in place of `unchanged`, to within rounding."""
        if self.gain is None and self.passband is None:
            return self.ball.contains(inputs)
        change = inputs - self.unchanged
        rounding = ROUNDINGS * torch.finfo(inputs.dtype).eps * self.unchanged.abs()
        used = (change.abs() - rounding).clamp(min=0)
        if self.gain is not None:
            used = torch.where(used == 0, 0, used / self.gain)
        allowed = self.ball.length(used) <= self.threat.eps * (1 + SLACK)
        if isinstance(self.threat.channels, int):
            allowed &= change.ne(0).any(2).sum(1) <= self.threat.channels
        if self.passband is not None:
            leak = (change - self._filtered(change)).norm(dim=2)
            allowed &= (leak <= SLACK * change.norm(dim=2) + rounding.norm(dim=2)).all(1)
        return allowed

    def tightened(self, inputs: Tensor) -> Tensor:
        """Pull inputs strictly inside the radius, so that no break relies on the tolerance of `contains`."""
        x = self.unchanged.double()
        change = inputs - x
        if self.threat.norm == "linf":
            limit = self.threat.eps if self.gain is None else self.threat.eps * self.gain.double()
            change = change.clamp_(-limit, limit)  # type: ignore[arg-type]
        else:
            used = change if self.gain is None else (change / self.gain).nan_to_num(0, 0, 0)
            change *= per_trial((self.threat.eps / self.ball.length(used)).clamp(max=1))
        rounded = (x + change).to(inputs.dtype)
        return torch.where((rounded - x).abs_() > change.abs_(), rounded.nextafter(self.unchanged), rounded)

    def enclosing_radii(self) -> Tensor:
        """For each trial, the radius of a plain ball that holds all that the threat allows."""
        radii = torch.full((len(self.x),), self.threat.eps, dtype=torch.float64, device=self.x.device)
        return radii * self.x.std(2, correction=0).amax(1) if self.threat.relative else radii

    def _filtered(self, change: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(change) * self.passband, change.shape[2])

    def _levelled(self, filtered: Tensor, change: Tensor) -> Tensor:
        """A signal in the band, near `filtered`, whose norm is at most that of `change`."""
        if self.threat.norm == "l2":
            return filtered
        limit = per_trial(self.ball.length(change))
        # ADMM for the signal in both the band and the cube that is nearest to twice `filtered`.
        clipped, excess = (2 * filtered).clamp(-limit, limit), torch.zeros_like(filtered)
        for _ in range(LEVELLING_ROUNDS):
            levelled = 0.4 * filtered + 0.8 * self._filtered(clipped - excess)
            excess += levelled
            clipped = excess.clamp(-limit, limit)
            excess -= clipped
        return levelled * (limit / levelled.abs().amax(2, keepdim=True)).nan_to_num(0).clamp(max=1)
