"""MATLAB files hold the arrays of an .npz, in any order of axes."""

from itertools import permutations

import numpy as np
import pytest
from scipy.io import savemat

from orbital_bench.errors import InputError
from orbital_bench.study.evaluating.given_trials import read_given
from tests.data.writers import assert_same, read, sample, save_mat73

ONE = sample()
NAMES = np.array(ONE.channels, dtype=object)
EPOCHS = {"x": ONE.windows(), "y": ONE.codes, "srate": 100, "channels": NAMES}
pytestmark = pytest.mark.parametrize("save", [savemat, save_mat73])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.mat"


def test_the_counts_of_labels_and_names_tell_the_axes(save, path):
    words = np.array(["left", "right"], dtype=object)[ONE.codes - 769]
    for order in permutations(range(3)):
        save(path, EPOCHS | {"x": ONE.windows().transpose(order), "y": words, "notes": {"age": 30}})
        (run,) = read(path, classes=["left", "right"])
        assert (run.channels, run.labels) == (tuple(NAMES), list(words))
        assert np.array_equal(run.signal, ONE.windows())


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": ONE.windows()[:3], "y": ONE.codes[:3], "channels": NAMES},
        {"x": ONE.windows()[..., :64], "y": ONE.codes},
    ],
)
def test_axes_that_could_be_swapped_are_asked_about(save, path, arrays):
    save(path, arrays | {"x": arrays["x"].transpose(1, 2, 0), "fs": 100})
    with pytest.raises(InputError, match=r"which axis of x.*dataset\.axes"):
        read(path)
    assert np.array_equal(read(path, axes=["channels", "samples", "trials"])[0].signal, arrays["x"])


def test_one_channel(save, path):
    save(path, EPOCHS | {"x": ONE.windows()[:, :1], "channels": NAMES[:1]})
    assert np.array_equal(read(path)[0].signal, ONE.windows()[:, :1])


def test_cues_count_from_where_the_user_says(save, path):
    save(path, {"run": EPOCHS | {"x": ONE.signal.T, "cues": ONE.cues[:, None] + 1.0}})
    assert_same(read(path, count_from=1), ONE)
    with pytest.warns(UserWarning, match=r"MATLAB's indices count from 1; set `dataset\.count_from`"):
        assert np.array_equal(read(path)[0].cues, ONE.cues + 1)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"train": EPOCHS, "test": EPOCHS}, "test and train each hold an x"),
        ({"EEG": {"data": ONE.signal}}, r"no array y, only .*EEG\.data"),
        (EPOCHS | {"y": ONE.codes[:4]}, r"y has the shape \(4,\) for 6 trials"),
        (EPOCHS | {"channels": NAMES[:2]}, "2 channels are named"),
        (
            EPOCHS | {"x": np.array([ONE.signal, ONE.signal[:2, :9], ""], dtype=object)},
            "`x` is no plain array",
        ),
    ],
)
def test_bad_arrays_are_explained(save, path, variables, message):
    save(path, variables)
    with pytest.raises(InputError, match=message):
        read(path)


def test_evaluate_takes_ready_inputs(save, path):
    x = ONE.windows().astype(np.float32) / 20
    save(path, {"X": x.transpose(2, 1, 0), "y": ONE.codes[:, None] - 769.0})
    given = read_given((str(path),), None, (), None)
    assert not given.preprocessed
    assert np.array_equal(given.trials.x, x)
    assert given.trials.y.tolist() == (ONE.codes - 769).tolist()
