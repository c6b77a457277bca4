"""What every export of a whole decoder needs: a front end that can run on a signal as it arrives."""

import numpy as np
from scipy.signal import resample

from orbital_bench.data.front_end import FrontEnd
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.errors import InputError

OTHERWISE = ", or export the network alone, as ONNX"


def causal_front_end(decoder: object) -> tuple[FrontEnd, float]:
    """It comes with the sampling rate of the signal that it takes."""
    if not isinstance(decoder, Decoder) or not (front_end := decoder.front_end):
        raise InputError("only a run's decoder has a front end to export; give what `ob.load` returns")
    chain, look_ahead = front_end.preprocessing, front_end.look_ahead(decoder.layout)
    if look_ahead.seconds_at_start != 0:
        raise InputError(
            f"this decoder's front end is not causal, and reads ahead: {look_ahead.phrase}. Train it with "
            f"`preprocessing.causal: true`{OTHERWISE}"
        )
    if chain.start is None:
        raise InputError(
            "this decoder took ready epochs whole, and knows no window in a continuous signal; train it "
            f"with a `preprocessing.start`{OTHERWISE}"
        )
    if not front_end.rate:
        raise InputError(
            "this decoder resamples, and its recordings had several rates; train it on recordings of the "
            f"device's rate{OTHERWISE}"
        )
    front_end.require_mixing()
    return front_end, front_end.rate


def signal_like(trials: np.ndarray, decoder: Decoder) -> np.ndarray:
    """Microvolts that give roughly these inputs, end to end. A run need not have kept its recordings."""
    (front_end, rate), signal = causal_front_end(decoder), np.hstack(list(trials))
    mixing = front_end.mixing
    signal = np.linalg.pinv(mixing.matrix) @ signal if mixing else signal * front_end.microvolts
    return resample(signal, round(signal.shape[1] * rate / decoder.layout.rate), axis=1)
