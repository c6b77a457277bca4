"""What a decoder remembers of its training data, so that it is never given other inputs, or tested on it."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from typing import Any

import numpy as np

from orbital_bench.data import signals
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.trials import OTHER_UNIT, Trials
from orbital_bench.errors import InputError
from orbital_bench.options import Options


class TrainedOn(Options):
    preprocessing: Preprocessing
    deviation: float | None = None
    """The typical amplitude of its inputs."""
    signatures: str = ""
    """Of its training and validation trials, before scaling and as inputs: rows of int8, in base64."""

    def including(self, parts: Iterable[Trials]) -> TrainedOn:
        known, packed, deviation = self._known(), base64.b64decode(self.signatures), self.deviation
        for trials in parts:
            seen = signals.shared_rows(trials.signature, known)[:, 0]
            if len(new := trials.take(np.delete(np.arange(len(trials)), seen))):
                as_inputs = signals.unit_rows(signals.signatures(new.x, new.layout.channels))
                packed += np.rint(127 * np.vstack([new.signature, as_inputs])).astype(np.int8).tobytes()
                deviation = deviation or new.deviation
        return TrainedOn(
            preprocessing=self.preprocessing,
            deviation=deviation,
            signatures=base64.b64encode(packed).decode(),
        )

    def refuse_other_preprocessing(self, given: Preprocessing, decoder: object) -> None:
        """The rate is left to the layout. Epochs that came ready cut have no start to compare."""
        own = self.preprocessing
        free = {"rate", "incomplete", *(["start"] if None in (own.start, given.start) else [])}
        free |= {"duration"}  # The layout holds it too, in whole samples.
        free |= set() if own.scale == "standardised" else {"factor", "first_block"}
        mine, theirs = (one.model_dump(mode="json", exclude=free) for one in (own, given))
        if different := [key for key in mine if mine[key] != theirs[key]]:
            raise InputError(
                f"{decoder} was trained with `preprocessing: {_written(mine, different)}`, "
                f"not {_written(theirs, different)}; use its own"
            )

    def refuse_other_amplitude(self, trials: Trials, decoder: object) -> None:
        if self.deviation and not 1 / OTHER_UNIT < trials.deviation / self.deviation < OTHER_UNIT:
            raise InputError(
                f"{decoder} was trained on inputs with a deviation near {self.deviation:.2g}, but these have "
                f"{trials.deviation:.2g}; give them in the unit of its training data"
            )

    def refuse_seen(self, test: Trials, decoder: object) -> None:
        as_inputs = signals.unit_rows(signals.signatures(test.x, test.layout.channels))
        seen = np.union1d(
            *(signals.shared_rows(one, self._known())[:, 0] for one in (test.signature, as_inputs))
        )
        if len(seen):
            raise InputError(
                f"{decoder} was trained or validated on {len(seen)} of the {len(test)} test trials, the "
                f"first in day {test.day[seen[0]]}, run {test.run[seen[0]]}; test it on other recordings"
            )

    def _known(self) -> np.ndarray:
        rows = np.frombuffer(base64.b64decode(self.signatures), np.int8)
        return signals.unit_rows(rows.reshape(-1, signals.SIGNATURE_LENGTH).astype(np.float32))


def _written(values: dict[str, Any], keys: list[str]) -> str:
    """As a suite would have them."""
    return "{" + ", ".join(f"{key}: {values[key]}".replace("None", "null") for key in keys) + "}"
