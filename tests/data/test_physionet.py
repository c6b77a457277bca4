import json
import subprocess
import sys

import numpy as np
import pytest

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split
from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets import iv2a
from orbital_bench.plugins.datasets.files.plugin import Files
from orbital_bench.plugins.datasets.physionet import FOLDER, MOST_DECODABLE, Physionet
from tests.data import writers


def write_runs(root, runs):
    (folder := root / FOLDER / "S001").mkdir(parents=True)
    return [
        writers.edf(writers.sample(run, codes=["T1", "T0", "T2"]), folder / f"S001R{run:02}") for run in runs
    ]


def test_local_files_cause_no_download_and_no_settings(tmp_path, home, downloads):
    paths, dataset = write_runs(tmp_path, [4, 6]), Physionet(runs=[6, 4])
    assert dataset.files(1, tmp_path) == paths
    trials = load_trials(dataset, 1, Preprocessing(), tmp_path)
    assert [trials.layout.classes[y] for y in trials.y] == ["left_hand", "right_hand", "hands", "feet"]
    paths[1].unlink()
    with pytest.raises(InputError, match=r"S001R06\.edf is missing; a run downloads it"):
        dataset.files(1, tmp_path, download=False)
    assert not downloads
    with pytest.raises(InputError, match=r"S001R06\.edf is missing, and its download failed \(no route"):
        dataset.files(1, tmp_path)
    assert {address.split("/")[-1] for address in downloads} == {"S001R06.edf"}
    assert not list(home.iterdir())


def test_mnes_usual_places(tmp_path, home, monkeypatch):
    paths, dataset = write_runs(tmp_path, [4]), Physionet(runs=[4])
    with pytest.raises(InputError, match=str(home / "mne_data")):
        dataset.files(1, None, download=False)
    home.chmod(0o700)
    (home / ".mne").mkdir()
    (home / ".mne/mne-python.json").write_text(json.dumps({"MNE_DATA": str(tmp_path)}))
    assert dataset.files(1, None) == paths
    monkeypatch.setenv("MNE_DATASETS_EEGBCI_PATH", str(tmp_path / "other"))
    with pytest.raises(InputError, match="other"):
        dataset.files(1, None, download=False)


def test_finding_files_imports_no_heavy_library(tmp_path):
    write_runs(tmp_path, [4])
    for name in ("A01T.mat", "A01E.mat"):
        (tmp_path / name).touch()
    script = f"""
import pathlib, sys
from orbital_bench.plugins.datasets import Files, Moabb, Physionet
root = pathlib.Path(sys.argv[1])
for dataset in (Physionet(runs=[4]), Moabb(), Files(path="{FOLDER}/*/*.edf", classes=["T1", "T2"])):
    assert dataset.files(dataset.subject_names(root)[0], root)
assert not {{"mne", "moabb", "scipy", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_the_caveat_names_the_chosen_subjects():
    assert "most decodable" in Physionet(subjects=[1, 7]).caveat()
    assert Physionet().caveat() is None


def test_the_nine_subjects_give_810_trials(recordings):
    dataset = Physionet(subjects=sorted(MOST_DECODABLE), runs=[3, 4, 7, 8, 11, 12], channels=iv2a.EEG)
    trials = {
        name: load_trials(dataset, name, Preprocessing(), recordings / "mne") for name in dataset.subjects
    }
    folds = [Split(by="subject", validation=0.1).fold(trials, name, 1) for name in trials]
    assert [fold.test.x.shape for fold in folds] == [(90, 22, 720)] * 9
    assert (len(folds[0].train), len(folds[0].validation)) == (630, 90)


def test_the_same_edf_files_as_own_data(recordings):
    path, classes = FOLDER + "/S{subject}/S{subject}R{run}.edf", {"left_hand": "T1", "right_hand": "T2"}
    own = load_trials(Files(path=path, classes=classes, runs=[4]), 2, Preprocessing(), recordings / "mne")
    known = load_trials(Physionet(runs=[4]), 2, Preprocessing(), recordings / "mne")
    assert own.layout == known.layout
    np.testing.assert_array_equal(own.x, known.x)
    np.testing.assert_array_equal(own.y, known.y)


def test_subject_88_is_at_another_rate(recordings):
    def fold(preprocessing):
        trials = {
            s: load_trials(Physionet(runs=[4]), s, preprocessing, recordings / "mne") for s in (1, 2, 88)
        }
        return Split(by="subject").fold(trials, 88, 0)

    with pytest.raises(InputError, match="subjects 88 and 1 are sampled at 128 and 160 Hz"):
        fold(Preprocessing())
    assert fold(Preprocessing(rate=160)).test.x.shape[1:] == (64, 720)
