"""Play a decoder's test trials to its C on an emulator. What C cannot express is an `InputError`."""

import math
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch

from orbital_bench.data.fitting import Mixing
from orbital_bench.data.recorded import Origin
from orbital_bench.data.trials import Trials
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.c.program import CProgram, c_program
from orbital_bench.deploy.clips import Clip
from orbital_bench.deploy.counts import Counts
from orbital_bench.deploy.emulator import Emulator
from orbital_bench.errors import RunError
from orbital_bench.robustness.electrodes.span import Span
from orbital_bench.robustness.judge import plain_outputs

FEWEST_HOPS = 16
"""The cost of a decision is the mean over this many, or over a whole window's if those are more."""


def count(backend: Emulator, decoder: Decoder, trials: Trials) -> Counts:
    """On the first trial's signal, repeated as needed. Functions such as `expf` branch on their input."""
    first = _origins(trials)[0]
    program = _program(backend, decoder, first)
    hops = max(FEWEST_HOPS, math.ceil(program.samples / program.hop))
    signal = _microvolts(decoder, _clip(first, decoder, program))
    with backend.build(program) as firmware:
        return firmware.count(signal.take(np.arange(program.samples + hops * program.hop), 1, mode="wrap"))


def logits(
    backend: Emulator, decoder: Decoder, trials: Trials, changes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The C's and the source decoder's on the same signal, each `(trials, versions, classes)`.

    The first version is the trial. A second has its row of `changes` added at the electrodes.
    """
    origins, emulated, source = _origins(trials), [], []
    # Each day of a calibrated decoder has its own matrix, and so its own program.
    for _, run in groupby(range(len(origins)), lambda row: _calibration(origins[row])):
        rows = list(run)
        program = _program(backend, decoder, origins[rows[0]])
        with backend.build(program) as firmware:
            for row in rows:
                clips = [_clip(origins[row], decoder, program)]
                clips += [] if changes is None else [clips[0].changed(changes[row])]
                emulated.append(firmware.decide(np.stack([_microvolts(decoder, one) for one in clips])))
                x = torch.from_numpy(np.stack([one.trial(decoder.layout.samples) for one in clips]))
                with torch.no_grad():
                    source.append(plain_outputs(decoder.net, x).numpy())
    if not np.isfinite(emulated).all():
        raise RunError("the emulated decoder gives logits that are not finite")
    return np.stack(emulated), np.stack(source)


def _origins(trials: Trials) -> list[Origin]:
    assert trials.origins is not None
    return trials.origins.tolist()


def _calibration(origin: Origin) -> Mixing | None:
    if origin.recorded.preprocessing.fitted_on != "calibration" or origin.mixing is None:
        return None
    return Mixing.of(origin.mixing, "calibration trials")


def _program(backend: Emulator, decoder: Decoder, origin: Origin) -> CProgram:
    if decoder.front_end and (calibration := _calibration(origin)):
        decoder = replace(decoder, front_end=decoder.front_end.with_mixing(calibration))
    return c_program(decoder, backend.hop)


def _clip(origin: Origin, decoder: Decoder, program: CProgram) -> Clip:
    return Clip.of(origin, Span.of(origin.recorded, decoder.layout.samples), program.samples, program.hop)


def _microvolts(decoder: Decoder, clip: Clip) -> np.ndarray:
    front_end = decoder.front_end
    assert front_end
    stored = front_end.preprocessing.scale == "stored"
    return clip.signal * (front_end.microvolts if stored else clip.origin.recorded.gain)
