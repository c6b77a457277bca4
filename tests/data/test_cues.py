"""Every cue in a file is one trial, and nothing else is."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from pydantic import ValidationError

from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.windows import one_trial_to_a_cue
from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.files.triggers import events_on
from tests.data import writers
from tests.data.writers import read, sample

SIDES = ["left", "right", "right", "left", "left", "right"]
CUES = sample().cues.tolist()


def trials(path, **options):
    (recording,) = read(path, **options)
    return list(recording.labels), recording.cues.tolist()


def line_of(levels, samples=5):
    return np.repeat([0.0, *levels, *[0] * 2 * len(levels)], samples)


@pytest.mark.parametrize(
    ("levels", "cues"),
    [
        ([1, 129, 1], {1: 1}),  # a press within the pulse
        ([128, 129, 1], {2: 1}),  # over its start
        ([1, 129, 128], {1: 1}),  # over its end
        ([128, 130, 128], {2: 2}),  # over all of it
        ([1, 129, 193, 65, 1], {1: 1}),  # two buttons
        ([1, 11, 1], {1: 1}),  # a sum, not a bit
        ([1, 129, 1, 0, 130, 2], {1: 1, 5: 2}),  # on the cue's own sample
        ([1, 2, 1], {1: 1, 2: 2, 3: 1}),
        ([5, 1, 0, 5, 2], {2: 1, 5: 2}),  # a code for the trial's start
        ([1, 5, 1, 5, 2, 5, 1], {1: 1, 3: 1, 5: 2, 7: 1}),  # a code for rest
        ([1, 3, 1, 3, 2], {1: 1, 3: 1, 5: 2}),
        ([5, 0, 12, 13, 0, 2], {6: 2}),  # other codes that share a bit
    ],
    ids=str,
)
def test_the_trigger_line(levels, cues):
    assert {at // 5: code for at, code in events_on(line_of(levels), {1, 2}) if code in (1, 2)} == cues


def test_a_code_whose_bits_switch_a_sample_apart():
    assert events_on(np.array([0, 1, 3, 3, 3, 3, 2, 0, 2, 2, 2, 0.0]), {1, 2, 3}) == [(1, 3), (8, 2)]


@pytest.mark.parametrize("seed", range(20))
def test_presses_at_random_times_change_no_cue(seed):
    random = np.random.default_rng(seed)
    cues, codes = 50 + 200 * np.arange(40), random.integers(1, 5, 40)
    line = np.zeros(8200, dtype=int)
    for cue, code in zip(cues, codes, strict=True):
        line[cue : cue + 40] = code
        start = cue + random.integers(-40, 60)
        line[start : start + random.integers(4, 70)] |= random.choice([64, 128])
    assert [event for event in events_on(line, {1, 2, 3, 4}) if event[1] < 5] == list(
        zip(cues, codes, strict=True)
    )


def two_sources(path, annotated, pulsed, lag=0):
    one = sample()
    line = np.zeros((1, one.signal.shape[1]))
    line[0, one.cues[pulsed] + lag] = one.codes[pulsed]
    raw = replace(one, cues=one.cues[annotated], codes=one.codes[annotated]).raw()
    stim = mne.io.RawArray(line, mne.create_info(["STI 014"], one.rate, "stim"), verbose="error")
    raw.add_channels([stim], force_update_info=True).save(path / "raw.fif", verbose="error")
    return path / "raw.fif"


@pytest.mark.parametrize(
    ("annotated", "pulsed", "lag"),
    [([0, 3, 4], [1, 2, 5], 0), ([0, 1, 2], [3, 4, 5], 0), (slice(6), slice(6), 2), (slice(6), [0, 1], 0)],
)
def test_annotations_and_the_trigger_line_give_each_cue_once(annotated, pulsed, lag, tmp_path):
    assert trials(two_sources(tmp_path, annotated, pulsed, lag)) == (SIDES, CUES)


def test_annotations_that_contradict_the_trigger_line_are_refused(tmp_path):
    path = two_sources(tmp_path, [0, 1, 2, 4, 5], slice(6))
    with pytest.raises(InputError, match=r"2 cues of left and the trigger line 3.*17\.03 s.*marks_from"):
        read(path)
    assert trials(path, marks_from="trigger") == trials(path, marks_from="both") == (SIDES, CUES)
    assert len(trials(path, marks_from="annotations")[0]) == 5


def with_events(root, lines):
    next(writers.bids(sample(), root).rglob("*_events.tsv")).write_bytes(lines.encode())
    return root


def table(rows, header="onset\tduration\ttrial_type\tvalue"):
    return "\n".join([header, *("\t".join(map(str, row)) for row in rows), ""])


ROWS = [
    (cue / 100, "n/a", side, value)
    for cue, side, value in zip(CUES, SIDES, [1, 3, 3, 2, "n/a", 3], strict=True)
]


@pytest.mark.parametrize(
    "text",
    [
        table(ROWS),
        table(ROWS, "Onset \tDURATION\tTrial Type\tValue"),
        table(ROWS).replace("\t", ","),
        table(ROWS).replace(".", ","),
        table(ROWS).replace(".", ",").replace("\t", ";"),
        "\ufeff" + table(ROWS[::-1]).replace("\n", "\r\n") + "\t\t\t\r\n",
    ],
    ids=["plain", "capitals", "commas", "decimal commas", "semicolons", "windows"],
)
def test_a_trial_type_keeps_its_trials_however_the_table_was_saved(text, tmp_path):
    assert trials(with_events(tmp_path, text), classes=["left", "right"]) == (SIDES, CUES)


def test_bids_classes_by_value(tmp_path):
    rows = [*ROWS, (1, 0, "n/a", 9), (30, 0, "press", 2), ("n/a", 0, "note", "n/a")]
    root = with_events(tmp_path, table(rows))
    (recording,) = read(root, classes={"left": 1, "right": 3})
    assert list(recording.labels) == ["left", "right", "right", "right"]
    assert recording.ignored == {"left": 2, "9": 1, "press": 1, "note": 1}
    with pytest.raises(InputError, match=r"the value 2 stands for both left and press.*left/2"):
        read(root, classes={"left": [1, 2], "right": 3})
    assert trials(root, classes={"left": ["left/1", "left/2", "left/na"], "right": "right"}) == (SIDES, CUES)


def test_bids_values_are_not_taken_for_types_of_the_same_number(tmp_path):
    root = with_events(tmp_path, table([(2, 0, 1, 1), (7, 0, 2, 5), (12, 0, 3, 2), (17, 0, "n/a", 2)]))
    assert trials(root, classes=[1, 2]) == (["1", "2"], [200, 700])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table([*ROWS, ("n/a", 0, "left", 1)]), "line 8: the trial of left has no onset"),
        (table([*ROWS, ("1,234", 0, "left", 1)]), "line 8: the onset is '1,234'"),
        (table([*ROWS, (1, 0, "left", 1, 2)]), "line 8 has more cells"),
        (table(ROWS, "time\tduration\ttrial_type\tvalue"), "with `onset` among them"),
    ],
    ids=["no onset", "thousands", "ragged", "header"],
)
def test_a_bad_events_table_is_explained(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(with_events(tmp_path, text), classes=["left", "right"])


@pytest.mark.parametrize(
    ("marks", "classes"),
    [
        ([-1.0, 1.0], [-1, 1]),
        ([b"L", b"R"], ["l", "r"]),
        (["zuru\u0308ck", "vor\0 "], ["zurück", "vor"]),
        ([False, True], [0, 1]),
        ([False, True], ["false", "true"]),
    ],
)
def test_labels_of_any_type(marks, classes, tmp_path):
    path = writers.npz(replace(sample(), codes=np.array(marks)[[0, 1, 1, 0, 0, 1]]), tmp_path / "a")
    assert trials(path, classes=dict(zip(["left", "right"], classes, strict=True))) == (SIDES, CUES)


@pytest.mark.parametrize(
    "write", [writers.gdf, writers.eeglab, writers.brainvision, writers.edf, writers.fif]
)
def test_a_cue_after_the_last_sample_is_handed_on(write, tmp_path):
    one, late = sample(), 9903
    if write in (writers.gdf, writers.eeglab):
        path = write(replace(one, cues=np.array([*CUES[:5], late])), tmp_path / "a")
    elif write is writers.fif:
        raw = one.raw(first_samp=700).set_meas_date(1e9)
        raw.annotations.onset[-1] = (late + 700) / 100
        raw.save(path := tmp_path / "raw.fif", verbose="error")
    else:
        path = write(one, tmp_path / "a")
        text, old, new = (
            (path, b"+27.03", b"+99.03")
            if write is writers.edf
            else (path.with_suffix(".vmrk"), b",2704,", b",9904,")
        )
        text.write_bytes(text.read_bytes().replace(old, new))
    assert trials(path) == (SIDES, [*CUES[:5], late])


def test_a_cue_before_the_first_sample_is_not_moved_onto_it(tmp_path):
    root = with_events(tmp_path, table([(-1, 4, "left", 1), *ROWS[1:]]))
    assert trials(root, classes=["left", "right"]) == (SIDES, [-100, *CUES[1:]])


def test_eeglab_epochs_with_several_events(tmp_path):
    events = [[("cross", -30), (side, 0), ("press", 80), (SIDES[n - 1], 350)] for n, side in enumerate(SIDES)]
    events[2] = [("rest", 0), ("left", 350)]
    (recording,) = read(writers.eeglab_epochs(sample(), tmp_path / "a", events), classes=["left", "right"])
    assert (recording.labels, sum(recording.ignored.values())) == (SIDES[:2] + SIDES[3:], 1)
    events = [[("go", 0), (side, 20)] for side in SIDES]
    assert (
        trials(writers.eeglab_epochs(sample(), tmp_path / "b", events), classes=["left", "right"])[0] == SIDES
    )
    events[3].append(("right", 20))
    with pytest.raises(InputError, match=r"epoch 3 .* both left and right"):
        read(writers.eeglab_epochs(sample(), tmp_path / "c", events), classes=["left", "right"])


def test_merged_and_hierarchical_names_of_mne_epochs(tmp_path):
    one, names = sample(), {"cue/left": 769, "right": 770, "beep": 5}

    def saved(code):
        events = np.insert(one.events(), 2, [CUES[1], 0, code], axis=0)
        options = {"baseline": None, "event_repeated": "merge", "on_missing": "ignore", "verbose": "error"}
        mne.Epochs(one.raw(), events, names, 0, 1, **options).save(tmp_path / f"{code}-epo.fif")
        return tmp_path / f"{code}-epo.fif"

    assert trials(saved(5), classes=["left", "right"])[0] == SIDES
    with pytest.raises(InputError, match=r"epoch 1 .* both left and right"):
        read(saved(769), classes=["left", "right"])


def test_an_epoch_stored_twice(tmp_path):
    one = sample()
    twice = replace(one, cues=np.repeat(one.cues, 2), codes=np.repeat(one.codes, 2))
    recording = one_trial_to_a_cue(*read(writers.npz_epochs(twice, tmp_path / "a")), Preprocessing())
    assert (recording.labels, recording.ignored) == (SIDES, {"repeated epoch": 6})
    twice.codes[1] = 770
    with pytest.raises(InputError, match="stored twice, as left and as right"):
        one_trial_to_a_cue(*read(writers.npz_epochs(twice, tmp_path / "a")), Preprocessing())


def test_a_run_without_trials_still_counts_its_marks(tmp_path):
    np.savez(tmp_path / "a", x=sample().windows(), y=[769, 770, 5, 5, 5, 7], rate=100, run=[1, 1, 1, 2, 2, 2])
    assert [dict(run.ignored) for run in read(tmp_path / "a.npz")] == [{"5": 1}, {"5": 2, "7": 1}]


def test_the_encoding_of_annotations_is_asked_for(tmp_path):
    path = writers.edf(sample(codes=["zur#ck", "vor"]), tmp_path / "a")
    path.write_bytes(path.read_bytes().replace(b"zur#ck", "zurück".encode("latin1")))
    with pytest.raises(InputError, match=r"a\.edf: its text is not utf-8; set `dataset\.encoding`"):
        read(path, classes=["zurück", "vor"])
    assert trials(path, classes=["zurück", "vor"], encoding="latin1")[0] == ["zurück", "vor"]
    with pytest.raises(ValidationError, match="no text encoding"):
        read(path, encoding="hex")


def test_brainvision_markers_in_the_code_page_that_they_declare(tmp_path):
    path = writers.brainvision(sample(), tmp_path / "a")
    markers = path.with_suffix(".vmrk")
    content = markers.read_bytes().replace(b"Stimulus,S769", "Comment,zurück".encode("cp1252"))
    markers.write_bytes(content.replace(b"UTF-8", b"ANSI"))
    assert trials(path, classes={"left": "zurück", "right": 770}) == (SIDES, CUES)


def with_lines(path, **lines):
    """Each line has a code at every cue, that many samples later."""
    one = sample()
    values = np.zeros((len(lines), one.signal.shape[1]))
    for row, lag in enumerate(lines.values()):
        values[row, one.cues + lag] = one.codes
    stim = mne.io.RawArray(values, mne.create_info(list(lines), one.rate, "stim"), verbose="error")
    raw = one.raw().set_annotations(None).add_channels([stim], force_update_info=True)
    raw.save(path / "raw.fif", verbose="error")
    return path / "raw.fif"


def test_responses_on_a_second_line_start_no_trials(tmp_path):
    path = with_lines(tmp_path, Stimulus=0, Response=60)
    with pytest.raises(InputError, match=r"Stimulus and Response.*marks_from"):
        read(path)
    assert trials(path, marks_from="Stimulus") == (SIDES, CUES)
    with pytest.raises(InputError, match="did you mean 'Stimulus'"):
        read(path, marks_from="Stimuls")
