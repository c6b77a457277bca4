"""Rows written twice, clocks too coarse for a cue, and cues in the wrong unit."""

from dataclasses import replace

import numpy as np
import pytest

from orbital_bench.errors import InputError
from tests.data import writers
from tests.data.test_event_files import BARE, ONE, SECONDS, events
from tests.data.writers import assert_same, marker_column, read, table

ROWS = np.arange(ONE.signal.shape[1])
TWICE = np.r_[ROWS[:712], ROWS[688:]]
CLOCKS = {
    "fine": ("timestamp", 1.7e9 + ROWS / 100),
    "seconds": ("timestamp", 1.7e9 + ROWS // 100),
    "packets": ("timestamp", 1.7e9 + ROWS // 4 / 25),
    "counter": ("counter", ROWS % 256),
}


def recording(folder, clock, one=ONE, rows=ROWS, marks=None):
    name, times = CLOCKS[clock]
    columns = [
        times[rows],
        *one.signal.round(3)[:, rows],
        marker_column(one)[rows] if marks is None else marks,
    ]
    return table(folder / "a.csv", [",".join([name, *one.channels, "marker"])], columns)


@pytest.mark.parametrize("clock", CLOCKS)
def test_rows_written_twice_are_read_once(clock, tmp_path):
    assert_same(read(recording(tmp_path, clock, rows=TWICE), rate=100), ONE)


@pytest.mark.parametrize("unmarked", [703, 727])
def test_a_mark_may_be_on_either_copy(unmarked, tmp_path):
    marks = marker_column(ONE)[TWICE]
    marks[unmarked] = 0
    assert_same(read(recording(tmp_path, "fine", rows=TWICE, marks=marks)), ONE)


def test_events_after_repeated_rows(tmp_path):
    path = recording(tmp_path, "fine", BARE, np.sort(np.r_[ROWS, 500]))
    events(tmp_path / "a_events.csv")
    assert_same(read(path), ONE)
    events(tmp_path / "a_events.csv", "sample", ONE.cues)
    with pytest.raises(InputError, match="repeats rows from sample 501"):
        read(path)


@pytest.mark.parametrize("clock", CLOCKS)
def test_flat_and_clipped_signal_loses_nothing(clock, tmp_path):
    signal = ONE.signal.copy()
    signal[:, 300:1000], signal[:, 1110:1150] = 0, 7
    signal[:, 1510:1590] = 500 * np.sign(np.sin((ROWS[:80] + np.c_[:3]) * np.pi / 3 + 0.1))
    (run,) = read(recording(tmp_path, clock, replace(ONE, signal=signal)), rate=100)
    assert np.array_equal(run.signal, signal.round(3))


def test_a_coarse_clock_places_no_cue(tmp_path):
    events(tmp_path / "a_events.csv", "timestamp", 1.7e9 + SECONDS)
    with pytest.raises(InputError, match=r"steps of 1 s, too coarse.*`onset`.*`sample`"):
        read(recording(tmp_path, "seconds", BARE), rate=100)
    events(tmp_path / "a_events.csv", "timestamp", 1.7e9 + SECONDS.round())
    with pytest.raises(InputError, match=r"whole seconds, too coarse.*`onset`.*`sample`"):
        read(recording(tmp_path, "fine", BARE))
    events(tmp_path / "a_events.csv", "onset", SECONDS.round())
    assert np.array_equal(read(recording(tmp_path, "seconds", BARE), rate=100)[0].cues, ONE.cues - 3)


def test_unix_time_in_any_unit(tmp_path):
    path = recording(tmp_path, "fine", BARE)
    for unit in (1e3, 1e6, 1e9):
        events(tmp_path / "a_events.csv", "timestamp", (1.7e9 + SECONDS) * unit)
        assert_same(read(path), ONE)
    events(tmp_path / "a_events.csv", "timestamp", 1.7e9 + 3600 + SECONDS)
    with pytest.raises(InputError, match=r"1700003602\.03 to .* runs from 1700000000\.000"):
        read(path)


def test_seconds_in_another_unit_are_refused(tmp_path):
    events(tmp_path / "a_events.csv", "onset_ms")
    for path in (
        recording(tmp_path, "fine", BARE),
        writers.npz(replace(ONE, cues=ONE.cues // 100), tmp_path / "b"),
    ):
        with pytest.raises(InputError, match="all 6 cues lie in the first"):
            read(path)


@pytest.mark.parametrize("pace", [20, 60])
def test_a_rapid_presentation_is_read(pace, tmp_path):
    cues = np.rint(10 + np.arange(20) * 100 / pace).astype(int)
    path = writers.npz(replace(ONE, cues=cues, codes=np.resize(ONE.codes, 20)), tmp_path / "a")
    assert np.array_equal(read(path)[0].cues, cues)
