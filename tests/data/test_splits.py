from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.splits import Split
from orbital_bench.data.trials import Trials
from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.simulated import Simulated

SPLITS = [Split(by=by) for by in ("day", "run", "time", "subject")]
SMALL = Simulated(runs=2, trials=12, channels=3, classes=3, rate=100)


@pytest.fixture(scope="module")
def trials():
    return {subject: load_trials(SMALL, subject, Preprocessing()) for subject in range(1, 6)}


def identities(part):
    return {trial.tobytes() for trial in part.x}


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.by)
def test_the_parts_divide_the_trials_and_only_validation_follows_the_seed(split, trials):
    folds = [split.fold(trials, 2, seed) for seed in range(8)]
    everything = set().union(*(identities(trials[name]) for name in split.sources(2, list(trials))))
    for fold in folds:
        parts = [identities(part) for part in (fold.train, fold.validation, fold.test)]
        assert set().union(*parts) == everything
        assert sum(map(len, parts)) == len(everything)
        np.testing.assert_array_equal(fold.test.x, folds[0].test.x)
    assert len({fold.validation.x.tobytes() for fold in folds}) > 1


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.by)
def test_neither_test_labels_nor_subject_order_reach_training(split, trials):
    before = split.fold(trials, 2, 0)
    y = trials[2].y.copy()
    y[before.picks["test"][2]] = 0
    after = split.fold(dict(reversed({**trials, 2: replace(trials[2], y=y)}.items())), 2, 0)
    for part in ("train", "validation"):
        np.testing.assert_array_equal(getattr(before, part).x, getattr(after, part).x)
        np.testing.assert_array_equal(getattr(before, part).y, getattr(after, part).y)


def test_what_is_held_out(trials):
    assert set(Split().fold(trials, 1, 0).test.day) == {"2"}
    assert set(Split(by="run", test=[1]).fold(trials, 1, 0).test.run) == {"1"}
    assert identities(Split(by="time", test_fraction=0.25).fold(trials, 1, 0).test) == identities(
        trials[1].take(np.arange(36, 48))
    )
    fold = Split(by="subject").fold(trials, 1, 0)
    assert identities(fold.validation) in [identities(trials[other]) for other in (2, 3, 4, 5)]
    assert np.bincount(Split(validation=0.25).fold(trials, 1, 0).validation.y).tolist() == [2, 2, 2]


def test_a_window_that_overlaps_the_test_part_does_not_train():
    long = load_trials(SMALL, 1, Preprocessing(start=-3, duration=9))
    folds = [Split(by="time", test_fraction=0.125).fold({1: long}, 1, seed) for seed in range(8)]
    used = {int(row) for fold in folds for part in ("train", "validation") for row in fold.picks[part][1]}
    assert (used, folds[0].picks["test"][1].tolist()) == (set(range(41)), list(range(42, 48)))


def test_subjects_may_list_their_channels_in_any_order(trials):
    layout = trials[3].layout
    flipped = trials[3].matched_to(layout.model_copy(update={"channels": layout.channels[::-1]}))
    np.testing.assert_array_equal(Split(by="subject").fold({**trials, 3: flipped}, 3, 0).test.x, trials[3].x)


def test_refusals(trials):
    one, first_day = trials[1], trials[1].day == "1"
    other = load_trials(SMALL.model_copy(update={"channels": 2}), 2, Preprocessing())
    for split, given, message in [
        (Split(), {1: one.take(np.flatnonzero(first_day))}, "only one day"),
        (Split(test=[3]), trials, "no day 3; choose `split.test` from 1, 2"),
        (Split(test=[1, 2]), trials, "0 trials are left to train on"),
        (
            Split(),
            {1: one.take(np.flatnonzero(~first_day | (one.y > 0)))},
            "no training trial has the class feet",
        ),
        (Split(by="subject"), {1: one, 2: trials[2]}, "needs three subjects"),
        (Split(by="subject"), {**trials, 2: other}, "subjects 2 and 1 do not both have channel CZ"),
        (Split(by="subject"), {**trials, 2: one}, "training and test share trials"),
    ]:
        with pytest.raises(InputError, match=message):
            split.fold(given, 1, 0)
    with pytest.raises(ValidationError, match="no meaning"):
        Split(by="time", test=[1])


def test_trials_survive_the_store(trials):
    from safetensors.numpy import load, save

    artefact = trials[1].to_artefact()
    again = Trials.from_artefact(replace(artefact, arrays=load(save(artefact.arrays))))
    for name, value in vars(trials[1]).items():
        assert np.all(getattr(again, name) == value), name


def test_trials_follow_a_stored_decoders_channel_and_class_order(trials):
    one = trials[1]
    layout = one.layout.model_copy(update={"channels": ("Cz", "c3."), "classes": one.layout.classes[::-1]})
    matched = one.matched_to(layout)
    np.testing.assert_array_equal(matched.x, one.x[:, [2, 0]])
    np.testing.assert_array_equal(matched.y, 2 - one.y)
    for change, message in [
        ({"rate": 250.0}, "preprocessing.rate: 250"),
        ({"classes": ("left_hand", "right_hand")}, "no class feet"),
        ({"channels": ("Oz",)}, "no channel Oz"),
    ]:
        with pytest.raises(InputError, match=message):
            one.matched_to(layout.model_copy(update=change))


@pytest.mark.parametrize(
    ("split", "groups"),
    [
        (Split(by="subject", folds=2), [[1, 3, 5], [2, 4]]),
        (Split(by="subject", test=["04", 2]), [[2, 4]]),
        (Split(by="subject"), [[1], [2], [3], [4], [5]]),
    ],
)
def test_a_group_of_subjects_shares_its_training_side_and_is_not_in_it(split, groups, trials):
    assert split.groups([5, 3, 1, 2, 4]) == groups
    for group in groups:
        folds = [split.fold(trials, subject, 0) for subject in group]
        sides = {(tuple(fold.picks["train"]), tuple(fold.picks["validation"])) for fold in folds}
        ((train, validation),) = sides
        assert sorted([*train, *validation, *group]) == [1, 2, 3, 4, 5]
        assert [identities(fold.test) for fold in folds] == [identities(trials[subject]) for subject in group]


def test_impossible_groups_are_refused(trials):
    for split, message in [
        (Split(by="subject", folds=6), "6 folds need as many subjects"),
        (Split(by="subject", test=[9]), "no subject 9"),
        (Split(by="subject", test=[1, 2, 3, 4]), "tests on 4 of 5"),
    ]:
        with pytest.raises(InputError, match=message):
            split.fold(trials, 1, 0)
