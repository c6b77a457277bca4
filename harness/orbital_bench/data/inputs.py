"""The forms in which the Python API takes trials."""

import sys
from typing import Any

import numpy as np

from orbital_bench.data.channels import positions
from orbital_bench.data.layout import Layout
from orbital_bench.data.mne_objects import pick
from orbital_bench.errors import InputError


def as_arrays(x: Any, y: Any = None, layout: Layout | None = None) -> tuple[np.ndarray, np.ndarray]:
    """float32 trials and int64 labels from arrays, tensors, MNE Epochs, or a torch or braindecode dataset.

    Values are not rescaled. Given a decoder's `layout`, named channels and classes are put in its order.
    """
    own_labels = None
    if _is_a(x, "mne", "BaseEpochs"):
        x, own_labels = _from_epochs(x, layout, labelled=y is None)
    elif _is_a(x, "torch.utils.data", "Dataset"):
        x, own_labels = _from_dataset(x)
    trials = _trials(x)
    if layout and trials.shape[1:] != (len(layout.channels), layout.samples):
        raise InputError(
            f"x has {trials.shape[1]} channels of {trials.shape[2]} samples, but the decoder takes "
            f"{len(layout.channels)} of {layout.samples}; cut the trials as they were cut for training"
        )
    return trials, _labels(own_labels if y is None else y, len(trials), layout)


def _is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no object."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _array(values: Any) -> np.ndarray:
    if _is_a(values, "torch", "Tensor"):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def _from_epochs(epochs: Any, layout: Layout | None, labelled: bool) -> tuple[np.ndarray, Any]:
    if layout and epochs.info["sfreq"] != layout.rate:
        raise InputError(
            f"x is sampled at {epochs.info['sfreq']:g} Hz, but the decoder at {layout.rate:g} Hz; resample it"
        )
    picks = positions(layout.channels, epochs.ch_names, "x") if layout else pick(epochs.info, None, "x")
    x = epochs.get_data(picks, verbose="error")  # first, since it drops bad epochs and their events
    names = {code: name for name, code in epochs.event_id.items()}
    if not labelled:
        return x, None
    if layout:
        return x, [names[code] for code in epochs.events[:, 2]]
    if len(names) < 2:
        raise InputError("x knows only one kind of event, so its class index is unknown; pass y")
    return x, np.searchsorted(sorted(names), epochs.events[:, 2])


def _from_dataset(dataset: Any) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    items = [dataset[index] for index in range(len(dataset))]
    if not all(isinstance(item, tuple | list) and len(item) >= 2 for item in items):
        return [_array(item) for item in items], None
    if any(item[1] is None for item in items):
        raise InputError("x holds continuous recordings, not labelled trials; cut it into windows first")
    return [_array(item[0]) for item in items], [_array(item[1]) for item in items]


def _trials(x: Any) -> np.ndarray:
    try:
        trials = np.ascontiguousarray(_array(x).astype(np.float32, casting="same_kind", copy=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold real numbers, in trials of one shape: {error}") from error
    if trials.ndim != 3 or not trials.size:
        raise InputError(
            f"x has the shape {trials.shape}; give it as (trials, channels, samples), none empty"
        )
    if not (finite := np.isfinite(trials).all(axis=2)).all():
        trial, channel = np.argwhere(~finite)[0]
        raise InputError(
            f"x is NaN or infinite in trial {trial}, channel {channel}; repair or drop the trial"
        )
    return trials


def _labels(y: Any, count: int, layout: Layout | None) -> np.ndarray:
    if y is None:
        raise InputError("y is missing; pass each trial's class index")
    labels = _array(y)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(
            f"y has the shape {labels.shape}, but x has {count} trials; give each one class index"
        )
    labels = labels.reshape(count)
    if labels.dtype.kind in "OU" and layout:
        if unknown := sorted(set(map(str, labels)) - set(layout.classes)):
            raise InputError(
                f"the decoder has no class {', '.join(unknown)}; name the trials {', '.join(layout.classes)}"
            )
        labels = np.array([layout.classes.index(str(label)) for label in labels])
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels >= 0) & (labels % 1 == 0)).all():
        raise InputError("y must hold whole numbers from 0: each trial's index among the decoder's outputs")
    return labels.astype(np.int64)
