"""A decoder's front end: from the raw signal to its inputs, and what it remembers of its training data."""

from __future__ import annotations

import base64
import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from orbital_bench.data import signals
from orbital_bench.data.fitting import Mixing, fit
from orbital_bench.data.gaps import find_gaps
from orbital_bench.data.inputs import as_recording
from orbital_bench.data.layout import Layout
from orbital_bench.data.loading import GIVEN, preprocess
from orbital_bench.data.look_ahead import LookAhead
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Recording
from orbital_bench.data.trials import OTHER_UNIT, Trials
from orbital_bench.data.windows import OR_DROP
from orbital_bench.errors import InputError
from orbital_bench.options import Options

SCALED_WITHIN = 2.5
"""The factor within which the deviations of standardised trials agree."""


class FrontEnd(Options):
    preprocessing: Preprocessing
    rate: float | None = None
    """Of the recordings, before resampling. None if they had several, or it was not recorded."""
    microvolts: float = 1.0
    """Roughly how many one unit of the network's inputs is, if that is known."""
    stored_unit_known: bool = False
    """Whether it takes values as they were stored, and `microvolts` is their true unit."""
    deviation: float | None = None
    """The typical amplitude of the network's inputs."""
    signatures: str = Field(default="", repr=False)
    """Of its training and validation trials, before scaling and as inputs: rows of int8, in base64."""
    mixing: Mixing | None = Field(default=None, exclude_if=operator.not_, repr=False)
    """The fixed scale and the alignment. None where it awaits a person's calibration."""

    @classmethod
    def of(cls, trials: Trials, mixing: Mixing | None = None) -> FrontEnd:
        """The one that made these trials."""
        chain, rates = trials.preprocessing, trials.inventory.rates
        assert chain
        rate = trials.layout.rate if chain.rate is None else rates[0] if len(rates) == 1 else None
        known = chain.scale == "stored" and trials.microvolts is not None
        microvolts = trials.microvolts or 1.0
        return cls(
            preprocessing=chain, rate=rate, microvolts=microvolts, stored_unit_known=known, mixing=mixing
        )

    def look_ahead(self, layout: Layout) -> LookAhead:
        return LookAhead.of(self.preprocessing, layout.rate, resampled=self.rate != layout.rate)

    def with_mixing(self, mixing: Mixing | None) -> FrontEnd:
        return self.model_copy(update={"mixing": mixing})

    def keeping(self, positions: Sequence[int]) -> FrontEnd:
        """For only those of its channels. Everything but an alignment treats each channel by itself."""
        refuse_mixed_channels(self.preprocessing)
        if not self.mixing:
            return self
        matrix = np.array(self.mixing.matrix)[np.ix_(positions, positions)]
        return self.with_mixing(Mixing.of(matrix, self.mixing.fitted_on))

    def calibrated(self, signal: Any, cues: Any, layout: Layout, rate: float | None = None) -> FrontEnd:
        """With its fixed scale and alignment fitted anew, on all of these trials."""
        if self.preprocessing.fitted_on == "run":
            raise InputError(
                "this decoder has no fixed scale or kept alignment, so there is nothing to calibrate"
            )
        trials = self._unmixed(signal, cues, layout, rate)
        matrix = fit(trials)
        # They are remembered, so that it is never tested on them.
        remembering = self.including([trials.mixed(matrix)])
        return remembering.with_mixing(Mixing.of(matrix, f"{len(trials)} calibration trials"))

    def mixed(self, trials: Trials) -> Trials:
        """Loaded trials in its channels' order, mixed as in its training unless their own have calibrated."""
        return self._by_own_matrix(trials) if self.preprocessing.fitted_on == "training" else trials

    def trials(self, signal: Any, cues: Any, layout: Layout, rate: float | None = None) -> Trials:
        """The network's trials, in the order of the cues. Without cues, `signal` holds ready epochs."""
        trials = self._by_own_matrix(self._unmixed(signal, cues, layout, rate))
        # Whatever follows the first window must not cost a causal chain its answer.
        if not (
            self.preprocessing.causal and self._has_own_amplitude(trials.take(trials.onset.argsort()[:1]))
        ):
            self.refuse_other_amplitude(trials, "the decoder")
        return trials

    def _by_own_matrix(self, trials: Trials) -> Trials:
        self.require_mixing()
        return trials.mixed(np.array(self.mixing.matrix)) if self.mixing else trials

    def require_mixing(self) -> None:
        """Refuses a chain that needs a fitted matrix, and has none."""
        if self.mixing or self.preprocessing.fitted_on == "run":
            return
        if self.preprocessing.fitted_on == "training":
            raise InputError(
                "`preprocessing.fitted_on: training` needs the matrix that a run stores with its decoder, "
                "and these weights have none; set `fitted_on: calibration`, or give the network's inputs"
            )
        raise InputError(
            "this decoder is calibrated for each person; call `decoder.calibrated(signal, cues)` with their "
            "first trials, or load it with one of its run's `subject`s"
        )

    def _unmixed(self, signal: Any, cues: Any, layout: Layout, rate: float | None) -> Trials:
        if stated := as_recording(signal, layout.channels):
            if rate not in (None, stated.rate):
                raise InputError(f"signal is at {stated.rate:g} Hz, not {rate:g}; leave out `rate`")
            signal, rate = 1e6 * stated.signal, stated.rate
        signal, shape = np.asarray(signal), f"{len(layout.channels)} channels, samples)"
        numeric, dimensions = signal.dtype.kind in "iuf", 3 if cues is None else 2
        if not numeric or signal.ndim != dimensions or signal.shape[-2] != len(layout.channels):
            raise InputError(
                f"signal has the shape {signal.shape}; give ({shape} and cues, or (trials, {shape} alone. "
                f"The channels are {', '.join(layout.channels)}, in that order"
            )
        if not (rate := rate or self.rate):
            raise InputError("this decoder resamples, and does not know its recordings' rate; give `rate`")
        order = np.arange(len(signal))
        if cues is not None:
            cues = np.atleast_1d(cues)
            if cues.ndim > 1 or cues.dtype.kind not in "iuf" or (cues % 1 != 0).any():
                raise InputError("cues must be one list of whole numbers: samples of the signal, not seconds")
            cues, order = np.unique(cues, return_inverse=True)
        if not len(order):
            raise InputError("there is no trial to predict; give at least one cue")
        chain = self.preprocessing.model_copy(update={"rate": layout.rate, "incomplete": "refuse"})
        if chain.causal and cues is not None and chain.start is not None:
            end = round(chain.start * layout.rate) + layout.samples
            signal = signal[:, : max(math.ceil(cues[-1] + end * rate / layout.rate - 1e-6), 0) or None]
        stored = chain.scale == "stored"
        # To guess the unit from the amplitude would read later samples.
        unit = 1.0 if (chain.causal or stated) and not stored else None
        run = Recording(
            source=GIVEN,
            signal=np.divide(signal, self.microvolts, dtype=np.float64) if stored else signal,
            channels=layout.channels,
            rate=rate,
            labels=layout.classes[:1] * (order.max() + 1),
            cues=stated.cues if stated and cues is None else cues,
            microvolts=self.microvolts if self.stored_unit_known else unit,
            gaps=stated.gaps if stated else () if cues is None else find_gaps(signal),
        )
        try:
            trials = preprocess(run, layout.classes, chain, origins=True).matched_to(layout, GIVEN)
        except InputError as error:
            # Every cue gets an answer here, so none can be dropped.
            raise InputError(str(error).replace(OR_DROP, ", or leave that cue out")) from None
        if signal.shape == trials.x.shape and not stated and self.has_scaled(replace(trials, x=signal)):
            raise InputError(
                "signal is filtered and scaled already, as the network's inputs are; give the recording in "
                "microvolts, or give these inputs to `decoder.net`"
            )
        if (flat := [channel for channel, *_ in trials.inventory.flat]) and not chain.changes_nothing:
            warnings.warn(f"channel {', '.join(flat)} is flat, as from a dead electrode", stacklevel=4)
        return trials.take(order)

    def including(self, parts: Iterable[Trials]) -> FrontEnd:
        """This front end, remembering these trials too."""
        known, including = self._known(), self
        for trials in parts:
            seen = signals.shared_rows(trials.signature, known)[:, 0]
            if trials.layout.chosen_from:  # They may come back with only the electrodes that are kept.
                seen = signals.shared_rows(_as_inputs(trials), known)[:, 0]
            if len(new := trials.take(np.delete(np.arange(len(trials)), seen))):
                including = including.remembering(np.vstack([new.signature, _as_inputs(new)]))
                including = including.model_copy(update={"deviation": including.deviation or new.deviation})
        return including

    def remembering(self, signatures: np.ndarray) -> FrontEnd:
        """This front end, refusing to be tested on the trials with these signatures too."""
        packed = base64.b64decode(self.signatures) + np.rint(127 * signatures).astype(np.int8).tobytes()
        return self.model_copy(update={"signatures": base64.b64encode(packed).decode()})

    def has_made(self, trials: Trials, by_spectrum: bool) -> bool:
        """Whether these look like its output. Standardising and whitening fix the amplitude."""
        chain, ratio = self.preprocessing, trials.deviation / (self.deviation or trials.deviation or 1)
        scaled = chain.scale in ("standardised", "fixed") or chain.alignment
        if not 1 / (factor := SCALED_WITHIN if scaled else OTHER_UNIT) < ratio < factor:
            return False
        in_band = signals.share_in_band(trials.x[:100], trials.layout.rate, *chain.band or (None, None))
        return in_band > 0.97 or bool(scaled and not by_spectrum)

    def has_scaled(self, trials: Trials) -> bool:
        """Whether these are plainly its output. Only where its recordings were much larger does that show."""
        telling = self.preprocessing.scale in ("standardised", "fixed") and self.microvolts > SCALED_WITHIN
        return telling and self.has_made(trials, by_spectrum=True)

    def refuse_other_preprocessing(self, given: Preprocessing, decoder: object) -> None:
        """The layout holds the rate and the duration. Epochs that came ready cut have no start to compare."""
        own = self.preprocessing
        free = {"rate", "duration", "incomplete", *(["start"] if None in (own.start, given.start) else [])}
        free |= {"calibration_trials", *["first_block"] * own.causal}
        free |= set() if own.scale == "standardised" else {"factor", "first_block"}
        # A dump leaves out the defaults of the later keys.
        mine, theirs = (dict(one) | one.model_dump(mode="json") for one in (own, given))
        if different := [key for key in mine if key not in free and mine[key] != theirs[key]]:
            raise InputError(
                f"{decoder} was trained with `preprocessing: {_written(mine, different)}`, "
                f"not {_written(theirs, different)}; use its own"
            )

    def _has_own_amplitude(self, trials: Trials) -> bool:
        return not self.deviation or 1 / OTHER_UNIT < trials.deviation / self.deviation < OTHER_UNIT

    def refuse_other_amplitude(self, trials: Trials, decoder: object) -> None:
        if not self._has_own_amplitude(trials):
            raise InputError(
                f"{decoder} was trained on inputs with a deviation near {self.deviation:.2g}, but these have "
                f"{trials.deviation:.2g}; give them in the unit of its training data"
            )

    def refuse_seen(self, test: Trials, decoder: object) -> None:
        known = self._known()
        matches = (signals.shared_rows(one, known)[:, 0] for one in (test.signature, _as_inputs(test)))
        if len(seen := np.union1d(*matches)):
            calibrates = self.preprocessing.fitted_on == "calibration"
            used = "trained, validated or calibrated" if calibrates else "trained or validated"
            raise InputError(
                f"{decoder} was {used} on {len(seen)} of the {len(test)} test trials, the "
                f"first in day {test.day[seen[0]]}, run {test.run[seen[0]]}; test it on other recordings"
            )

    def _known(self) -> np.ndarray:
        rows = np.frombuffer(base64.b64decode(self.signatures), np.int8)
        return signals.unit_rows(rows.reshape(-1, signals.SIGNATURE_LENGTH).astype(np.float32))


def refuse_mixed_channels(chain: Preprocessing) -> None:
    if chain.alignment:
        raise InputError(
            "`preprocessing.alignment` mixes every electrode into each input, so none can be dropped; "
            "leave it out, or list fewer `dataset.channels`"
        )


def _as_inputs(trials: Trials) -> np.ndarray:
    """Their signatures after scaling, by which they are known when they come back as ready inputs."""
    return signals.unit_rows(signals.signatures(trials.x, trials.layout.channels))


def _written(values: dict[str, Any], keys: list[str]) -> str:
    """As a suite would have them."""
    return "{" + ", ".join(f"{key}: {values[key]}".lower().replace("none", "null") for key in keys) + "}"
