"""A recording gives the same trials in any format, whatever harmless thing is done to it."""

from dataclasses import replace

import numpy as np
import pytest

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.plugins.datasets.files.plugin import Files
from tests.data import writers
from tests.data.writers import CLASSES, CONTINUOUS, EPOCHED, sample

CHANNELS = ("C3", "CZ", "FC4", "T3")
OTHERS = [writers.muse, writers.xdf, writers.mat_epochs, writers.mat73_struct, writers.edf_and_events]


def reordered(one, random):
    order = random.permutation(len(one.channels))
    return replace(one, signal=one.signal[order], channels=[one.channels[index] for index in order])


def respelled(one, random):
    forms = random.choice(["{}..", "EEG {}-Ref", "{}"], len(one.channels))
    names = [
        form.format(name.capitalize()) if name in CHANNELS else name
        for form, name in zip(forms, one.channels, strict=True)
    ]
    return replace(one, channels=names)


def with_other_sensors(one, random):
    names = random.choice(["Marker", "SpO2", "AccX", "vEOG", "ECG", "Resp", "GSR"], 3, replace=False).tolist()
    values = random.normal(0, 20, (4, one.signal.shape[1]))
    values[3] = 0
    values[3, one.cues] = 5
    return replace(one, signal=np.vstack([one.signal, values]), channels=[*one.channels, *names, "Ch32"])


def with_other_marks(one, random):
    cues = np.concatenate([one.cues, 110 + 500 * random.choice(5, 3, replace=False)])
    order = np.argsort(cues, kind="stable")
    return replace(one, cues=cues[order], codes=np.concatenate([one.codes, [768, 7, 7]])[order])


def with_a_mark_twice(one, random):
    rows = np.sort([*range(len(one.cues)), random.choice(np.flatnonzero(one.codes > 768))])
    return replace(one, cues=one.cues[rows], codes=one.codes[rows])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", CONTINUOUS + EPOCHED + OTHERS)
def test_the_trials_stay_the_same(write, seed, tmp_path):
    random = np.random.default_rng([seed, *write.__name__.encode()])
    clean = one = sample(seed, channels=CHANNELS)
    changes = [with_other_sensors, reordered, respelled, with_other_marks]
    if write not in (writers.bdf, writers.fif_epochs, writers.muse):  # these hold one mark on a sample
        changes.append(with_a_mark_twice)
    for change in changes:
        one = change(one, random) if seed == 0 or random.random() < 0.5 else one
    if write in (writers.npz, writers.eeglab) and seed % 2:
        one = replace(one, signal=one.signal * (1e-6 if write is writers.npz else 1e6))
    if write is writers.fif:
        one.raw(first_samp=random.integers(10_000)).save(path := tmp_path / "a.fif", verbose="error")
    else:
        path = write(one, tmp_path / "a")
    for file in list(path.rglob("*_eeg.[ve]*") if path.is_dir() else tmp_path.iterdir()) if seed < 2 else []:
        file.rename(file.with_suffix(file.suffix.upper()))

    dataset = Files(path=str(path), classes=CLASSES)
    trials = load_trials(dataset, 1, Preprocessing(band=None, scale="microvolts"))
    assert sorted(trials.layout.channels) == sorted(CHANNELS)
    x = trials.x[:, [trials.layout.channels.index(name) for name in CHANNELS]]
    np.testing.assert_allclose(x, clean.windows(), atol=0.01)
    assert trials.y.tolist() == (clean.codes - 769).tolist()
