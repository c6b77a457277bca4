"""A change at the electrodes reaches the network as it would through a whole, changed recording."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from orbital_bench.data.loading import preprocess
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Recording
from orbital_bench.robustness.electrodes.signal import Electrodes

CLASSES, RATE = ("a", "b"), 100.0
WINDOW = {"start": 0, "duration": 1, "first_block": 260, "factor": 0.01, "band": (6, 30)}
CHAINS = {
    "paper": {},
    "no block": {"first_block": 0},
    "block beyond the run": {"first_block": 5000},
    "linear": {"scale": "microvolts"},
    "unfiltered": {"band": None},
    "stored": {"scale": "stored", "band": (None, 30)},
    "causal": {"causal": True},
    "causal low-pass": {"causal": True, "scale": "microvolts", "band": (None, 30)},
    "causal, slower": {"causal": True, "rate": 80},
    "causal, faster": {"causal": True, "rate": 125, "scale": "microvolts"},
    "resampled": {"rate": 80},
}


def recording(kind, seed=0):
    """In volts. The run has trials at both ends, near both, and on both sides of a gap."""
    random = np.random.default_rng(seed)
    shape, cues, gaps = (3, 2001), np.array([0, 30, 200, 600, 885, 1010, 1500, 1850, 1900]), [(990, 1000)]
    if kind == "epochs":
        shape, cues, gaps = (5, 3, 140), np.full(5, 20), ()
    signal = 1e-6 * (10 * random.standard_normal(shape) + [[300], [0], [-50_000]])
    labels = [CLASSES[trial % 2] for trial in range(len(cues))]
    channels = ("C3", "Cz", "C4")
    return Recording(
        source="run",
        signal=signal,
        channels=channels,
        rate=RATE,
        labels=labels,
        cues=cues,
        microvolts=1e6,
        gaps=gaps,
    )


def with_change(run, trial, electrodes, change):
    """The whole recording, with microvolts added on one trial's span."""
    place, signal = electrodes.prepared.places[trial], run.signal.copy()
    piece = (
        signal[trial] if signal.ndim == 3 else signal[:, :990] if run.cues[trial] < 990 else signal[:, 1000:]
    )
    for offset in range(change.shape[1]):
        if 0 <= place.start + offset < piece.shape[1]:
            piece[:, place.start + offset] += 1e-6 * change[:, offset]
    return replace(run, signal=signal)


@pytest.fixture(params=CHAINS)
def chain(request):
    return Preprocessing(**WINDOW | CHAINS[request.param])


@pytest.mark.parametrize("kind", ["run", "epochs"])
def test_the_judge_and_the_attacks_see_what_a_changed_recording_gives(kind, chain):
    run = recording(kind)
    trials = preprocess(run, CLASSES, chain, origins=True)
    electrodes = Electrodes.of(trials)
    change = np.random.default_rng(1).uniform(-2, 2, (len(trials), 3, electrodes.span.samples))
    expected = np.array(
        [
            preprocess(with_change(run, trial, electrodes, change[trial]), CLASSES, chain).x[trial]
            for trial in range(len(trials))
        ]
    )
    rounding = 2e-7 * np.abs(expected).max()
    np.testing.assert_allclose(electrodes.real_inputs(torch.tensor(change)), expected, rtol=0, atol=rounding)
    exact = chain.causal or not chain.rate
    tolerance = rounding + (1e-3 if exact else 5e-2) * np.abs(expected - trials.x).max()
    np.testing.assert_allclose(
        electrodes.inputs(torch.tensor(change).float()), expected, rtol=0, atol=tolerance
    )


@pytest.mark.parametrize("band", [None, (None, 30)])
def test_the_judge_sees_a_dead_electrode_with_an_offset_as_the_front_end_does(band):
    run = recording("run")
    run.signal[2] = -0.3171
    chain = Preprocessing(**WINDOW | {"causal": True, "band": band})
    trials = preprocess(run, CLASSES, chain, origins=True)
    electrodes = Electrodes.of(trials)
    seen = electrodes.real_inputs(torch.zeros(len(trials), 3, electrodes.span.samples, dtype=torch.float64))
    np.testing.assert_allclose(seen[:, 2], trials.x[:, 2], rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["run", "epochs"])
def test_the_gradient_is_that_of_the_real_front_end(kind, chain):
    trials = preprocess(recording(kind), CLASSES, chain, origins=True)
    electrodes, generator = Electrodes.of(trials), torch.Generator().manual_seed(0)
    change, direction = torch.randn(2, len(trials), 3, electrodes.span.samples, generator=generator).double()
    weights = torch.randn(trials.x.shape, generator=generator)
    leaf = change.float().requires_grad_()
    (gradient,) = torch.autograd.grad((electrodes.inputs(leaf) * weights).sum(), leaf)
    up, down = (electrodes.real_inputs(change + step * direction) for step in (1e-4, -1e-4))
    expected = ((up - down) * weights).sum((1, 2)) / 2e-4
    tolerance = (1e-4 if chain.causal or not chain.rate else 3e-2) * float(expected.abs().max())
    np.testing.assert_allclose((gradient * direction).sum((1, 2)), expected, atol=tolerance)


@pytest.mark.parametrize(("causal", "share"), [(False, 1), (True, 0.999)])
def test_the_span_holds_the_filters_reach_and_no_more(causal, share):
    chain = Preprocessing(**WINDOW | {"causal": causal, "scale": "microvolts"})
    run = recording("run")
    span = Electrodes.of(preprocess(run, CLASSES, chain, origins=True)).span
    # A filter's response to each earlier sample is its response to one sample at each later time.
    nudged = run.signal.copy()
    nudged[0, 1500] += 1e-6
    wide = chain.model_copy(update={"start": -4, "duration": 8, "incomplete": "drop"})
    before, after = (
        preprocess(replace(run, signal=one), CLASSES, wide, origins=True).origins[-1].recorded.filtered[0]
        for one in (run.signal, nudged)
    )
    gain = np.abs(after - before)
    assert gain[500 - span.after : 501 + span.before].sum() >= (share - 1e-9) * gain.sum()
    assert gain[500 - span.after : 500 + span.before].sum() < (share - 1e-9) * gain.sum()
    assert (span.after == 0) == causal
