"""Trials or a continuous run in NumPy's .npz format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.finding import Found
from orbital_bench.plugins.datasets.files.marks import undecodable

SPELLINGS = {"sfreq": "rate", "fs": "rate", "ch_names": "channels", "tmin": "start", "session": "day"}
MOST_BYTES = 800_000_000
KEYS = ("x", "y", "rate", "channels", "start", "cues", "day", "run")
HOW_TO_SAVE = "save it with numpy.savez(file, x=trials, y=labels, rate=250, channels=names)"


def npz_marks(path: Path, wanted: Collection[str], encoding: str) -> list[str]:
    """Each trial's mark, without reading the signal. Booleans are 0 and 1, unless wanted as words."""
    y = _load(path, ("y",))["y"]
    as_numbers = y.dtype == bool and not {"true", "false"} & set(wanted)
    return _text(y.astype(int) if as_numbers else y, path, encoding).tolist()


def npz_arrays(path: Path) -> set[str]:
    """What the file holds, by our names for it."""
    _load(path, ("y",))  # It explains a file that is no archive.
    with np.load(path) as stored:
        return {SPELLINGS.get(name.lower(), name.lower()) for name in stored.files}


def npz_runs(found: Found, encoding: str) -> list[tuple[str, str]]:
    """Each day and run in the file, without reading the signal."""
    arrays = _load(found.path, ("y", "day", "run"))
    return list(dict.fromkeys(_days_and_runs(arrays, found, encoding)))


def read_npz(
    found: Found, channels: Sequence[str] | None, rate: float | None, wanted: Collection[str], encoding: str
) -> Iterator[ob.Recording]:
    """One recording for each day and run. `rate` is that of a file that stores none."""
    path = found.path
    arrays = _load(path, KEYS)
    x, y = arrays["x"], np.atleast_1d(arrays["y"].squeeze())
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
        list(map(ob.Channel, names)), channels, str(path), partial(_channels, x)
    )
    x = _channels(x, picks)
    cues = arrays["cues"].ravel() if continuous else None
    if cues is not None and (cues % 1 != 0).any():
        raise ob.InputError(f"{path}: `cues` are not whole numbers; save them as samples, not seconds")
    if cues is None and "start" in arrays:
        cues = np.full(count, round(-float(arrays["start"].item()) * rate))
    whole = ob.Recording(
        source=str(path),
        signal=x,
        channels=tuple(names[index] for index in picks),
        rate=rate,
        labels=npz_marks(path, wanted, encoding),
        cues=cues,
        gaps=ob.find_gaps(x) if continuous else (),
        left_out=left_out,
    )
    places = _days_and_runs(arrays, found, encoding)
    for day, run in dict.fromkeys(places):
        rows = np.flatnonzero([place == (day, run) for place in places])
        yield replace(
            whole,
            signal=x if continuous or len(rows) == count else x[rows],
            labels=[whole.labels[row] for row in rows.tolist()],
            cues=None if cues is None else cues[rows],
            day=day,
            run=run,
        )


def _load(path: Path, keys: Sequence[str]) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        if file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX:
            raise ob.InputError(
                f"{path} is one array, as numpy.save writes it, with no labels; {HOW_TO_SAVE}"
            )
    with ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MOST_BYTES:
            raise ob.InputError(
                f"{path}: its arrays take {size / 1e6:.0f} MB, over the {MOST_BYTES / 1e6:.0f} "
                "allowed; save it as several runs"
            )
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as stored:
        for name in stored.files:
            if (key := SPELLINGS.get(name.lower(), name.lower())) in arrays:
                raise ob.InputError(f"{path}: `{name}` is a second array for `{key}`; keep one")
            try:
                arrays |= {key: stored[name]} if key in keys else {}
            except ValueError as error:
                raise ob.InputError(
                    f"{path}: `{name}`: {error}; save it as plain numbers or strings"
                ) from error
        if missing := [key for key in ("x", "y") if key in keys and key not in arrays]:
            raise ob.InputError(
                f"{path} has no array {', '.join(missing)}, only {', '.join(stored.files)}; {HOW_TO_SAVE}"
            )
    return arrays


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
