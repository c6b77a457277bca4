"""The tensors in a user's checkpoint, wherever they were saved. Nothing in the file is ever run."""

import warnings
from collections import OrderedDict, deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from orbital_bench.errors import InputError

Place = tuple[Any, ...]
"""The keys and indices that lead to a state dict inside a checkpoint."""

# torch cannot list the classes in a checkpoint from before torch 1.6, so these common ones are assumed.
USUAL_CLASSES = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "argparse.Namespace"),
)


class _Skipped(list[Any]):
    """Stands in for a saved object that is not a tensor. It is a list, as the loader may append to it."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainDict:
    """Stands in for a `defaultdict` or the like: the weights-only loader fills only standard ones."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def state_dicts(path: Path) -> dict[Place, dict[str, Tensor]]:
    """The named tensors of every dictionary in the file that has some, outermost first."""
    found, seen = {}, set()
    waiting: deque[tuple[Place, Any]] = deque([((), _content(path))])
    while waiting:
        place, value = waiting.popleft()
        if not isinstance(value, Mapping | list | tuple) or id(value) in seen:
            continue
        seen.add(id(value))
        items = list(value.items() if isinstance(value, Mapping) else enumerate(value))
        if tensors := {key: item for key, item in items if isinstance(key, str) and isinstance(item, Tensor)}:
            found[place] = tensors
        waiting.extend(((*place, key), item) for key, item in items)
    if not found:
        raise InputError(
            f"{path} holds no state dict (a pickled model is never loaded); "
            "save it with torch.save(net.state_dict(), path)"
        )
    return found


def _content(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        # skorch calls its file params.pt in either format. That of safetensors is a length, and then JSON.
        with path.open("rb") as file:
            if file.read(9)[8:] == b"{":
                return load_file(path)
        # No class that the file names is imported or called: the weights-only loader gets a stand-in.
        names = get_unsafe_globals_in_checkpoint(path) if is_zipfile(path) else USUAL_CLASSES
        stand_ins: Any = [(_PlainDict if name.lower().endswith("dict") else _Skipped, name) for name in names]
        with safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
            return torch.load(path, "cpu", weights_only=True)
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:  # A damaged file fails with any type of error.
        raise InputError(
            f"{path} is not a whole file of plain weights (a pickled model is never loaded); "
            "save it with torch.save(net.state_dict(), path) or as .safetensors"
        ) from error
