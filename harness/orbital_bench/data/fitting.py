"""The fixed scale and the alignment that are fitted once, on training or calibration trials."""

from collections import Counter
from dataclasses import replace
from typing import Self

import numpy as np

from orbital_bench.data import signals
from orbital_bench.data.inventory import Inventory, Omissions
from orbital_bench.data.trials import Trials
from orbital_bench.errors import InputError
from orbital_bench.options import Options

DEAD = 1e-3
"""A channel this far below the others was dead in these trials. Scaled up, it would drown them later."""


class Mixing(Options):
    matrix: tuple[tuple[float, ...], ...]
    """It multiplies each cut window, `(channels, samples)`, from the left."""
    fitted_on: str
    """Which trials, in words."""

    @classmethod
    def of(cls, matrix: np.ndarray, fitted_on: str) -> Self:
        return cls(matrix=tuple(map(tuple, matrix.tolist())), fitted_on=fitted_on)

    def agrees_with(self, other: "Mixing | None") -> bool:
        """As two machines' fits to the same trials do."""
        own = np.array(self.matrix)
        return other is not None and np.allclose(other.matrix, own, rtol=0, atol=1e-4 * np.abs(own).max())


def fit(trials: Trials) -> np.ndarray:
    """The matrix that their chain asks for. It reads no labels, and silences a channel that is flat."""
    chain, x = trials.preprocessing, trials.x
    assert chain
    # Without a high-pass, offsets would otherwise outweigh the signal.
    centred = (trial - trial.mean(axis=1, keepdims=True, dtype=np.float64) for trial in x)
    covariance = sum(trial @ trial.T for trial in centred) / x[:, 0].size
    deviations = np.sqrt(np.diag(covariance))
    live = deviations > max(signals.DEVIATION_FLOOR, DEAD * np.median(deviations))
    if not live.any():
        raise InputError(f"every channel is flat in the {len(x)} trials that the front end is fitted on")
    scale = np.diag(live / (np.where(live, deviations, 1) if chain.scale == "fixed" else 1))
    return signals.whitening(scale @ covariance @ scale) @ scale if chain.alignment else scale


def calibrated(trials: Trials, whose: str) -> Trials:
    """One subject's trials, each day's mixed by what its first ones give. Those are used for nothing else."""
    assert trials.preprocessing
    count, parts, matrices, spent = trials.preprocessing.calibration_trials, [], {}, {}
    signatures = []
    for day in dict.fromkeys(trials.day.tolist()):
        rows = np.flatnonzero(trials.day == day)
        first, later = trials.take(rows[:count]), rows[count:]
        end = first.onset[-1] + trials.layout.samples
        later = later[(trials.run[later] != first.run[-1]) | (trials.onset[later] >= end)]
        if not len(later):
            raise InputError(
                f"{whose}: day {day} has {len(rows)} trials, and none is left once {count} have calibrated; "
                "lower `preprocessing.calibration_trials`"
            )
        if len(same := signals.shared_rows(trials.signature, first.signature)) > len(first):
            copy = np.setdiff1d(same[:, 0], rows[:count])[0]
            raise InputError(
                f"{whose}: day {trials.day[copy]}, run {trials.run[copy]} repeats calibration trials of "
                f"day {day}; leave the copy out"
            )
        matrices[day] = fit(first)
        signatures.append(signals.channel_signatures(first.mixed(matrices[day]).x, trials.layout.channels))
        parts.append(trials.take(later).mixed(matrices[day]))
        spent[day] = Omissions(ignored=Counter({"calibration trial": len(rows) - len(later)}))
    inventory = Inventory.total([trials.inventory, Inventory(days=spent)])
    return replace(
        Trials.join(parts),
        calibrations=matrices,
        calibration_signatures=np.concatenate(signatures),
        inventory=inventory,
    )
