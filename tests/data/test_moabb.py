import os

import numpy as np
import pytest

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split
from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.moabb_sets import Moabb
from tests.data import writers

DATABASE = "MNE-bnci-data/~bci/database"


def write_day(path, seed, runs, trials, channels=25, classes=4):
    random = np.random.default_rng(seed)
    calibration = (random.normal(0, 20, (500, channels)), [], [])
    starts = 251 + 1130 * np.arange(trials)
    signals = [20 * random.standard_normal((starts[-1] + 2000, channels), np.float32) for _ in range(runs)]
    labelled = [(signal, starts, random.permutation(np.arange(trials) % classes) + 1) for signal in signals]
    writers.bnci(path, [calibration, *labelled])


def write_iv2a(root, runs=2, trials=4):
    for seed, letter in enumerate("TE"):
        write_day(root / DATABASE / f"001-2014/A01{letter}.mat", seed, runs, trials)


def test_iv2a_has_the_papers_size(tmp_path):
    write_iv2a(tmp_path, runs=6, trials=48)
    fold = Split().fold({1: load_trials(Moabb(), 1, Preprocessing(), tmp_path)}, 1, 48)
    assert [part.x.shape for part in (fold.train, fold.validation, fold.test)] == [
        (count, 22, 1125) for count in (230, 58, 288)
    ]
    assert set(fold.test.day) == {"1test"}
    assert sorted(np.bincount(fold.validation.y)) == [14, 14, 15, 15]


@pytest.mark.filterwarnings("ignore")
def test_iv2a_equals_braindecodes_own_chain(tmp_path, monkeypatch):
    from braindecode import preprocessing as peer
    from braindecode.datasets import MOABBDataset

    write_iv2a(tmp_path)
    for key in ("MNE_DATA", "MNE_DATASETS_BNCI_PATH"):
        monkeypatch.setenv(key, str(tmp_path))
    monkeypatch.setenv("MOABB_DOWNLOAD_PROVIDER", "upstream")
    recordings = MOABBDataset("BNCI2014_001", [1])
    steps = [
        peer.Preprocessor("pick_types", eeg=True),
        peer.Preprocessor(lambda volts: volts * 1e6),
        peer.Preprocessor("filter", l_freq=4, h_freq=38),
        peer.Preprocessor(peer.exponential_moving_standardize, factor_new=1e-3, init_block_size=1000),
    ]
    peer.preprocess(recordings, steps)
    windows = list(peer.create_windows_from_events(recordings, trial_start_offset_samples=-125, preload=True))
    trials = load_trials(Moabb(), 1, Preprocessing())
    np.testing.assert_allclose(trials.x, np.stack([window[0] for window in windows]), atol=1e-5)
    assert trials.y.tolist() == [window[1] for window in windows]
    assert trials.layout.channels == tuple(name.upper() for name in recordings.datasets[0].raw.ch_names)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"subjects": [1]}], ids=["read directly", "read by MOABB"])
def test_a_trial_at_251_gives_samples_625_to_1749(options, tmp_path):
    ramp = np.tile(np.arange(2000.0)[:, None], 25)
    for letter in "TE":
        writers.bnci(tmp_path / DATABASE / f"001-2014/A01{letter}.mat", [(ramp, [251, 261], [3, 3])])
    dataset = Moabb(options=options, classes=["tongue", "feet"])
    trials = load_trials(dataset, 1, Preprocessing(band=None, scale="microvolts"), tmp_path)
    np.testing.assert_allclose(trials.x[0], np.tile(np.arange(625, 1750), (22, 1)))
    assert (trials.y.tolist(), trials.day[::2].tolist()) == ([0] * 4, ["0train", "1test"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("code", "name", "channels", "classes"),
    [("BNCI2014_001", "001-2014/A01", 25, 4), ("BNCI2014-004", "004-2014/B01", 6, 2)],
)
def test_local_files_cause_no_download_and_no_settings(
    code, name, channels, classes, tmp_path, home, downloads
):
    paths = [tmp_path / DATABASE / f"{name}{letter}.mat" for letter in "TE"]
    for seed, path in enumerate(paths):
        write_day(path, seed, 1, 4, channels, classes)
    dataset, environment = Moabb(code=code), dict(os.environ)
    assert dataset.subject_names() == tuple(range(1, 10))
    assert dataset.files(1, tmp_path) == dataset.files(1, tmp_path, download=False) == paths
    assert load_trials(dataset, 1, Preprocessing(), tmp_path).x.shape == (8, channels - 3, 1125)
    assert not downloads
    paths[1].unlink()
    with pytest.raises(InputError, match=rf"{tmp_path}.*download failed .*{paths[1].name}"):
        dataset.files(1, tmp_path)
    assert len(downloads) == 1
    assert not list(home.glob("*mne*"))
    assert dict(os.environ) == environment


def test_a_dry_run_says_where_to_put_iv2a(tmp_path, downloads):
    with pytest.raises(InputError, match=rf"A03T\.mat of IV-2a is not in {tmp_path}.*put https"):
        Moabb().files(3, tmp_path, download=False)
    assert not downloads


def test_a_dry_run_stops_moabb_at_its_first_look_up(tmp_path, monkeypatch):
    import socket

    def look_up(*arguments):
        return socket.getaddrinfo("127.0.0.1", None, flags=socket.AI_NUMERICHOST)  # asks no server

    monkeypatch.setattr("moabb.datasets.AlexMI.data_path", look_up)
    with pytest.raises(InputError, match=r"AlexMI: subject 1 is not complete in .*a run downloads it"):
        Moabb(code="AlexMI").files(1, tmp_path, download=False)
    assert look_up()


def test_wrong_names_are_explained():
    with pytest.raises(InputError, match="no subject 10"):
        Moabb(subjects=[10]).subject_names()
    with pytest.raises(InputError, match="no class left; choose from feet, left_hand"):
        Moabb(classes=["left", "feet"]).class_names()
    with pytest.raises(InputError, match="nearest are BNCI2014_001"):
        Moabb(code="BNCI2014001").subject_names()
    with pytest.raises(InputError, match="is p300"):
        Moabb(code="BNCI2014_008").subject_names()


@pytest.mark.filterwarnings("ignore")
def test_moabbs_physionet_equals_ours(recordings):
    from orbital_bench.plugins.datasets.physionet import Physionet

    dataset = Moabb(code="PhysionetMI", classes=["left_hand", "right_hand"], channels=["C3", "C4"])
    theirs = load_trials(dataset, 1, Preprocessing(), recordings / "mne")
    ours = load_trials(Physionet(channels=["C3", "C4"]), 1, Preprocessing(), recordings / "mne")
    np.testing.assert_allclose(theirs.x, ours.x, atol=1e-5)
    np.testing.assert_array_equal(theirs.y, ours.y)
