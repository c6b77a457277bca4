"""The signal behind some trials, as it was recorded. Threats and faults at the electrodes change it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from orbital_bench.artefact import Artefact
from orbital_bench.data import filters, signals
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.errors import InputError, refuse_newer

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Recorded:
    """One stretch without a gap, `(channels, samples)`, or ready epochs, `(epochs, channels, samples)`."""

    signal: np.ndarray
    microvolts: float | None
    """How many one unit of `signal` is, if that is known."""
    recorded_rate: float
    rate: float
    """After resampling."""
    preprocessing: Preprocessing

    @property
    def gain(self) -> float:
        """From the unit of `signal` to that in which the front end works."""
        return 1.0 if self.preprocessing.scale == "stored" else self.microvolts or 1.0

    def filtering(self, signal: np.ndarray) -> np.ndarray:
        """Any signal in this one's unit, resampled and filtered. Epochs come out end to end."""
        signal = np.multiply(signal, self.gain, dtype=np.float64)
        signal = filters.filtered(signal, self.recorded_rate, self.rate, self.preprocessing)
        # End to end, epochs are scaled like a run. Scaling each alone would erase its band power.
        return np.concatenate(signal, axis=-1) if signal.ndim == 3 else signal

    def scaled(self, filtered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What windows are cut from, and each channel's mean divisor."""
        chain = self.preprocessing
        if chain.scale != "standardised":
            return filtered, np.ones(len(filtered))
        return signals.standardise(self._levelled(filtered), chain.factor, chain.block)

    @cached_property
    def filtered(self) -> np.ndarray:
        """Its own signal, as scaling takes it."""
        return self._levelled(self.filtering(self.signal))

    def _levelled(self, filtered: np.ndarray) -> np.ndarray:
        """Less its first sample, a dead electrode's offset leaves no rounding error to be divided."""
        chain = self.preprocessing
        return filtered - filtered[:, :1] if chain.causal and chain.scale == "standardised" else filtered

    @property
    def length(self) -> int:
        """Of the stretch, or of one epoch, after resampling."""
        return round(self.signal.shape[-1] * (self.rate / self.recorded_rate))


@dataclass(frozen=True, eq=False)
class Origin:
    """Where one trial comes from."""

    recorded: Recorded
    onset: int
    """The window's first sample in `recorded.filtered`."""
    channels: tuple[int, ...]
    """The recorded channels, in the trial's order."""
    mixing: np.ndarray | None = None
    """The fitted scale and alignment, as the matrix that multiplies the cut window from the left."""
    run: Sequence[tuple[Recorded, int]] | None = field(default=None, repr=False)
    """The stretch and onset of every trial of its run, where those are aligned by themselves."""

    def of_channels(self, positions: Sequence[int]) -> Self:
        """With the trial's channels in another order."""
        mixing = None if self.mixing is None else self.mixing[np.ix_(positions, positions)]
        return replace(self, channels=tuple(self.channels[one] for one in positions), mixing=mixing)

    def mixed(self, matrix: np.ndarray) -> Self:
        return replace(self, mixing=matrix if self.mixing is None else matrix @ self.mixing)


def reachable(origins: np.ndarray | None) -> list[Origin]:
    """Refuses trials for which a radius in microvolts would have no meaning, or a flattering one."""
    if origins is None:
        raise InputError("a radius at the electrodes needs the recordings; give those, or a bare number")
    stretches = {origin.recorded for origin in origins}
    if any(one.microvolts is None for one in stretches):
        raise InputError(
            "a radius at the electrodes needs the recordings' unit, which is not known; state "
            "`dataset.unit`, or give a bare number in the unit of the network's inputs"
        )
    if any(one.preprocessing.aligns_each_run for one in stretches):
        raise InputError(
            "alignment is fitted on each test run itself, so a change at the electrodes would move it for "
            "every trial; set `preprocessing.fitted_on: training` or `calibration`, or give a bare number"
        )
    if len(rates := sorted({one.recorded_rate for one in stretches})) > 1:
        raise InputError(
            f"a radius at the electrodes needs one sampling rate, but the recordings have {rates[0]:g} and "
            f"{rates[1]:g} Hz; leave out those of one rate, or give a bare number"
        )
    return origins.tolist()


def to_artefact(origins: Sequence[Origin]) -> Artefact:
    """Of all a subject's trials as they were loaded, when those of a stretch are mixed alike."""
    numbers = {one: number for number, one in enumerate(dict.fromkeys(origin.recorded for origin in origins))}
    stretches: list[dict[str, Any]] = [
        {
            "microvolts": one.microvolts,
            "recorded_rate": one.recorded_rate,
            "rate": one.rate,
            "preprocessing": one.preprocessing.model_dump(mode="json"),
        }
        for one in numbers
    ]
    arrays = {f"signal/{number}": np.ascontiguousarray(one.signal) for one, number in numbers.items()}
    arrays["origins"] = np.array([[numbers[one.recorded], one.onset, *one.channels] for one in origins])
    arrays |= {
        f"mixing/{numbers[one.recorded]}": one.mixing.copy() for one in origins if one.mixing is not None
    }
    runs = {id(one.run): one.run for one in origins if one.run}.values()
    aligned = [[(numbers[recorded], onset) for recorded, onset in run] for run in runs]
    return Artefact(arrays, {"format": FORMAT, "stretches": stretches, "aligned": aligned})


def from_artefact(artefact: Artefact) -> np.ndarray:
    refuse_newer("a stored signal", artefact.facts["format"], FORMAT)
    stretches = [
        Recorded(
            artefact.arrays[f"signal/{number}"],
            **facts | {"preprocessing": Preprocessing(**facts["preprocessing"])},
        )
        for number, facts in enumerate(artefact.facts["stretches"])
    ]
    runs = [[(stretches[number], onset) for number, onset in run] for run in artefact.facts["aligned"]]
    run_of = {recorded: run for run in runs for recorded, _ in run}
    return np.array(
        [
            Origin(
                stretches[number],
                onset,
                tuple(channels),
                artefact.arrays.get(f"mixing/{number}"),
                run_of.get(stretches[number]),
            )
            for number, onset, *channels in artefact.arrays["origins"].tolist()
        ]
    )
