"""Where the readers find that a run is not continuous."""

import re
from dataclasses import replace

import mne
import numpy as np
import pytest

from orbital_bench.errors import InputError
from tests.data import writers
from tests.data.writers import read, sample


def restamped(path, delays, kind=b"D", cues=None):
    """An EDF+ or BDF+ of `sample()` whose records of a second, and cues, are late by `delays`."""
    import edfio

    one, bdf = sample(), path.suffix == ".bdf"
    file, signal = (edfio.Bdf, edfio.BdfSignal) if bdf else (edfio.Edf, edfio.EdfSignal)
    signals = [
        signal(values, one.rate, label=name, physical_dimension="uV")
        for name, values in zip(one.channels, one.signal, strict=True)
    ]
    file(signals, annotations=[edfio.EdfAnnotation(0, None, "room" * 20)]).write(path)
    content, start = bytearray(path.read_bytes()), 256 * 5
    content[196:197] = kind
    size, samples = (len(content) - start) // 34, 3 * one.rate * (3 if bdf else 2)
    onsets = one.cues / one.rate + delays[one.cues // one.rate] if cues is None else cues
    for record, delay in enumerate(delays):
        text = f"+{record + delay:.3f}\x14\x14\0"
        text += f"+{onsets[record]:.3f}\x14{one.codes[record]}\x14\0" if record < 6 else ""
        place = start + record * size
        content[place + samples : place + size] = text.encode().ljust(size - samples, b"\0")
    path.write_bytes(content)
    return path


def after_cues(recording):
    return np.stack([recording.signal[:, int(cue) : int(cue) + 50] * 1e6 for cue in recording.cues])


@pytest.mark.parametrize(
    ("name", "kind", "pause"),
    [("a.edf", b"D", 3), ("a.bdf", b"D", 0.25), ("a.edf", b"C", 3), ("a.edf", b"D", 40_000)],
)
def test_cues_after_a_pause_land_on_their_samples(name, kind, pause, tmp_path):
    delays = 0.5 + pause * (np.arange(34) >= 12) + 2 * (np.arange(34) >= 21)
    (recording,) = read(restamped(tmp_path / name, delays, kind))
    np.testing.assert_allclose(after_cues(recording), sample().windows()[..., 50:100], atol=0.01)
    filled = round(100 * min(pause, 60))
    assert recording.gaps == [(1200, 1200 + filled), (2100 + filled, 2300 + filled)]


@pytest.mark.parametrize("pause", [3, 40_000])
def test_cues_from_a_file_of_events_follow_a_pause(pause, tmp_path):
    one, delays = sample(), pause * (np.arange(34) >= 12)
    writers.table(
        tmp_path / "log.csv", ["onset,value"], [one.cues / 100 + delays[one.cues // 100], one.codes]
    )
    (recording,) = read(restamped(tmp_path / "a.edf", delays), events="log.csv")
    np.testing.assert_allclose(after_cues(recording), one.windows()[..., 50:100], atol=0.01)


@pytest.mark.parametrize("pause", [3, 40_000])
def test_a_cue_within_a_pause_lies_in_the_gap(pause, tmp_path):
    cues = [2, 7, 12 + pause - 1, 17 + pause, 22 + pause, 27 + pause]
    (recording,) = read(restamped(tmp_path / "a.edf", pause * (np.arange(34) >= 12), cues=cues))
    ((start, stop),) = recording.gaps
    assert [start <= cue < stop for cue in recording.cues] == [False, False, True, False, False, False]


def test_jitter_is_no_gap_and_drift_moves_no_cue(tmp_path):
    jitter = np.random.default_rng(0).uniform(0, 0.02, 34) * (np.arange(34) > 0)
    jitter[9] = 0.2
    (recording,) = read(restamped(tmp_path / "a.edf", jitter, cues=sample().cues / 100))
    assert (recording.gaps, recording.cues.tolist()) == ([], sample().cues.tolist())
    (recording,) = read(restamped(tmp_path / "b.edf", 0.03 * np.arange(34)))
    assert (recording.gaps, recording.cues.tolist()) == ([], sample().cues.tolist())


def test_records_that_overlap_are_refused(tmp_path):
    with pytest.raises(InputError, match="record at 9 s begins before the previous one has ended"):
        read(restamped(tmp_path / "a.edf", -3.0 * (np.arange(34) >= 12)))


@pytest.mark.parametrize("name", ["raw.fif", "a.edf", "a.vhdr", "bids"])
def test_joins_and_skips_survive_export(name, tmp_path):
    from mne_bids import BIDSPath, write_raw_bids

    raw = mne.concatenate_raws([sample(0).raw(first_samp=500), sample(1).raw()], verbose="error")
    raw.annotations.append(raw.first_time + 50, 1.5, "BAD_ACQ_SKIP")
    raw.annotations.append(raw.first_time + 10, 1.5, "BAD_blink")
    if name == "bids":
        place = BIDSPath(root=tmp_path / name, subject="1", task="a", datatype="eeg")
        write_raw_bids(raw, place, format="BrainVision", allow_preload=True, verbose="error")
    else:
        (raw.save if name == "raw.fif" else raw.export)(tmp_path / name, verbose="error")
    (recording,) = read(tmp_path / name)
    assert recording.gaps == [(3400, 3400), (5000, 5150)]
    assert (len(recording.labels), recording.ignored) == (12, {"bad_blink": 1})


def test_an_eeglab_boundary(tmp_path):
    one = replace(sample(), cues=np.array([203, 1100.5, 1203]), codes=np.array([769, -99, 770]))
    assert read(writers.eeglab(one, tmp_path / "a"))[0].gaps == [(1101, 1101)]


def test_a_new_segment_in_brainvision_also_inside_bids(tmp_path):
    markers = next(writers.bids(sample(), tmp_path).rglob("*.vmrk"))
    markers.write_text(re.sub(r"(?m)^Mk3=", "Mk99=New Segment,,601,1,0\nMk3=", markers.read_text()))
    assert read(markers.with_suffix(".vhdr"))[0].gaps == read(tmp_path)[0].gaps == [(600, 600)]


@pytest.mark.parametrize("write", [writers.npz, writers.fif, writers.eeglab])
def test_nan_in_every_channel_is_a_gap_but_zeros_are_not(write, tmp_path):
    one = sample()
    one.signal[:, 610:640], one.signal[0, 900], one.signal[:, -80:] = np.nan, np.nan, 0
    assert read(write(one, tmp_path / "a"))[0].gaps == [(610, 640)]


def test_a_cue_between_the_runs_of_a_gdf_is_not_lost(tmp_path):
    one = replace(sample(), cues=np.array([203, 1000, 1050, 1703]), codes=np.array([769, 32766, 770, 770]))
    one.signal[:, 1000:1100] = np.nan
    first, second = read(writers.gdf(one, tmp_path / "a"))
    assert (first.signal.shape[1], first.cues.tolist(), second.cues.tolist()) == (1000, [203, 1050], [603])
