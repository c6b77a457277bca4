"""Events in a file beside the recording."""

from dataclasses import replace
from datetime import UTC, datetime

import mne
import numpy as np
import pytest

from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.files.plugin import Files
from tests.data import writers
from tests.data.writers import CLASSES, assert_same, read, sample, table, unmarked

ONE = sample()
BARE, SECONDS = unmarked(ONE), ONE.cues / 100


def events(path, column="onset", times=SECONDS, marks=ONE.codes):
    return table(path, [f"{column},trial_type"], [times, marks])


def bare_npz(one, path):
    np.savez(path, x=one.signal, rate=one.rate, channels=one.channels)
    return path.with_suffix(".npz")


@pytest.mark.parametrize("write", [writers.gdf, writers.bdf, writers.muse, writers.xdf, bare_npz])
@pytest.mark.parametrize(
    ("column", "times"), [("onset", SECONDS), ("Sample", ONE.cues), ("onset (ms)", ONE.cues * 10)]
)
def test_any_recording_takes_its_cues_from_a_table(write, column, times, tmp_path):
    path, file = write(BARE, tmp_path / "a"), events(tmp_path / "a_events.csv", column, times)
    assert_same(read(tmp_path / "*"), ONE)
    assert Files(path=str(path), classes=CLASSES).files(1, None) == [path, file]


@pytest.mark.parametrize(
    "name", ["a-eve.fif", "a.eve", "a_eve.txt", "a-annot.fif", "a-annot.csv", "a_annot.txt"]
)
def test_the_files_that_mne_writes(name, tmp_path):
    raw = ONE.raw(first_samp=1234).set_meas_date(datetime(2024, 3, 1, 10, 0, 0, 250, UTC))
    if "annot" in name:
        raw.annotations.save(tmp_path / name)
    else:
        mne.write_events(tmp_path / name, mne.events_from_annotations(raw, int, verbose="error")[0])
    raw.set_annotations(None).save(tmp_path / "a_raw.fif", verbose="error")
    assert_same(read(tmp_path / "*"), ONE)


def test_a_recording_that_is_named_like_annotations_stays_one(tmp_path):
    writers.fif(ONE, tmp_path / "a")
    writers.fif(sample(1), tmp_path / "a_annot")
    assert {run.run for run in read(tmp_path / "*.fif")} == {"a.fif", "a_annot.fif"}


def test_events_keep_their_places_across_lost_samples(tmp_path):
    path = writers.muse(BARE, tmp_path / "a", np.delete(np.arange(3400), np.r_[800:900]))
    stored = ONE.cues - 100 * (ONE.cues > 800)
    for column, times in ("onset", SECONDS), ("timestamp", 1.7e9 + SECONDS), ("sample", stored):
        events(tmp_path / "a_events.tsv", column, times)
        assert_same(read(path), ONE, [1])
    events(tmp_path / "a_events.tsv", "sample", stored + 1)
    assert_same(read(path, count_from=1), ONE, [1])


@pytest.mark.parametrize(
    ("column", "times", "message"),
    [
        ("onset", ONE.cues, r"203 to 2703, do not fit the 33\.99 s.*`sample` for samples"),
        ("sample", SECONDS, "not whole"),
        ("latency", ONE.cues, "no column that times them"),
        ("timestamp", SECONDS, "do not fit"),
        ("onset", ["n/a", *SECONDS[1:]], "line 2: the trial of 769 has no onset"),
    ],
)
def test_times_of_an_unknown_kind_are_refused(column, times, message, tmp_path):
    events(tmp_path / "a_events.csv", column, times)
    with pytest.raises(InputError, match=message):
        read(writers.muse(BARE, tmp_path / "a"))


def test_times_that_fit_in_two_ways_are_refused(tmp_path):
    path = table(tmp_path / "a.csv", ["time,C3,Cz,C4"], [1 + np.arange(3400) / 100, *ONE.signal])
    events(tmp_path / "a_events.csv", "time", SECONDS + 1)
    with pytest.raises(InputError, match=r"may count from the first sample .* or be on its clock"):
        read(path)
    for column, times in ("timestamp", SECONDS + 1), ("onset", SECONDS):
        events(tmp_path / "a_events.csv", column, times)
        assert_same(read(path), ONE)
    events(tmp_path / "b_events.csv", "sample", ONE.cues)
    with pytest.raises(InputError, match="begins at sample 1234"):
        read(writers.fif(BARE, tmp_path / "b"))


def test_a_file_that_nobody_named_never_replaces_a_recordings_marks(tmp_path):
    path, file = writers.npz(ONE, tmp_path / "a"), tmp_path / "a_events.csv"
    for marks in (ONE.codes, ["blink"] * 6):
        events(file, times=SECONDS + 0.02, marks=marks)
        assert_same(read(path), ONE)
    file.write_text("who,when\nAnna,today\n")
    with pytest.warns(UserWarning, match=r"read with its own marks, and without .*a_events\.csv"):
        assert_same(read(path), ONE)
    events(file, marks=1539 - ONE.codes)
    with pytest.raises(InputError, match=r"6 cues of its own, and the 6 in a_events\.csv differ"):
        read(path)
    assert_same(read(path, marks_from="both"), ONE)
    assert_same(read(path, events="{name}_events.csv"), replace(ONE, codes=1539 - ONE.codes))


def test_a_pattern_gives_each_recording_its_events(tmp_path):
    other = replace(ONE, codes=1539 - ONE.codes)
    (tmp_path / "logs").mkdir()
    for run, one in enumerate([ONE, other], 1):
        writers.npz(ONE, tmp_path / f"S01_{run}")
        table(tmp_path / f"logs/1-0{run}.txt", ["Time;Marker"], [SECONDS, one.codes], ";")
    dataset = Files(path="S{subject}_{run}.npz", events="logs/{subject}-{run}.txt", classes=CLASSES)
    for run, one in zip(dataset.read(1, tmp_path), [ONE, other], strict=True):
        assert_same([run], one)
    assert tmp_path / "logs/1-02.txt" in dataset.files(1, tmp_path)
    for pattern, message in ("logs/1-01.txt", "fits both"), ("{name}.log", "finds no file for"):
        with pytest.raises(InputError, match=message):
            dataset.model_copy(update={"events": pattern}).files(1, tmp_path)


def test_a_file_of_events_marks_gaps_too(tmp_path):
    rows = [[*SECONDS, 8], [0] * 6 + [0.5], [*ONE.codes, "BAD_ACQ_SKIP"]]
    table(tmp_path / "a_events.tsv", ["onset\tduration\ttrial_type"], rows, "\t")
    assert read(bare_npz(ONE, tmp_path / "a"))[0].gaps == [(800, 850)]


def test_a_gdf_file_keeps_its_runs(tmp_path):
    events(tmp_path / "a_events.csv")
    path = writers.gdf(replace(ONE, cues=np.array([0, 1640]), codes=np.array([32766] * 2)), tmp_path / "a")
    assert [run.cues.tolist() for run in read(path)] == [[203, 703, 1203], [63, 563, 1063]]


def test_epochs_take_no_events(tmp_path):
    events(tmp_path / "log.csv")
    with pytest.raises(InputError, match="not one continuous run"):
        read(writers.npz_epochs(ONE, tmp_path / "a"), events="log.csv")
