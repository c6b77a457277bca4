"""What a decoder listens to: where its gradient lies, and what it answers once a band is removed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real

import numpy as np
import torch
from scipy.fft import dct, idct
from torch import Tensor, nn

from orbital_bench.data.trials import Trials
from orbital_bench.decoder.copying import frozen_copy
from orbital_bench.decoder.fast_path import TOLERANCE, fast_path
from orbital_bench.errors import InputError
from orbital_bench.robustness import losses
from orbital_bench.robustness.bands import Band, PassBand, outside_bands, usual_bands
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.judge import CPU_BATCH, GPU_BATCH, outputs_of, plain_outputs
from orbital_bench.robustness.listening import OUTSIDE, Gradient, Sensitivity
from orbital_bench.robustness.logits import giving_logits
from orbital_bench.robustness.target import input_gradient
from orbital_bench.robustness.torch_state import full_precision, seeded

MOST_AT_ELECTRODES = 100
"""The front end costs more than most networks, so only this many trials go through it, evenly spaced."""


def sensitivity_on(net: nn.Module, trials: Trials, device: str | torch.device = "cpu") -> Sensitivity:
    """Also at the electrodes, if the trials have origins for which a microvolt has a meaning."""
    chain, electrodes = trials.preprocessing, None
    with suppress(InputError):
        electrodes = Electrodes.of(trials, device)
    measured = sensitivity(
        net,
        torch.from_numpy(trials.x).to(device),
        torch.from_numpy(trials.y),
        trials.layout.rate,
        band=chain.band if chain else None,
        channels=trials.layout.channels,
        start=chain.start if chain else None,
        electrodes=electrodes,
    )
    return measured.among(trials.layout.chosen_from) if trials.layout.chosen_from else measured


@torch.inference_mode(False)
def sensitivity(
    net: nn.Module,
    x: Tensor,
    y: Tensor,
    rate: float,
    *,
    band: PassBand | None = None,
    channels: Sequence[str] | None = None,
    start: float | None = None,
    electrodes: Electrodes | None = None,
) -> Sensitivity:
    """`x` holds the network's inputs, which were filtered to `band` and start `start` s after the cue."""
    samples, band = x.shape[2], _checked_band(band, rate)
    names = _checked_names(channels, x.shape[1])
    removals = {one.name: [one] for one in usual_bands(rate, samples)}
    if outside := outside_bands(band, rate, samples):
        removals[OUTSIDE] = outside
    with seeded(0, x.device), full_precision(x.device):
        plain = frozen_copy(net)
        plain = giving_logits(plain, x, plain_outputs(plain, x[:8]))
        fast = fast_path(plain, x).frozen()
        batches = x.detach().split(max(1, (CPU_BATCH if x.is_cpu else GPU_BATCH) // x[0].numel()))
        predictions = np.concatenate([_answers(fast, plain, batch) for batch in batches])
        without: dict[str, list[np.ndarray]] = defaultdict(list)
        for batch in batches:
            # The cosine transform mirrors the window. A Fourier transform would join its ends in a step.
            cosines = dct(batch.cpu().numpy())
            for name, bands in removals.items():
                rest = torch.from_numpy(idct(cosines * _kept(bands, rate, samples), overwrite_x=True))
                without[name].append(_answers(fast, plain, rest.to(batch)))
        at_inputs, at_electrodes, notes = _gradients(fast, batches, rate, start or 0.0, electrodes)
    if at_inputs and at_electrodes:
        notes += [
            f"{name} takes nearly all the sensitivity at the electrodes because the front end amplifies it; "
            "check whether that electrode is flat"
            for name, before, after in zip(names, at_inputs.by_channel, at_electrodes.by_channel, strict=True)
            if after > 0.99 > 2 * before
        ]
    for side, edge in zip(("below", "above"), band or (), strict=False):
        if edge and side not in [one.name for one in outside]:
            notes.append(
                f"a window of {samples / rate:.3g} s cannot tell what lies {side} {edge:g} Hz from the band "
                "itself, so that side is not tested"
            )
    return Sensitivity(
        rate=float(rate),
        samples=samples,
        band=band,
        channels=names,
        start=start,
        labels=y.cpu().numpy(),
        predictions=predictions,
        without={name: np.concatenate(parts) for name, parts in without.items()},
        at_inputs=at_inputs,
        at_electrodes=at_electrodes,
        notes=tuple(notes),
    )


def _kept(bands: Sequence[Band], rate: float, samples: int) -> np.ndarray:
    # A cosine that lies on an edge belongs above it, whatever the rounding.
    hertz = (np.arange(samples) + 1e-6) * rate / (2 * samples)
    return ~np.any([(band.low <= hertz) & (hertz < band.high) for band in bands], axis=0)


@torch.no_grad()
def _answers(fast: nn.Module, plain: nn.Module, x: Tensor) -> np.ndarray:
    """The network itself decides where a kernel's rounding could."""
    logits = outputs_of(fast, x).clone()
    best, second = logits.topk(2).values.T
    if (close := ~(best - second > 2 * TOLERANCE * logits.abs().max())).any():
        logits[close] = outputs_of(plain, x[close])
    return logits.argmax(1).masked_fill(logits.isnan().any(1), -1).cpu().numpy()


def _gradients(
    fast: nn.Module, batches: Sequence[Tensor], rate: float, start: float, electrodes: Electrodes | None
) -> tuple[Gradient | None, Gradient | None, list[str]]:
    """Of the margin between the decoder's answer and its runner-up, at the inputs and at the electrodes."""
    inputs, recorded, done = _Energy(), _Energy(), 0
    stride = math.ceil(sum(map(len, batches)) / MOST_AT_ELECTRODES)
    for batch in batches:
        try:
            with torch.enable_grad():
                x = batch.clone().requires_grad_()
                logits = outputs_of(fast, x)
                leads = losses.lead(logits, logits.argmax(1))
            gradient = input_gradient(leads, x, torch.ones_like(leads))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).partition(". ")[0]
            return None, None, [f"the network cannot be differentiated ({cause}), so only bands are removed"]
        inputs.add(gradient)
        picked = np.flatnonzero((done + np.arange(len(x))) % stride == 0)
        if electrodes and len(picked):
            recorded.add(_at_electrodes(electrodes, done + picked, gradient[picked]))
        done += len(batch)
    if not inputs.trials:
        return None, None, ["the network's gradient is zero or not finite, so only bands are removed"]
    notes = ["trials whose gradient is zero or not finite are left out of the shares"] * (
        inputs.trials < done
    )
    if not (electrodes and recorded.trials):
        return inputs.shares(rate, start), None, notes
    span = electrodes.span
    return inputs.shares(rate, start), recorded.shares(span.rate, start - span.seconds[0]), notes


@torch.enable_grad()
def _at_electrodes(electrodes: Electrodes, trials: np.ndarray, at_inputs: Tensor) -> Tensor:
    """Carries these trials' gradients back through the front end."""
    shape = *at_inputs.shape[:2], electrodes.span.samples
    change = torch.zeros(shape, device=at_inputs.device, requires_grad=True)
    inputs = electrodes.taking(lambda rows: rows[trials]).inputs(change)
    return input_gradient(inputs, change, at_inputs.to(inputs))


class _Energy:
    """Sums the energy of gradients by frequency, by time and by channel. Every trial weighs the same."""

    def __init__(self) -> None:
        self.trials = 0
        self.sums: list[Tensor] = []

    def add(self, gradients: Tensor) -> None:
        # Scaled before they are squared, which would overflow or vanish for inputs in volts.
        peaks = gradients.abs().amax((1, 2), keepdim=True)
        usable = (peaks.isfinite() & (peaks > 0)).flatten()
        if not usable.any():
            return
        unit = (gradients / peaks)[usable]
        unit /= torch.linalg.vector_norm(unit, dim=(1, 2), keepdim=True)
        spectrum = torch.view_as_real(torch.fft.rfft(unit)).square().sum((0, 1)).sum(1)
        energy = unit.square().sum(0)
        sums = [one.double().cpu() for one in (spectrum, energy.sum(0), energy.sum(1))]
        self.sums = list(map(torch.add, self.sums, sums)) or sums
        self.trials += len(unit)

    def shares(self, rate: float, start: float) -> Gradient:
        spectrum, by_time, by_channel = (one.numpy() for one in self.sums)
        samples = len(by_time)
        hertz = ((np.arange(len(spectrum) + 1) - 0.5) * rate / samples).clip(0, rate / 2)
        # The bins at zero and at half the rate are half as wide, and have no mirror image to count.
        spectrum = spectrum * np.diff(hertz)
        seconds = start + np.arange(samples + 1) / rate
        return Gradient(
            hertz, spectrum / spectrum.sum(), seconds, by_time / by_time.sum(), by_channel / by_channel.sum()
        )


def _checked_band(band: object, rate: object) -> PassBand | None:
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise InputError(f"rate: expected the trials' samples per second, such as 250, not {rate!r}")
    if band is None:
        return None
    edges = list(band) if isinstance(band, tuple | list | np.ndarray) else []
    if len(edges) == 2 and all(edge is None or isinstance(edge, Real) for edge in edges):
        low, high = (float(edge) if edge else None for edge in edges)
        if 0 <= (low or 0) < (high or float(rate) / 2) <= float(rate) / 2:
            return (low, high) if low or high else None
    raise InputError(
        f"band: expected the filter's edges in Hz, rising and up to {float(rate) / 2:g}, "
        f"such as (4, 38) or (1, None), not {band!r}"
    )


def _checked_names(channels: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if channels is None:
        return tuple(map(str, range(count)))
    if isinstance(channels, str) or len(channels) != count:
        raise InputError(f"channels: give a list with a name for each of the {count} channels, in order")
    return tuple(map(str, channels))
