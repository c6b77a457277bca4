"""Users' weights. Nothing in the file is ever run."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from orbital_bench.data.layout import Layout
from orbital_bench.errors import InputError

# Where training scripts, and Lightning, put the weights in a larger checkpoint.
NESTED_UNDER = ("state_dict", "model_state_dict", "model")


def load_checkpoint(net: nn.Module, path: Path, layout: Layout) -> nn.Module:
    """Fill `net` with all of a safetensors file or a torch state dict, and put it in evaluation mode."""
    weights = read_weights(path)
    recorded = recorded_layout(path)
    if recorded and (recorded.classes, recorded.channels) != (layout.classes, layout.channels):
        raise InputError(
            f"{path} was trained on the classes {', '.join(recorded.classes)} and the channels "
            f"{', '.join(recorded.channels)}; list the same ones, in that order, under `dataset`"
        )
    try:
        net.load_state_dict(_without_wrapper(weights, net))
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:300]
        raise InputError(
            f"{path} does not fit {type(net).__name__} for {len(layout.channels)} channels, {layout.samples} "
            f"samples and {len(layout.classes)} classes; check the model's options. {cause}"
        ) from error
    if not all(value.isfinite().all() for value in net.state_dict().values()):
        raise InputError(f"{path} holds weights that are not finite; its training diverged")
    return net.eval()


def recorded_layout(path: Path) -> Layout | None:
    """The channels and classes that a checkpoint of ours carries."""
    if path.suffix != ".safetensors":
        return None
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    return Layout(**json.loads(metadata["facts"])["layout"]) if "orbital_bench_format" in metadata else None


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        content: Any = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such checkpoint") from error
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise InputError(
            f"{path} is not a whole file of plain weights (a pickled model is never loaded); "
            "save it with torch.save(net.state_dict(), path) or as .safetensors"
        ) from error
    if isinstance(content, Mapping):
        content = next(
            (content[key] for key in NESTED_UNDER if isinstance(content.get(key), Mapping)), content
        )
    if not (
        isinstance(content, Mapping) and content and all(isinstance(v, Tensor) for v in content.values())
    ):
        raise InputError(f"{path} holds no state dict; save it with torch.save(net.state_dict(), path)")
    return dict(content)


def _without_wrapper(weights: dict[str, Tensor], net: nn.Module) -> dict[str, Tensor]:
    """DataParallel, torch.compile and Lightning put one prefix, such as `module.`, before every name."""
    first = next(iter(net.state_dict()), "")
    prefixes = [name.removesuffix(first) for name in weights if f".{name}".endswith(f".{first}")]
    prefix = next((p for p in prefixes if all(name.startswith(p) for name in weights)), "")
    return {name.removeprefix(prefix): value for name, value in weights.items()}
