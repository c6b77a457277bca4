"""Build an exported decoder with this machine's compiler, and push signals through it."""

import ctypes
import math
import shutil
import subprocess

import numpy as np
import pytest

import orbital_bench as ob
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy.c.program import c_program

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wdouble-promotion", "-Wshadow", "-Werror"]
FEED = """
#include "decoder.c"
int feed(const float *signal, int samples, float *logits, int *ends) {
    static decoder_state state;
    int count = 0;
    decoder_reset(&state);
    for (int t = 0; t < samples; t++)
        if (decoder_push(&state, signal + t * DECODER_CHANNELS, logits + count * DECODER_CLASSES))
            ends[count++] = t + 1;
    return count;
}
"""


def decoder_of(net, channels, samples, classes=3, rate=160, recorded=None, mixing=None, **chain):
    """Its windows start at their cues."""
    names = [f"E{number}" for number in range(channels)]
    layout = ob.Layout(channels=names, samples=samples, rate=rate, classes=list("abcdefgh"[:classes]))
    options = Preprocessing(**{"causal": True, "start": 0, "duration": samples / rate, "rate": rate} | chain)
    front_end = FrontEnd(preprocessing=options, rate=recorded or rate, mixing=mixing)
    return ob.Decoder(None, layout, net, front_end=front_end)


def noise(channels, samples, seed=0):
    return (10 * np.random.default_rng(seed).standard_normal((channels, samples))).astype(np.float32)


class Built:
    def __init__(self, decoder, folder, hop=None, optimise="-O0"):
        self.decoder, self.program = decoder, c_program(decoder, hop)
        for name, text in (
            ("decoder.h", self.program.header),
            ("decoder.c", self.program.source),
            ("feed.c", FEED),
        ):
            (folder / name).write_text(text)
        command = ["cc", *STRICT, optimise, "-shared", "-fPIC", "feed.c", "-lm", "-o", "feed.so"]
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        self.library = ctypes.CDLL(str(folder / "feed.so"))

    def __call__(self, signal):
        """The logits, and for each how many samples had been pushed."""
        rows, most = np.ascontiguousarray(signal.T, np.float32), signal.shape[1] // self.program.hop + 1
        logits, ends = np.zeros((most, len(self.program.classes)), np.float32), np.zeros(most, np.int32)
        count = self.library.feed(rows.ctypes, len(rows), logits.ctypes, ends.ctypes)
        return logits[:count], ends[:count]

    def error(self, signal, every=1):
        """Against `predict`, as a share of the largest logit."""
        logits, ends = self(signal)
        assert ends.tolist() == list(range(self.program.samples, signal.shape[1] + 1, self.program.hop))
        layout, start = self.decoder.layout, self.decoder.preprocessing.start
        offset = math.floor(round(start * layout.rate) * self.program.rate / layout.rate)
        cues = ends[::every] - self.program.samples - offset
        expected = self.decoder.predict(signal, cues)
        return np.abs(logits[::every] - expected).max() / np.abs(expected).max()
