import numpy as np
import pytest
from scipy.signal import welch

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.simulated import Simulated


def test_it_has_iv2as_shape():
    dataset = Simulated()
    trials = load_trials(dataset, 1, Preprocessing())
    assert (dataset.simulated, len(dataset.subject_names()), trials.x.shape) == (True, 9, (576, 22, 1125))
    assert set(trials.layout.channels) == {name.upper() for name in iv2a.EEG}
    assert trials.layout.classes == tuple(sorted(iv2a.CLASSES))
    assert np.bincount(trials.y[trials.day == "2"]).tolist() == [72] * 4


def test_a_run_depends_on_its_names_alone():
    def first_run(subject, **options):
        return next(Simulated(trials=4, rate=100, **options).read(subject, None)).signal

    np.testing.assert_array_equal(first_run(2), first_run(2, subjects=[2], runs=1))
    assert not np.allclose(first_run(2), first_run(1))
    assert not np.allclose(first_run(2), first_run(2, seed=1))


def test_the_spectrum_falls_as_one_over_f_around_an_alpha_peak():
    hertz, power = welch(next(Simulated().read(1, None)).signal, 250, nperseg=1000)
    power = power.mean(axis=0)
    assert 9 <= hertz[power.argmax()] <= 12.5
    outside_rhythms = ((hertz >= 1.5) & (hertz <= 4)) | ((hertz >= 35) & (hertz <= 60))
    slope = np.polyfit(np.log(hertz[outside_rhythms]), np.log(power[outside_rhythms]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("band", [(8, 13), (17, 27)], ids=["mu", "beta"])
def test_a_hand_suppresses_the_rhythms_of_the_other_hemisphere(band):
    def lateralisation(**options):
        dataset = Simulated(days=1, runs=2, classes=2, rate=100, **options)
        trials = load_trials(dataset, 1, Preprocessing(band=band, start=1, duration=2.5, scale="microvolts"))
        x = dict(zip(trials.layout.channels, trials.x.transpose(1, 0, 2), strict=True))
        # A local reference removes the alpha rhythm, which all electrodes share.
        left, right = ((x[f"C{n}"] - (x[f"C{n - 2}"] + x[f"C{n + 2}"]) / 2).var(axis=1) for n in (3, 4))
        ratio = np.log(left / right)
        return ratio[trials.y == 0].mean() - ratio[trials.y == 1].mean()

    assert lateralisation() > 0.25
    assert abs(lateralisation(suppression=0)) < 0.15
    assert abs(lateralisation(lapses=1)) < 0.15
