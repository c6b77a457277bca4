"""CSV and TSV, as headsets write them and as spreadsheets save them again."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.files.plugin import Files
from tests.data import writers
from tests.data.writers import CLASSES, assert_same, marker_column, read, sample, table

ONE = sample()
COUNT = ONE.signal.shape[1]
SECONDS = np.arange(COUNT) / 100


def with_marks(path, marks, name="Marker"):
    return table(path / "a.csv", [f"time,C3,Cz,FC4,{name}"], [SECONDS, *ONE.signal.round(3), marks])


def test_the_real_muse_files(recordings):
    pattern = recordings / "muse-p300/subject{subject}/session{day}/*.csv"
    runs = read(pattern, classes={"frequent": 1, "rare": 2})
    assert Counter(label for run in runs for label in run.labels) == {"frequent": 2606, "rare": 483}
    assert [run.day for run in runs] == [*"111111", *"22222", *"33333"]
    for run in runs:
        assert (run.rate, run.channels) == (256, ("TP9", "AF7", "AF8", "TP10"))
        assert not (run.gaps or run.unordered or run.ignored)
    rows = np.loadtxt(runs[0].source, delimiter=",", skiprows=1)
    assert np.array_equal(runs[0].signal, rows[:, 1:5].T)
    assert np.array_equal(runs[0].cues, np.flatnonzero(rows[:, 6]))


SAVED_AGAIN = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: text.replace("\n", "\r\r\n"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "quoted decimal commas": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).replace(".", ","),
    "a title and empty rows": lambda text: f"Anna,,,,\n\n{text},,,,\n",
    "a last line that is cut": lambda text: text + "1700000034.0,12.5,-",
    "empty markers": lambda text: text.replace(",0\n", ",\n"),
    "a comma after each row": lambda text: text.replace("\n", ",\n"),
    "a row of units": lambda text: text.replace("\n", "\ns,uV,uV,uV,\n", 1),
    "a row of dashes": lambda text: text.replace("\n", "\n,-,-,-,-\n", 1),
    "a comment as header": lambda text: f"# {text}",
    "an index": lambda text: "".join(
        f"{at - 1 if at else ''},{row}\n" for at, row in enumerate(text.split())
    ),
}


@pytest.mark.parametrize("change", SAVED_AGAIN)
def test_a_file_that_was_saved_again_is_the_same(change, tmp_path):
    path = writers.muse(ONE, tmp_path / "a")
    path.write_bytes(SAVED_AGAIN[change](path.read_text()).encode())
    run = assert_same(read(path), ONE)
    assert (run.channels, run.signal.shape[1], run.gaps) == (("C3", "Cz", "FC4"), COUNT, [])


@pytest.mark.parametrize("name", ["stim", "Markers", "TRIGGER", "Event Id", "label", "class", "STI 014"])
def test_the_marker_columns_usual_names(name, tmp_path):
    assert (
        assert_same(read(with_marks(tmp_path, marker_column(ONE), name)), ONE).left_out[name] == "type marker"
    )


def test_a_held_marker_and_a_word_are_one_cue_each(tmp_path):
    held = np.convolve(marker_column(ONE), np.ones(300, dtype=int))[:COUNT]
    assert_same(read(with_marks(tmp_path, held)), ONE)
    for rest in ("", "0", "rest"):
        words = np.select([held == 769, held == 770], ["Left", "None"], rest)
        assert_same(read(with_marks(tmp_path, words), classes={"left": "left", "right": "none"}), ONE)
    held[ONE.cues[0] + 50 : ONE.cues[0] + 60] += 4096  # a button
    assert_same(read(with_marks(tmp_path, held)), ONE)


def test_zero_is_a_class_only_where_it_is_not_the_rest(tmp_path):
    marks, classes = marker_column(ONE), {"left": 0, "right": 1}
    assert_same(
        read(with_marks(tmp_path, np.where(marks, (marks - 769).astype(str), "")), classes=classes), ONE
    )
    with pytest.raises(InputError, match="Marker is 0 between events"):
        read(with_marks(tmp_path, (marks == 770) * 1), classes=classes)


def test_two_marker_columns_that_differ_are_asked_about(tmp_path):
    marks = [
        f"{early},{cue}"
        for early, cue in zip(np.roll(marker_column(ONE), -50), marker_column(ONE), strict=True)
    ]
    with pytest.raises(InputError, match=r"label and stim each carry.*marks_from"):
        read(with_marks(tmp_path, marks, "label,stim"))
    assert_same(read(with_marks(tmp_path, marks, "label,Stimulator"), marks_from="Stimulator"), ONE)
    with pytest.raises(InputError, match="label is its marker column"):
        read(tmp_path / "a.csv", channels=["C3", "label"])


@pytest.mark.parametrize(
    "stamps",
    [
        SECONDS * 1000,
        (1.7e9 + SECONDS) * 1e6,
        np.datetime64("2024-03-01T23:59:50") + np.arange(COUNT) * np.timedelta64(10, "ms"),
        [f"12:00:{second:06.3f}" for second in SECONDS],
    ],
)
def test_timestamps_in_other_units(stamps, tmp_path):
    kept = np.delete(np.arange(COUNT), np.r_[800:830])
    columns = [np.asarray(column)[kept] for column in (stamps, *ONE.signal, marker_column(ONE))]
    run = assert_same(read(table(tmp_path / "a.tsv", ["Time\tC3\tCz\tC4\tstim"], columns, "\t")), ONE, [1])
    assert run.gaps == [(800, 830)]


def test_a_trial_across_lost_samples_is_incomplete(tmp_path):
    dataset = Files(path=str(writers.muse(ONE, tmp_path / "a", np.arange(COUNT) != 800)), classes=CLASSES)
    with pytest.raises(InputError, match=r"cue at 7\.03 s.*has a gap"):
        load_trials(dataset, 1, Preprocessing())
    trials = load_trials(dataset, 1, Preprocessing(band=None, scale="microvolts", incomplete="drop"))
    np.testing.assert_allclose(trials.x, np.delete(ONE.windows(), 1, 0), atol=0.01)


def test_a_marker_that_began_in_a_gap_is_no_cue_after_it(tmp_path):
    columns = [SECONDS, *ONE.signal, np.convolve(marker_column(ONE), np.ones(300))[:COUNT]]
    path = table(tmp_path / "a.csv", ["t,C3,Cz,C4,label"], np.delete(columns, np.r_[690:750], 1))
    options = Preprocessing(start=0, duration=2, incomplete="drop")
    assert load_trials(Files(path=str(path), classes=CLASSES), 1, options).y.tolist() == [0, 1, 0, 0, 1]


def cyton():
    """BrainFlow's 24 rows for a Cyton, of which five samples were lost. Its accelerometer moves like EEG."""
    one = sample(rate=250, channels=range(8))
    count, random = one.signal.shape[1], np.random.default_rng(0)
    stamps = 1.7e9 + (np.arange(count) // 10 * 10) / 250.3 + random.uniform(0, 0.01, count)
    rows = [
        np.arange(count) % 256,
        *one.signal,
        *random.normal(0, 20, (13, count)),
        stamps,
        marker_column(one),
    ]
    return one, np.delete(rows, np.r_[2000:2005], 1).round(4)


@pytest.mark.parametrize("marker", ["Marker Channel", "Other"])
def test_the_openbci_gui(marker, tmp_path):
    one, rows = cyton()
    names = [
        "Sample Index",
        *(f"EXG Channel {n}" for n in range(8)),
        *(f"Accel Channel {n}" for n in range(3)),
    ]
    names += [*["Other"] * 10, "Timestamp", marker, "Timestamp (Formatted)"]
    header = ["%OpenBCI Raw EXG Data", "%Number of channels = 8", "%Sample Rate = 250 Hz", ", ".join(names)]
    path = table(tmp_path / "a.txt", header, [*rows, ["2023-11-14 22:13:20.000"] * rows.shape[1]], ", ")
    run = assert_same(read(path), one, [1])
    assert (run.channels, run.gaps) == (tuple(names[1:9]), [(2000, 2005)])
    with pytest.raises(InputError, match=r"sampled at 250 Hz, but `dataset\.rate` is 256"):
        read(path, rate=256)


def test_an_older_openbci_gui_names_no_columns(tmp_path):
    one, rows = cyton()
    header = ["%OpenBCI Raw EEG Data", "%Number of channels = 8", "%Sample Rate = 250.0 Hz"]
    path = table(tmp_path / "a.txt", header, [*rows[:11], rows[23], ["12:00:53.329"] * rows.shape[1]], ", ")
    assert_same(read(path, marks_from=11), one, [1])


def test_brainflow(tmp_path):
    one, rows = cyton()
    for header, sign in ([], "\t"), ([",".join(map(str, range(24)))], ","):
        run = assert_same(read(table(tmp_path / "a.csv", header, rows, sign)), one, [1])
        assert run.channels == tuple("12345678")
    path = table(tmp_path / "a.csv", [], rows[[*range(10), 22, 23]], "\t")
    with pytest.raises(InputError, match=r"12 columns differ in which hold EEG.*dataset\.channels"):
        read(path)
    assert_same(read(path, channels=list(range(1, 9))), one, [1])


def test_what_a_file_does_not_say_is_asked_for(tmp_path):
    path, columns = (
        table(tmp_path / "a.csv", [], [*ONE.signal, marker_column(ONE)]),
        ["C3", "Cz", "C4", "stim"],
    )
    with pytest.raises(InputError, match=r"no header.*dataset\.columns"):
        read(path)
    with pytest.raises(InputError, match=r"no timestamps; set `dataset\.rate`"):
        read(path, columns=columns)
    assert_same(read(path, columns=columns, rate=100), ONE)
    table(path, ["time,C3,Cz,C4,stim"], [np.arange(COUNT), *ONE.signal, marker_column(ONE)])
    with pytest.raises(InputError, match=r"set `dataset\.rate`"):  # samples, or milliseconds at 1 kHz
        read(path)


def test_a_unit_in_a_columns_name(tmp_path):
    columns = [SECONDS, ONE.signal[0] / 1000, *ONE.signal[1:], marker_column(ONE)]
    path = table(tmp_path / "a.csv", ["Time (s),C3 (mV),Cz [µV],C4_uV,stim"], columns)
    assert assert_same(read(path), ONE).channels == ("C3", "Cz", "C4")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1700000003.0,1.5,oops,2.5,0", "line 301: Cz is 'oops'"),
        ("timestamps,C3,Cz,FC4,Marker0", "line 301: timestamps is 'timestamps'"),
        ("1700000003.0,1,5,2,5,3,5,0", "Expected 5 fields in line 301, saw 8"),
        ("1700000003.0,1.5,1.5,2.5,Ü", r"not utf-8; set `dataset\.encoding`"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    lines = (path := writers.muse(ONE, tmp_path / "a")).read_text().split("\n")
    path.write_bytes("\n".join([*lines[:300], line, *lines[301:]]).encode("latin1"))
    with pytest.raises(InputError, match=message):
        read(path)


def test_an_empty_or_oversize_table_is_refused(tmp_path, monkeypatch):
    for text in ("", "time,C3,stim\n"):
        (tmp_path / "a.csv").write_text(text)
        with pytest.raises(InputError, match="no rows of numbers"):
            read(tmp_path / "a.csv")
    with pytest.raises(InputError, match="3400 columns; save it with a row for each sample"):
        read(table(tmp_path / "a.csv", [], ONE.signal.T))
    monkeypatch.setattr("orbital_bench.plugins.datasets.files.delimited.MOST_CELLS", 1000)
    with pytest.raises(InputError, match="several runs"):
        read(writers.muse(ONE, tmp_path / "a"))


def test_days_are_ordered_by_their_timestamps(tmp_path):
    for name, began in ("test", 1.71e9), ("train", 1.7e9):
        table(
            tmp_path / f"{name}.csv",
            ["time,C3,Cz,C4,stim"],
            [began + SECONDS, *ONE.signal, marker_column(ONE)],
        )
    assert [(run.day, run.unordered) for run in read(tmp_path / "{day}.csv")] == [
        ("train", set()),
        ("test", set()),
    ]


def test_an_open_extension_leaves_tables_beside_other_recordings(tmp_path):
    writers.muse(replace(ONE, signal=ONE.signal[::-1]), tmp_path / "b")
    (tmp_path / "notes.txt").write_text("eyes open")
    assert [run.run for run in read(tmp_path / "*")] == ["b.csv"]
    writers.npz(ONE, tmp_path / "a")
    assert [run.run for run in read(tmp_path / "*")] == ["a.npz"]
    assert [run.run for run in read([tmp_path / "*.npz", tmp_path / "*.csv"])] == ["a.npz", "b.csv"]
