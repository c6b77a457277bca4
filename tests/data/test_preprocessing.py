from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from orbital_bench.data import filters, signals
from orbital_bench.data.loading import preprocess
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Recording
from orbital_bench.errors import InputError
from tests.data.writers import sample


def run(options, **changes):
    one = sample()
    recording = Recording(
        source="run",
        signal=one.signal,
        channels=("a", "b", "c"),
        rate=100,
        labels=["x", "y"] * 3,
        cues=one.cues,
    )
    return preprocess(replace(recording, **changes), ("x", "y"), options)


@pytest.mark.parametrize("seed", range(6))
def test_standardisation_equals_braindecodes(seed):
    from braindecode.preprocessing import exponential_moving_standardize

    random = np.random.default_rng(seed)
    signal = random.normal(5, 10 ** random.uniform(-5, 2), (3, random.integers(50, 3000)))
    factor, block = 10 ** random.uniform(-4, -1), [0, 100, 5000][seed % 3]
    expected = exponential_moving_standardize(signal, factor, block or None)
    np.testing.assert_allclose(signals.standardise(signal, factor, block)[0], expected, atol=1e-7)


@pytest.mark.parametrize("band", [(4, 38), (0.5, None), (None, 30)])
@pytest.mark.parametrize("shape", [(3, 2), (2, 60), (5, 20_000), (30, 4, 700)])
def test_the_band_pass_equals_mnes(band, shape):
    from mne.filter import filter_data

    signal = np.random.default_rng(0).normal(500, 20, shape)
    found = filters.filtered(signal, 160, 160, Preprocessing(band=band))
    np.testing.assert_allclose(found, filter_data(signal, 160, *band, verbose="error"), atol=1e-9, rtol=0)


def test_blocks_of_channels_change_nothing(monkeypatch):
    whole = run(Preprocessing(rate=128))
    monkeypatch.setattr("orbital_bench.data.loading.BLOCK_VALUES", 1)
    apart = run(Preprocessing(rate=128))
    np.testing.assert_allclose(apart.x, whole.x, atol=1e-6)
    np.testing.assert_allclose(apart.signature, whole.signature, atol=1e-6)


def test_euclidean_alignment_equals_its_definition():
    from scipy.linalg import inv, sqrtm

    mixed = np.random.default_rng(0).normal(size=(3, 3)) @ sample().signal
    x = run(Preprocessing(), signal=mixed).x.astype(float)
    covariance = np.mean([trial @ trial.T for trial in x], axis=0) / x.shape[2]
    options = Preprocessing(alignment="euclidean")
    aligned = run(options, signal=mixed)
    np.testing.assert_allclose(aligned.x, inv(sqrtm(covariance)) @ x, atol=1e-4)
    assert (options.unit, aligned.microvolts) == ("whitened units", None)


def test_alignment_does_not_amplify_the_direction_that_an_average_reference_removed():
    referenced = sample().signal - sample().signal.mean(axis=0)
    x = run(Preprocessing(scale="microvolts", alignment="euclidean"), signal=referenced).x
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(np.hstack(x))), [0, 1, 1], atol=1e-2)


def test_epochs_keep_their_differences_in_power():
    epochs = sample().windows()
    epochs[1::2] *= 0.5
    deviations = run(Preprocessing(), signal=epochs, cues=None).x.std(axis=(1, 2))
    assert deviations[1::2].max() < 0.7 * deviations[::2].min()


def test_impossible_options_are_explained():
    with pytest.raises(ValidationError, match="lower edge first"):
        Preprocessing(band=(38, 4))
    with pytest.raises(InputError, match="nothing lies above 50 Hz"):
        run(Preprocessing(band=(4, 60)))
    with pytest.raises(InputError, match="label z is not among the classes"):
        run(Preprocessing(), labels=["z"] * 6)
