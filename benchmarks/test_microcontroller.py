"""Instructions and memory on an emulated Cortex-M4F: our whole decoder against the peer's network alone.

The peer is torch's ONNX export through emx-onnx-cgen. One compiler, its flags and one harness serve both.
"""

import math
import subprocess
import sys
import warnings
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy.c.program import c_program

KB = 1000
BACKEND = ob.create(ob.Backend, "cortex-m")
IV_2A = 22, 1125, 250, 4
"""Channels, samples, rate and classes."""
PEER_HEADER = """
#define DECODER_CHANNELS {channels}
#define DECODER_CLASSES {classes}
#define DECODER_SAMPLES {samples}
typedef struct {{ int filled; float window[1][DECODER_CHANNELS][DECODER_SAMPLES]; }} decoder_state;
void decoder_reset(decoder_state *state);
int decoder_push(decoder_state *state, const float *sample, float *logits);
"""
PEER_CALLER = """
#include "decoder.h"
void decoder_reset(decoder_state *state) { state->filled = 0; }
int decoder_push(decoder_state *state, const float *sample, float *logits) {
    for (int c = 0; c < DECODER_CHANNELS; c++) state->window[0][c][state->filled] = sample[c];
    if (++state->filled < DECODER_SAMPLES) return 0;
    state->filled = 0;
    peer(state->window, (void *)logits);
    return 1;
}
"""


@pytest.fixture(scope="module")
def show(request):
    try:
        platform = BACKEND.platform()
    except ob.InputError as error:
        pytest.skip(str(error))
    lines = [f"{'':40}{'hop':>5}{'decision':>13}{'window':>13}{'one call':>13}{'flash':>9}{'RAM':>11}"]

    def add(name, counts, peer=None):
        work = "".join(f"{n:13,}" for n in (counts.per_decision, counts.per_window, counts.per_call))
        lines.append(f"{name:40}{counts.hop:5}{work}{counts.flash:9,}{counts.ram:11,}")
        if peer:
            fewer = f"{peer.per_call / counts.per_decision:13,.0f}{peer.per_call / counts.per_window:13.1f}"
            lines.append(f"{'  the peer':45}{f'{peer.per_call:13,}' * 3}{peer.flash:9,}{peer.ram:11,}")
            lines.append(f"{'  times fewer':45}{fewer}")

    yield add
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\nOn an emulated {platform.device} ({platform.runtime})", *lines, sep="\n")


def noise(channels, samples):
    return np.random.default_rng(0).standard_normal((channels, samples), np.float32)


def decoder_of(spec, channels, samples, rate, classes):
    """Untrained, since the cost does not depend on what was learned, with the default causal front end."""
    names = tuple(f"E{n}" for n in range(channels)), tuple(f"class {n}" for n in range(classes))
    layout = ob.Layout(channels=names[0], samples=samples, rate=rate, classes=names[1])
    torch.manual_seed(0)
    net = (model := ob.create(ob.Model, spec)).build(layout)
    x = torch.randn(8 * classes, channels, samples)
    if model.fits_itself:
        model.fit(net, x.numpy(), np.arange(len(x)) % classes, False)
    else:
        with torch.no_grad():
            for _ in range(3):
                net.train()(x[:4])
    chain = Preprocessing(causal=True, start=0, duration=samples / rate)
    return ob.Decoder(model, layout, net.eval(), front_end=FrontEnd(preprocessing=chain, rate=rate))


def counted(program, signal, expected):
    """Only a program that computes the right logits gets a count."""
    with BACKEND.build(program) as firmware:
        assert np.abs(firmware.decide(signal[None]) - expected).max() <= 1e-3 * np.abs(expected).max()
        return firmware.count(signal)


def ours(decoder, hop=None):
    program = c_program(decoder, hop)
    lead = program.hop * math.ceil(program.samples / program.hop)
    signal = 20 * noise(len(program.channels), lead + program.samples)
    return counted(program, signal, decoder.predict(signal, [lead]))


def peer_of(decoder, folder):
    """Its `per_call` is the one call that runs the network, so that filling its window is left out."""
    pytest.importorskip("emx_onnx_cgen")
    channels, samples = len(decoder.channels), decoder.layout.samples
    signal = noise(channels, 2 * samples)
    x = torch.from_numpy(signal[None, :, samples:].copy())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(decoder.net, (x,), folder / "peer.onnx", external_data=False, verbose=False)
    command = "-m", "emx_onnx_cgen", "compile", "peer.onnx", "peer.c", "--model-name", "peer"
    # The board has no heap and no files, so buffers go on the stack and weights into the source.
    options = "--large-temp-threshold", "0", "--large-weight-threshold", "0"
    subprocess.run([sys.executable, *command, *options], cwd=folder, check=True)
    program = SimpleNamespace(
        header=PEER_HEADER.format(channels=channels, samples=samples, classes=len(decoder.classes)),
        source=(folder / "peer.c").read_text() + PEER_CALLER,
        samples=samples,
        hop=samples,
        rate=decoder.rate,
    )
    with torch.no_grad():
        return counted(program, signal, decoder.net(x).numpy())


def test_eegnet(show, tmp_path):
    decoder = decoder_of("eegnet", *IV_2A)
    own, peer = ours(decoder, 32), peer_of(decoder, tmp_path)
    show("eegnet, 22 × 1125", own, peer)
    assert peer.per_call >= 300 * own.per_decision
    assert peer.per_call >= 20 * own.per_window
    assert own.ram <= 64 * KB


def test_shallow(show, tmp_path):
    decoder = decoder_of("shallow", *IV_2A)
    own, peer = ours(decoder, 15), peer_of(decoder, tmp_path)
    show("shallow, 22 × 1125", own, peer)
    assert peer.per_call >= 100 * own.per_decision


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
def test_cost_falls_with_every_pruning_step(show, model):
    full, pruner = decoder_of(model, *IV_2A), ob.create(ob.Compressor, "magnitude")
    x, counts = torch.randn(4, *IV_2A[:2]), [ours(full)]
    # Eighths, since EEGNet has eight temporal filters.
    for percent in (12.5, 25, 37.5, 50, 62.5, 75, 87.5):
        counts.append(ours(full.compressed(pruner, percent / 100, x, torch.arange(4))))
        show(f"{model}, 22 × 1125, pruned by {percent:g}%", counts[-1])
    for wider, narrower in pairwise(counts):
        for figure in ("per_decision", "per_window", "flash", "ram"):
            assert getattr(narrower, figure) < getattr(wider, figure), figure


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("eegnet", (4, 256, 256, 2)),
        ("eegnet", (8, 512, 128, 2)),
        ("eegnet", (64, 480, 160, 4)),
        ("shallow", (8, 512, 128, 2)),
    ],
)
def test_other_shapes(show, tmp_path, model, shape):
    decoder = decoder_of(model, *shape)
    own, peer = ours(decoder), peer_of(decoder, tmp_path)
    show(f"{model}, {shape[0]} × {shape[1]}", own, peer)
    assert own.per_decision < own.per_window < peer.per_call and own.ram < peer.ram


def test_csp(show):
    own = ours(decoder_of("csp", *IV_2A), 25)
    show("csp, 22 × 1125", own)
    assert own.per_decision < own.per_window
