import mne
import numpy as np
import pytest
import torch

from orbital_bench.data.inputs import as_arrays
from orbital_bench.errors import InputError
from tests.data.writers import CLASSES, sample

X = sample().windows().astype(np.float32)
Y = np.array([0, 1, 1, 0, 0, 1])


def epochs():
    info = mne.create_info(["C3", "Cz", "FC4", "STI"], 100, ["eeg"] * 3 + ["stim"])
    return mne.EpochsArray(X[:, [0, 1, 2, 2]], info, sample().events(), event_id=CLASSES, verbose="error")


def windows():
    from braindecode.datasets import create_from_X_y

    return create_from_X_y(X, Y, drop_last_window=False, sfreq=100)


FORMS = {
    "arrays": lambda: (X.astype(float), Y.astype(float)[:, None]),
    "lists": lambda: (list(X), Y.tolist()),
    "tensors": lambda: (torch.tensor(X, requires_grad=True), torch.tensor(Y)),
    "torch dataset": lambda: (torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)),),
    "epochs": lambda: (epochs(),),
    "braindecode": lambda: (windows(),),
}


@pytest.mark.filterwarnings("ignore:`drop_last_window`")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_arrays(form):
    x, y = as_arrays(*FORMS[form]())
    np.testing.assert_array_equal(x, X)
    assert x.dtype == (np.float64 if form in ("arrays", "epochs") else np.float32)
    np.testing.assert_array_equal(y, Y, strict=True)


def test_nothing_is_rounded():
    fine, counts = X.astype(float) + 1e9, np.full(X.shape, 2**24 + 1, np.int32)
    for x in fine, torch.tensor(fine), list(torch.tensor(fine)), counts:
        np.testing.assert_array_equal(as_arrays(x, Y)[0], np.asarray(x))


def test_epochs_of_one_class_need_labels():
    with pytest.raises(InputError, match="pass y"):
        as_arrays(epochs()["right"])
    assert as_arrays(epochs()["right"], [1, 1, 1])[1].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, None, "y is missing"),
        (X[0], Y, r"shape \(3, 450\)"),
        (X[:0], Y[:0], "none empty"),
        ([X[0], X[1, :2]], Y[:2], "one shape"),
        (X * 1j, Y, "real numbers"),
        (np.where(np.arange(6)[:, None, None] == 4, np.nan, X), Y, "trial 4, channel 0"),
        (X, np.eye(2)[Y], r"shape \(6, 2\)"),
        (X, Y - 1, "whole numbers from 0"),
        (X, Y / 2, "whole numbers from 0"),
        (X, ["left"] * 6, "whole numbers from 0"),
        (X, [[0], [0, 1]], "one class index"),
        (np.stack([X, X], 1), Y, r"shape \(6, 2, 3, 450\)"),
        (torch.utils.data.DataLoader(X), Y, "loader.dataset"),
    ],
)
def test_bad_input_is_explained(x, y, message):
    with pytest.raises(InputError, match=message):
        as_arrays(x, y)
