"""Trials or a continuous run from named arrays, in an .npz or a MATLAB file."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files import matlab, npz
from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.companions import suffix_of
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.marks import undecodable
from orbital_bench.plugins.datasets.files.request import Request

SPELLINGS = {"sfreq": "rate", "fs": "rate", "ch_names": "channels", "tmin": "start", "session": "day"}
MOST_BYTES = 800_000_000
KEYS = ("x", "y", "rate", "channels", "start", "cues", "day", "run")
AXES = ("trials", "channels", "samples")


def marks(found: Found, encoding: str) -> list[str]:
    """Each trial's mark, without reading the signal."""
    return _marks(_load(found, ("y",))[0]["y"], (), found.path, encoding)


def held(found: Found) -> set[str]:
    """What the file holds, by our names for it. Nothing, if its marks are in another file."""
    names = _load(found, ("y",))[1]
    return names if "y" in names else set()


def runs(found: Found, encoding: str) -> list[tuple[str, str]]:
    """Each day and run in the file, without reading the signal."""
    return list(dict.fromkeys(_days_and_runs(_load(found, ("y", "day", "run"))[0], found, encoding)))


def read(found: Found, request: Request) -> tuple[list[ob.Recording], Clock | None]:
    """One recording for each day and run, and the clock of a file that is one continuous run."""
    path, rate, encoding = found.path, request.rate, request.encoding
    arrays, stored = _load(found, KEYS)
    if "y" not in stored:
        arrays["cues"] = np.empty(0)
    y = np.atleast_1d(arrays["y"].squeeze())
    x = _in_our_order(arrays, y.size, request.axes, path)
    if "rate" in arrays:
        if len(rates := np.unique(arrays["rate"])) != 1:
            raise ob.InputError(f"{path}: `rate` has {len(rates)} different values; save one")
        rate = float(rates[0])
    if rate is None:
        raise ob.InputError(f"{path} has no array rate; set `dataset.rate` to its samples per second")
    continuous = "cues" in arrays
    if x.ndim != (2 if continuous else 3) or x.dtype.kind not in "iuf" or not x.size:
        raise ob.InputError(
            f"{path}: x is {x.dtype} of shape {x.shape}; save real numbers as (trials, channels, samples), "
            "or as (channels, samples) beside `cues`"
        )
    if not 0 < rate < np.inf:
        raise ob.InputError(f"{path}: a rate of {rate:g} is impossible; save it in samples per second")
    count = arrays["cues"].size if continuous else len(x)
    if y.shape != (count,):
        raise ob.InputError(f"{path}: y has the shape {y.shape} for {count} trials; save one label for each")
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise ob.InputError(
            f"{path}: trial {np.isnan(y).argmax()} has the label NaN; label it or leave it out"
        )
    names = _text(arrays.get("channels", np.arange(1, x.shape[-2] + 1)), path, encoding).tolist()
    if len(names) != x.shape[-2]:
        raise ob.InputError(
            f"{path}: {len(names)} channels are named, but x has the shape {x.shape}; "
            "save channels on its last axis but one"
        )
    picks, left_out = ob.select_channels(
        list(map(ob.Channel, names)), request.channels, str(path), partial(_channels, x)
    )
    x = _channels(x, picks)
    cues = _cues(arrays["cues"].ravel(), request.count_from, path) if continuous else None
    if cues is None and "start" in arrays:
        cues = np.full(count, round(-float(arrays["start"].item()) * rate))
    whole = ob.Recording(
        source=str(path),
        signal=x,
        channels=tuple(names[index] for index in picks),
        rate=rate,
        labels=_marks(y, request.classes, path, encoding),
        cues=cues,
        gaps=ob.find_gaps(x) if continuous else (),
        left_out=left_out,
    )
    places = _days_and_runs(arrays, found, encoding)
    parts = []
    for day, run in dict.fromkeys(places or [(found.day, found.run)]):
        rows = np.flatnonzero([place == (day, run) for place in places])
        parts.append(
            replace(
                whole,
                signal=x if continuous or len(rows) == count else x[rows],
                labels=[whole.labels[row] for row in rows.tolist()],
                cues=None if cues is None else cues[rows],
                day=day,
                run=run,
            )
        )
    return parts, Clock.unbroken(rate, x.shape[1]) if continuous and len(parts) == 1 else None


def _load(found: Found, keys: Sequence[str]) -> tuple[dict[str, np.ndarray], set[str]]:
    """Those of these arrays that the file has, and our names for all that it has."""
    path = found.path
    reader = matlab if suffix_of(path) == ".mat" else npz
    if (size := reader.size(path)) > MOST_BYTES:
        raise ob.InputError(
            f"{path}: its arrays take {size / 1e6:.0f} MB, over the {MOST_BYTES / 1e6:.0f} "
            "allowed; save it as several runs"
        )
    spellings = SPELLINGS | ({"srate": "rate"} if reader is matlab else {})

    def key_of(name: str) -> str:
        return spellings.get(name.lower(), name.lower())

    stored = reader.load(path, lambda name: key_of(name) in keys)
    arrays = {"y": np.empty(0)} if found.events and "y" not in map(key_of, stored) else {}
    for name, values in stored.items():
        if key_of(name) in arrays:
            raise ob.InputError(f"{path}: `{name}` is a second array for `{key_of(name)}`; keep one")
        arrays |= {} if values is None else {key_of(name): values}
    if missing := [key for key in ("x", "y") if key in keys and key not in arrays]:
        raise ob.InputError(
            f"{path} has no array {', '.join(missing)}, only {', '.join(stored)}; {reader.HOW_TO_SAVE}"
        )
    return arrays, set(map(key_of, stored))


def _in_our_order(
    arrays: dict[str, np.ndarray], trials: int, axes: Sequence[str] | None, path: Path
) -> np.ndarray:
    """x as (trials, channels, samples) or (channels, samples)."""
    x, continuous = arrays["x"], "cues" in arrays
    if suffix_of(path) == ".mat":
        channels = arrays["channels"].size if "channels" in arrays else None
        if x.ndim == (1 if continuous else 2) and (
            continuous or channels == 1
        ):  # MATLAB drops a lone channel
            x = np.expand_dims(
                x, axes.index("channels") if axes and len(axes) > x.ndim else 0 if continuous else 1
            )
        axes = axes or matlab.axes_of(x.shape, None if continuous else trials, channels, path)
    if not axes or len(axes) != x.ndim:
        return x
    return np.ascontiguousarray(x.transpose([axes.index(axis) for axis in AXES if axis in axes]))


def _cues(cues: np.ndarray, count_from: int | None, path: Path) -> np.ndarray:
    if (cues % 1 != 0).any():
        raise ob.InputError(f"{path}: `cues` are not whole numbers; save them as samples, not seconds")
    if count_from is None and suffix_of(path) == ".mat" and cues.size and cues.min() > 0:
        warnings.warn(
            f"{path}: `cues` are taken to count from 0, as in an .npz, but MATLAB's indices count from 1; "
            "set `dataset.count_from` to 0 or 1",
            stacklevel=1,
        )
    return cues.astype(np.int64) - (count_from or 0)


def _marks(y: np.ndarray, wanted: Collection[str], path: Path, encoding: str) -> list[str]:
    """Booleans are 0 and 1, unless wanted as words."""
    as_numbers = y.dtype == bool and not {"true", "false"} & set(wanted)
    return _text(y.astype(int) if as_numbers else y, path, encoding).tolist()


def _channels(x: np.ndarray, picks: list[int]) -> np.ndarray:
    return x if picks == list(range(x.shape[-2])) else x.take(picks, axis=-2)


def _text(values: np.ndarray, path: Path, encoding: str) -> np.ndarray:
    try:
        return np.ravel(
            np.strings.decode(values, encoding) if values.dtype.kind == "S" else values.astype(str)
        )
    except UnicodeError as error:
        raise undecodable(path, encoding) from error


def _days_and_runs(arrays: dict[str, np.ndarray], found: Found, encoding: str) -> list[tuple[str, str]]:
    """Each trial's, from the arrays of those names or else from the file's name."""
    count, columns = len(np.atleast_1d(arrays["y"].squeeze())), []
    for key, default in (("day", found.day), ("run", found.run)):
        names = np.ravel(arrays.get(key, default))
        if len(names) not in (1, count):
            raise ob.InputError(
                f"{found.path}: `{key}` has {len(names)} entries for {count} trials; save one for each"
            )
        if names.dtype.kind == "f" and (names % 1 == 0).all():
            names = names.astype(int)
        columns.append(np.broadcast_to(_text(names, found.path, encoding), count).tolist())
    return list(zip(*columns, strict=True))
