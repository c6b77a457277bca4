"""The arrays in a MATLAB file of any version, as variables or as the fields of one struct."""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

import orbital_bench as ob

HOW_TO_SAVE = "save it with save(file, 'x', 'y', 'rate', 'channels')"
MOST_CHANNELS = 256
"""No cap has more, so a longer axis is time."""


def size(path: Path) -> int:
    """In bytes, as doubles. What a struct holds shows only in the size of the file."""
    from pymatreader import whosmat

    return max(path.stat().st_size, sum(8 * math.prod(shape) for _, shape, _ in whosmat(path)))


def load(path: Path, wanted: Callable[[str], bool]) -> dict[str, np.ndarray | None]:
    """Every array's name, with the values of those that are wanted. Axes of length one are dropped."""
    from pymatreader import read_mat, whosmat

    kinds = {name: kind for name, _, kind in whosmat(path)}
    with warnings.catch_warnings(action="ignore"):  # of objects, which are refused below if they are wanted
        if "x" in map(str.lower, kinds) or "struct" not in kinds.values():
            names = list(filter(wanted, kinds))
            stored = dict.fromkeys(kinds) | (read_mat(path, names) if names else {})
        else:
            stored = _of_the_struct(read_mat(path), path)
    return {
        name: _array(value, name, path) if wanted(name) else None
        for name, value in stored.items()
        if not name.startswith(("__", "#"))
    }


def _of_the_struct(variables: dict[str, Any], path: Path) -> dict[str, Any]:
    structs = {name: fields for name, fields in variables.items() if isinstance(fields, dict)}
    with_x = [name for name, fields in structs.items() if "x" in map(str.lower, fields)]
    if len(with_x) > 1:
        raise ob.InputError(
            f"{path}: {' and '.join(sorted(with_x))} each hold an x; save each in its own file"
        )
    if not with_x:
        return variables | {f"{name}.{field}": None for name in structs for field in structs[name]}
    return {name: value for name, value in variables.items() if name not in structs} | structs[with_x[0]]


def _array(value: Any, name: str, path: Path) -> np.ndarray:
    """A cell array comes as a list, and the rows of a char matrix are padded."""
    nested = isinstance(value, list) and any(np.size(cell) != 1 for cell in value)
    if nested or (array := np.asarray(value)).dtype.kind not in "biufcU":
        raise ob.InputError(
            f"{path}: `{name}` is no plain array; save numbers as one matrix, and text with cellstr({name})"
        )
    return np.strings.strip(array) if array.dtype.kind == "U" else array


def axes_of(shape: Sequence[int], trials: int | None, channels: int | None, path: Path) -> tuple[str, ...]:
    """What each axis of x is, by the counts of labels and of channel names. MATLAB has no usual order."""
    documented = ("trials", "channels", "samples")[trials is None :]
    fitting = []
    for order in permutations(documented) if len(shape) == len(documented) else ():
        length = dict(zip(order, shape, strict=True))
        if length.get("trials") == trials and (
            length["channels"] == channels if channels else length["channels"] < length["samples"]
        ):
            fitting.append(order)
    if not fitting and (channels or len(shape) != len(documented) or trials not in (None, *shape)):
        return documented  # and x is refused for not having that shape
    if len(fitting) == 1:
        order = fitting[0]
        if channels or order == documented or shape[order.index("samples")] > MOST_CHANNELS:
            return order
    raise ob.InputError(
        f"{path}: nothing tells which axis of x, of shape {tuple(shape)}, is which; "
        f"give their order, as in `dataset.axes: [{', '.join((fitting or [documented])[-1])}]`"
    )
