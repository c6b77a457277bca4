"""A trial is a cue, time may have gaps, and no sample lies on two sides of a split."""

from dataclasses import replace

import numpy as np
import pytest

import orbital_bench as ob
from orbital_bench.data.loading import load_trials, preprocess
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split

CLASSES = ("left", "right")
WINDOW = Preprocessing(start=0, duration=1)


def run(seed=0, trials=8, step=300, **changes):
    signal = np.random.default_rng(seed).normal(0, 10, (2, step * trials + 600))
    cues, labels = 300 + step * np.arange(trials), [CLASSES[trial % 2] for trial in range(trials)]
    made = ob.Recording(
        source=f"run {seed}", signal=signal, channels=("C3", "C4"), rate=100, labels=labels, cues=cues
    )
    return replace(made, **changes)


def loaded(*recordings, options=WINDOW):
    class Given(ob.Dataset):
        def class_names(self):
            return CLASSES

        def read(self, subject, root):
            return recordings

    return load_trials(Given(), 1, options)


@pytest.mark.parametrize("seed", range(5))
def test_marks_in_any_order_and_written_twice_give_the_same_trials(seed):
    one, random = run(), np.random.default_rng(seed)
    order = random.permutation([*range(8), *random.integers(0, 8, 5)])
    _, first = np.unique(order, return_index=True)
    late = np.where(np.isin(np.arange(13), first), 0, random.integers(0, 2, 13))
    messy = loaded(replace(one, cues=one.cues[order] + late, labels=[one.labels[trial] for trial in order]))
    np.testing.assert_array_equal(messy.x, loaded(one).x)
    assert messy.y.tolist() == [0, 1] * 4
    assert sum(messy.inventory.days["1"].ignored.values()) == 5


def test_two_classes_on_one_cue_are_refused():
    with pytest.raises(ob.InputError, match="cue at 3 s is marked both left and right"):
        loaded(run(cues=np.array([300, 600, 300]), labels=["left", "right", "right"]))


@pytest.mark.parametrize("lost", [0, 137])
@pytest.mark.parametrize("rate", [None, 128])
def test_runs_joined_across_a_gap_equal_the_runs_apart(lost, rate):
    first, second = run(1), run(2)
    end, options = first.signal.shape[1], WINDOW.model_copy(update={"rate": rate})
    joined = replace(
        first,
        signal=np.hstack([first.signal, np.full((2, lost), np.nan), 5000 + second.signal]),
        cues=np.concatenate([first.cues, second.cues + end + lost]),
        labels=first.labels + second.labels,
        gaps=[(end, end + lost)],
    )
    trials = loaded(joined, options=options)
    apart = loaded(first, replace(second, signal=5000 + second.signal, run="2"), options=options)
    np.testing.assert_array_equal(trials.x, apart.x)
    np.testing.assert_allclose(trials.onset / (rate or 100), joined.cues / 100, atol=0.01)


@pytest.mark.parametrize(
    ("gap", "cause"), [((650, 650), "since the recording has a gap"), ((550, 750), "in a gap")]
)
def test_a_trial_that_meets_a_gap_is_incomplete(gap, cause):
    with pytest.raises(ob.InputError, match=f"cue at 6 s.*{cause}.*incomplete: drop"):
        loaded(run(gaps=[gap]))
    trials = loaded(run(gaps=[gap]), options=WINDOW.model_copy(update={"incomplete": "drop"}))
    assert trials.onset.tolist() == [300, *range(900, 2700, 300)]
    assert (trials.inventory.days["1"].incomplete, trials.inventory.days["1"].gaps) == (1, 1)


@pytest.mark.parametrize("epoched", [False, True])
@pytest.mark.parametrize("step", [20, 45, 80])
def test_with_close_cues_no_sample_is_in_two_parts(step, epoched):
    whole = run(trials=200, step=step)
    given = whole
    if epoched:
        epochs = np.stack([whole.signal[:, cue : cue + 100] for cue in whole.cues])
        given = replace(whole, signal=epochs - epochs.mean(axis=2, keepdims=True), cues=None)
    trials, validated = loaded(given), set()
    for seed in range(6):
        picks = Split(by="time").fold({1: trials}, 1, seed).picks
        samples = [
            {int(cue) + n for cue in whole.cues[part[1]] for n in range(100)} for part in picks.values()
        ]
        assert sum(map(len, samples)) == len(set().union(*samples))
        assert sum(len(part[1]) for part in picks.values()) >= 185
        assert np.ptp(np.bincount(trials.y[picks["validation"][1]])) <= 1
        validated.add(picks["validation"][1].tobytes())
    assert len(validated) > 1


def test_the_last_day_is_asked_for_where_its_name_does_not_tell():
    trials = {
        1: loaded(*(run(n, day=day, unordered=frozenset({"day"})) for n, day in enumerate(["test", "train"])))
    }
    for split in (Split(), Split(by="time")):
        with pytest.raises(ob.InputError, match=r"days test, train came last.*split\.test"):
            split.fold(trials, 1, 0)
    assert set(Split(test=["test"]).fold(trials, 1, 0).test.day) == {"test"}


def test_a_class_that_the_test_side_lacks_is_refused():
    second = run(2, day="2", labels=["left", "770"] * 4).classified({name: name for name in CLASSES})
    fold = Split().fold({1: loaded(run(1), second)}, 1, 0)
    with pytest.raises(ob.InputError, match=r"no test trial has the class right \(ignored marks: 770\)"):
        Split().check(fold, 1)


@pytest.mark.parametrize("mark", ["right hand", "rigth"])
def test_a_class_that_one_run_spells_differently_is_refused(mark):
    known = {name: name for name in CLASSES}
    with pytest.raises(ob.InputError, match=f"run 2 has no trial of right, but has the mark '{mark}'"):
        loaded(run(1), run(2, run="2", labels=["left", mark] * 4).classified(known))
    assert len(loaded(run(1), run(2, run="2", labels=["left", "feet"] * 4).classified(known))) == 12


def test_a_copied_run_is_refused_on_the_training_side_too():
    fold = Split().fold({1: loaded(run(1), run(1, run="2"), run(2, day="2"))}, 1, 0)
    with pytest.raises(ob.InputError, match="day 1, run 2 repeats trials of day 1, run 1"):
        Split().check(fold, 1)


@pytest.mark.parametrize("microvolts", [1e-3, 1e3, 1e6])
def test_a_unit_that_gives_no_eeg_is_refused(microvolts):
    with pytest.raises(ob.InputError, match=r"no EEG has; correct `dataset\.unit`"):
        preprocess(run(microvolts=microvolts), CLASSES, WINDOW)


def test_stored_values_in_two_units_are_refused():
    with pytest.raises(ob.InputError, match="their units differ"):
        loaded(
            run(1),
            run(2, signal=1e-6 * run(2).signal),
            options=Preprocessing(scale="stored", start=0, duration=1),
        )


def test_epochs_taken_whole_say_so():
    epochs = np.random.default_rng(0).normal(0, 10, (8, 2, 150))
    applied = loaded(run(signal=epochs, cues=None)).preprocessing
    assert (applied.start, applied.duration) == (None, 1.5)


def test_a_gap_between_a_cue_and_its_window_makes_it_incomplete():
    late = Preprocessing(start=0.5, duration=1, incomplete="drop")
    assert loaded(run(gaps=[(620, 620)]), options=late).onset.tolist() == [350, *range(950, 2700, 300)]
