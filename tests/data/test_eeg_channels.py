"""Which channels are taken for EEG."""

import mne
import numpy as np
import pytest

from orbital_bench.data.eeg import Channel, select_channels
from orbital_bench.data.mne_objects import from_raw, pick
from orbital_bench.errors import InputError
from tests.data import writers
from tests.data.writers import CONTINUOUS, EPOCHED, read, sample

HEAD = ["C3", "Cz", "C4"]


def kept(names, **options):
    picks, left_out = select_channels(list(map(Channel, names)), None, "a.edf", **options)
    assert len(picks) + len(left_out) == len(names)
    return [names[index] for index in picks]


@pytest.mark.parametrize(
    "montage", ["colin27_1005", "biosemi64", "biosemi256", "GSN-HydroCel-129", "easycap-M10", "mgh60"]
)
def test_no_electrode_of_a_standard_cap_is_lost(montage):
    names = mne.channels.make_standard_montage(montage).ch_names
    assert kept(names) == names


@pytest.mark.parametrize(
    "name",
    [
        "Fc5.",
        "T3",
        "EEG Fpz-Cz",
        "C3-A2",
        "C4:M1",
        "F3A2",
        "EEG FP1-LE",
        "EEG.AF3",
        "EEG-7",
        "O1 (uV)",
        "T8-P8-1",
    ],
)
def test_spellings_of_an_electrode(name):
    assert kept([*HEAD, name]) == [*HEAD, name]


@pytest.mark.parametrize(
    "name",
    [
        *("Marker", "SpO2", "AccX", "Right AUX", "EOG:ch01", "LEOG", "EEG EKG1-REF", "EEG LOC-REF", "EXG1"),
        *("E1-M2", "CQ_AF3", "EEG.Counter", "O2 Sat", "Joystick", "X1", "DC01", "Channel count"),
    ],
)
def test_anything_else_beside_electrodes_is_left_out(name):
    assert kept([name, *HEAD]) == HEAD


@pytest.mark.parametrize("form", ["{}", "Ch{}", "Channel {}", "EEG 00{}", "EXG Channel {}", "chan_{}"])
def test_numbered_channels_are_kept_unless_their_values_cannot_be_eeg(form):
    random = np.random.default_rng(0)
    signal = random.normal(size=(6, 2000))
    signal[1] = np.repeat(random.integers(0, 200, 40), 50)  # codes that are held
    signal[3] = np.arange(2000) % 256  # a packet counter
    signal[4] = random.integers(0, 3, 2000)
    names = [form.format(number) for number in range(6)]
    found = kept([*names, "Accel Channel 0"], read=lambda picks: signal[picks])
    assert found == [names[0], names[2], names[5]]


@pytest.mark.parametrize(
    "names", [["front", "back"], [*HEAD, "Ch4"], ["Cz", "1L", "1R", "2L"], ["Marker", "ECG"]], ids=str
)
def test_what_cannot_be_told_is_asked(names):
    with pytest.raises(InputError, match=r"a\.edf: .*`dataset\.channels`"):
        kept(names)


def test_a_position_or_a_type_that_somebody_set_is_trusted():
    info = mne.create_info([*HEAD, "motor", "Marker"], 100, "eeg")
    assert pick(info, None, "x") == [0, 1, 2]
    info["chs"][3]["loc"][:3] = [0.03, 0, 0.09]
    assert pick(info, None, "x") == [0, 1, 2, 3]
    typed = mne.create_info([*HEAD, "motor", "Marker", "blink"], 100, ["eeg"] * 5 + ["eog"])
    assert pick(typed, None, "x") == [0, 1, 2, 3]
    assert pick(mne.create_info(["front", "back", "ECG"], 100, "eeg"), None, "x") == [0, 1]


@pytest.mark.parametrize("write", CONTINUOUS + EPOCHED)
def test_every_format_leaves_out_the_same_channels_and_says_why(write, tmp_path):
    one = sample(channels=["Marker", "C3", "EOG1", "Ch9", "C4"])
    one.signal[3] = 0
    one.signal[3, one.cues] = one.codes - 768
    path = write(one, tmp_path / "a")
    (recording,) = read(path)
    assert recording.channels == ("C3", "C4")
    reasons = {name: recording.left_out[name] for name in ("Marker", "EOG1", "Ch9")}
    assert reasons == {"Marker": "not EEG", "EOG1": "not EEG", "Ch9": "few levels"}
    (recording,) = read(path, channels=["EOG1", "C4"])
    assert (recording.channels, recording.left_out["C3"]) == (("EOG1", "C4"), "not listed")


def test_a_dead_electrode_stays_so_that_it_is_refused():
    one = sample(channels=["1", "2", "3"])
    one.signal[1] = 0
    assert from_raw(one.raw(), "a", None).channels == ("1", "2", "3")


def test_bids_types_and_status(tmp_path):
    one = sample(channels=["C3", "motor", "C4", "Cz"])
    table = next(writers.bids(one, tmp_path).rglob("*_channels.tsv"))
    table.write_text("name\ttype\tstatus\nC3\tEEG\tgood\nmotor\teeg\tn/a\nC4\tREF\tgood\nCz\tEEG\tbad\n")
    (recording,) = read(tmp_path)
    assert (recording.channels, recording.left_out) == (
        ("C3", "motor"),
        {"C4": "type misc", "Cz": "marked bad"},
    )
    table.write_text(table.read_text().replace("Cz", "Pz"))
    with pytest.raises(InputError, match="lists PZ, but the recording has Cz"):
        read(tmp_path)


def test_the_prefix_that_an_exporter_gives_every_channel_proves_nothing():
    names = ["EEG C3", "EEG C4", "EEG Joystick"]
    assert select_channels(list(map(Channel, names)), None, "file") == (
        [0, 1],
        {"EEG Joystick": "no electrode"},
    )
