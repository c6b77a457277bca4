"""Trials or a continuous run in NumPy's .npz format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from orbital_bench.data.channels import positions
from orbital_bench.data.recording import MOST_VALUES, Recording
from orbital_bench.errors import InputError

SPELLINGS = {"sfreq": "rate", "fs": "rate", "ch_names": "channels", "tmin": "start", "session": "day"}
KEYS = ("x", "y", "rate", "channels", "start", "cues", "day", "run")


def npz_marks(path: Path) -> list[str]:
    """Each trial's mark, without reading the signal."""
    y = _load(path, ("y",))["y"]
    return (y.astype(int) if y.dtype == bool else y).astype(str).ravel().tolist()


def read_npz(
    path: Path, channels: Sequence[str] | None, day: str, run: str, rate: float | None
) -> Iterator[Recording]:
    """`day` and `run` name the file's trials, unless it has arrays that do."""
    arrays = _load(path, KEYS)
    x, y = arrays["x"], np.atleast_1d(arrays["y"].squeeze())
    if "rate" in arrays:
        rate = float(arrays["rate"].item())
    if rate is None:
        raise InputError(f"{path} has no array rate; set `dataset.rate` to its samples per second")
    continuous = "cues" in arrays
    if x.ndim != (2 if continuous else 3) or x.dtype.kind not in "iuf" or not x.size:
        raise InputError(
            f"{path}: x is {x.dtype} of shape {x.shape}; save real numbers as (trials, channels, samples), "
            "or as (channels, samples) beside `cues`"
        )
    if not 0 < rate < np.inf:
        raise InputError(f"{path}: a rate of {rate:g} is impossible; save it in samples per second")
    count = arrays["cues"].size if continuous else len(x)
    if y.shape != (count,):
        raise InputError(f"{path}: y has the shape {y.shape} for {count} trials; save one label for each")
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise InputError(f"{path}: trial {np.isnan(y).argmax()} has the label NaN; label it or leave it out")
    names = arrays.get("channels", np.arange(1, x.shape[-2] + 1)).astype(str).ravel().tolist()
    if len(names) != x.shape[-2]:
        raise InputError(
            f"{path}: {len(names)} channels are named, but x has the shape {x.shape}; "
            "save channels on its last axis but one"
        )
    if channels:
        picks = positions(channels, names, str(path))
        x, names = x.take(picks, axis=-2), [names[index] for index in picks]
    cues = arrays["cues"].ravel() if continuous else None
    if cues is not None and (cues % 1 != 0).any():
        raise InputError(f"{path}: `cues` are not whole numbers; save them as samples, not seconds")
    if cues is None and "start" in arrays:
        cues = np.full(count, round(-float(arrays["start"].item()) * rate))
    whole = Recording(
        source=str(path), signal=x, channels=tuple(names), rate=rate, labels=npz_marks(path), cues=cues
    )
    days, runs = (_per_trial(arrays, key, name, count, path) for key, name in (("day", day), ("run", run)))
    for day, run in dict.fromkeys(zip(days.tolist(), runs.tolist(), strict=True)):
        rows = np.flatnonzero((days == day) & (runs == run))
        yield replace(
            whole,
            signal=x if continuous or len(rows) == count else x[rows],
            labels=[whole.labels[row] for row in rows.tolist()],
            cues=None if cues is None else cues[rows],
            day=day,
            run=run,
        )


def _load(path: Path, keys: Sequence[str]) -> dict[str, np.ndarray]:
    with ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > 8 * MOST_VALUES:
            raise InputError(
                f"{path}: its arrays take {size / 1e6:.0f} MB, over the {8 * MOST_VALUES / 1e6:.0f} "
                "allowed; save it as several runs"
            )
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as stored:
        for name in stored.files:
            if (key := SPELLINGS.get(name.lower(), name.lower())) in arrays:
                raise InputError(f"{path}: `{name}` is a second array for `{key}`; keep one")
            try:
                arrays |= {key: stored[name]} if key in keys else {}
            except ValueError as error:
                raise InputError(f"{path}: `{name}`: {error}; save it as plain numbers or strings") from error
        if missing := [key for key in ("x", "y") if key in keys and key not in arrays]:
            raise InputError(
                f"{path} has no array {', '.join(missing)}, only {', '.join(stored.files)}; "
                "save it with numpy.savez(file, x=trials, y=labels, rate=250, channels=names)"
            )
    return arrays


def _per_trial(arrays: dict[str, np.ndarray], key: str, default: str, count: int, path: Path) -> np.ndarray:
    names = np.ravel(arrays.get(key, default))
    if len(names) not in (1, count):
        raise InputError(f"{path}: `{key}` has {len(names)} entries for {count} trials; save one for each")
    if names.dtype.kind == "f" and (names % 1 == 0).all():
        names = names.astype(int)
    return np.broadcast_to(names.astype(str), count)
