"""Decodes a Lab Streaming Layer stream with one of a run's decoders, until Ctrl-C.

python examples/live/decode.py runs/ship Robust MyAmplifier --model shallow --subject 1
"""

import argparse
import math
import sys
from fractions import Fraction

import numpy as np
from mne_lsl.lsl import StreamInlet, resolve_streams

import orbital_bench as ob

# mne-lsl's own player states a unit as a power of ten of the volt.
UNITS = {1: ("microvolts", "uv", "µv", "μv", "-6"), 1e3: ("millivolts", "mv", "-3"), 1e6: ("volts", "v", "0")}
MICROVOLTS = {spelling: size for size, spellings in UNITS.items() for spelling in spellings}
TIME_CONSTANTS = 30  # after which less than 1e-13 of a sample's effect is left


def chunks(decoder, name, hop=0.25, unit=None, wait=10):
    """Every `hop` seconds, all that has arrived: microvolts, as (the decoder's channels, samples)."""
    if not (streams := resolve_streams(wait, name=name)):
        raise ob.InputError(f"no stream is called {name}; start it, or correct the name")
    inlet = StreamInlet(streams[0], recover=False)  # To reconnect would hide a gap.
    if inlet.sfreq != decoder.rate:
        raise ob.InputError(f"{name} is at {inlet.sfreq:g} Hz; set it to the decoder's {decoder.rate} Hz")
    inlet.open_stream(wait)
    info = inlet.get_sinfo(wait)
    present = [ob.Channel(label or "") for label in info.get_channel_names() or ()]
    picks, _ = ob.select_channels(present, decoder.channels, name)
    stated = info.get_channel_units()
    units = [str(unit or (stated and stated[pick])).lower() for pick in picks]
    if unknown := set(units) - set(MICROVOLTS):
        raise ob.InputError(f"{name} has the unit {unknown.pop()}; give --unit uV, mV or V")
    sizes = np.array([[MICROVOLTS[one]] for one in units], dtype=float)
    while True:
        samples, _ = inlet.pull_chunk(hop, max_samples=round(60 * inlet.sfreq))
        if len(samples):
            yield samples[:, picks].T * sizes


def memory(decoder):
    """How many of the latest samples can still change a logit."""
    chain, rate = decoder.preprocessing, decoder.layout.rate
    edges = [0, *filter(None, chain.band or ()), rate / 2]
    seconds = chain.duration + 1 + TIME_CONSTANTS / np.diff(edges).min()
    if chain.scale == "standardised":
        seconds += TIME_CONSTANTS / chain.factor / rate
    return math.ceil(seconds * decoder.rate)


def decisions(decoder, chunks):
    """After each chunk, the latest cue that has its window, and `predict`'s logits for it."""
    chain, layout, rate = decoder.preprocessing, decoder.layout, decoder.rate
    if not chain.causal or chain.start is None or not rate:
        raise ob.InputError("train the decoder on continuous runs of one rate, with `preprocessing.causal`")
    end = math.ceil((round(chain.start * layout.rate) + layout.samples) * rate / layout.rate)
    # Only whole periods of the resampler are forgotten, so that its grid stays where it is.
    period, kept = Fraction(layout.rate / rate).limit_denominator(4096).denominator, memory(decoder)
    signal, forgotten = np.empty((len(decoder.channels), 0)), 0
    for chunk in chunks:
        signal = np.hstack([signal, chunk])
        old = max(signal.shape[1] - kept, 0) // period * period
        signal, forgotten = signal[:, old:], forgotten + old
        if signal.shape[1] > (layout.samples + 1) * rate / layout.rate + 1:
            cue = signal.shape[1] - end
            try:
                yield forgotten + cue, decoder.predict(signal, [cue])[0]
            except ob.InputError as error:  # Such as a sample that is NaN, or a saturated amplifier.
                print(f"no decision: {error}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("run", "variant", "stream", "--model", "--subject", "--unit"):
        parser.add_argument(argument)
    given = parser.parse_args()
    try:
        decoder = ob.load(given.run, given.variant, model=given.model, subject=given.subject)
        for cue, logits in decisions(decoder, chunks(decoder, given.stream, unit=given.unit)):
            print(f"{cue / decoder.rate:8.2f} s  {decoder.classes[logits.argmax()]}  {logits}", flush=True)
    except (ob.InputError, RuntimeError, TimeoutError) as error:  # mne-lsl's, when the stream is lost
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
