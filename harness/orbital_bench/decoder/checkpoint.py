"""Finds the weights that fit a network, among whatever else a checkpoint holds."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.copying import copy_of
from orbital_bench.decoder.old_braindecode import modernised
from orbital_bench.decoder.saved import Place, state_dicts
from orbital_bench.errors import InputError

# Where training scripts, and Lightning, put the model's own weights. These come before any others that fit.
PREFERRED = (("state_dict",), ("model_state_dict",), ("model",))
# Tensors that training scripts add to a state dict, which are safe to ignore. Any other extra tensor may
# belong to a layer that the network lacks, such as a scaler, and so is refused.
BOOKKEEPING = re.compile(
    r"(^|[._])(loss|criterion|class_weights?|metrics?)([._]|$)"
    r"|(^|[._])(epoch|step|best|score|acc|accuracy|n_averaged|total_ops|total_params)$"
)


class MisfitError(InputError):
    """The checkpoint can be read, but holds no weights for this network."""


@dataclass(frozen=True)
class _Candidate:
    place: Place
    prefix: str
    """What DataParallel, torch.compile or Lightning put before each name, such as `module.`."""
    weights: dict[str, Tensor]
    fault: str | None
    """Why these weights do not fit the network, or None if they do."""

    def __str__(self) -> str:
        keys = "".join(f"[{key!r}]" for key in self.place)
        return f"checkpoint{keys}" + (f" under '{self.prefix}'" if self.prefix else "")

    def equals(self, other: "_Candidate") -> bool:
        return self.weights.keys() == other.weights.keys() and all(
            torch.equal(value, other.weights[name]) for name, value in self.weights.items()
        )


def load_checkpoint(net: nn.Module, path: Path, layout: Layout) -> nn.Module:
    """Fill `net` with the one set of weights in the file that fits it, and put it in evaluation mode."""
    # A wrapper that only arranges inputs and outputs was not there when the weights were saved.
    whole, net = net, getattr(net, "wrapped", net) if len(list(net.children())) == 1 else net
    saved = {place: modernised(tensors, net) for place, tensors in state_dicts(path).items()}
    own = tuple(net.state_dict())
    # Each try copies the network, so skip unrelated dictionaries: an optimiser saves one for each parameter.
    places = [place for place, tensors in saved.items() if any(name.endswith(own) for name in tensors)]
    candidates = [
        each for place in places or list(saved)[:1] for each in _candidates(place, saved[place], net)
    ]
    fitting = [candidate for candidate in candidates if candidate.fault is None]
    if not fitting:
        nearest = max(candidates, key=lambda candidate: len(candidate.weights.keys() & own))
        raise MisfitError(
            f"{path} does not fit {type(net).__name__} for {len(layout.channels)} channels and "
            f"{layout.samples} samples; check the model's options and classes. {nearest.fault}"
        )
    net.load_state_dict(_choose(fitting, path).weights)
    if not all(value.isfinite().all() for value in net.state_dict().values()):
        raise InputError(f"{path} holds weights that are not finite; its training diverged")
    whole.eval()
    return whole


def read_weights(path: Path) -> dict[str, Tensor]:
    """Every named tensor in the file. The keys that lead to it come first in its name."""
    return {
        ".".join(map(str, (*place, name))): value
        for place, tensors in state_dicts(path).items()
        for name, value in tensors.items()
    }


def _candidates(place: Place, tensors: dict[str, Tensor], net: nn.Module) -> Iterator[_Candidate]:
    """One state dict may hold several copies of the network, such as a model and its moving average."""
    own = net.state_dict().keys()
    first = next(iter(own), "")
    prefixes = [name.removesuffix(first) for name in tensors if f".{name}".endswith(f".{first}")] or [""]
    copies = {prefix: _under(prefix, tensors, prefixes, own) for prefix in prefixes}
    faults = {prefix: _fault(weights, net) for prefix, weights in copies.items()}
    used = {prefix + name for prefix, weights in copies.items() if not faults[prefix] for name in weights}
    left_over = [name for name in tensors if name not in used and not BOOKKEEPING.search(name)]
    unused = f"The network has no place for {', '.join(left_over[:5])}." if left_over else None
    for prefix, weights in copies.items():
        yield _Candidate(place, prefix, weights, faults[prefix] or unused)


def _under(
    prefix: str, tensors: dict[str, Tensor], prefixes: list[str], own: Container[str]
) -> dict[str, Tensor]:
    """The tensors with this prefix, less the bookkeeping and the copies nested within it."""
    nested = tuple(other for other in prefixes if len(other) > len(prefix))
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
        and (name.removeprefix(prefix) in own or not (name.startswith(nested) or BOOKKEEPING.search(name)))
    }


def _fault(weights: dict[str, Tensor], net: nn.Module) -> str | None:
    """Why loading fails, if it does. It is really tried, since a network may accept older layer names."""
    try:
        copy_of(net).load_state_dict(weights)
    except RuntimeError as error:
        return str(error).split("\n")[:2][-1].strip()[:300]
    return None


def _choose(fitting: list[_Candidate], path: Path) -> _Candidate:
    preferred = ([each for each in fitting if each.place == place] for place in PREFERRED)
    first, *others = next(filter(None, preferred), fitting)
    if different := [other for other in others if not other.equals(first)]:
        places = " and ".join(map(str, (first, *different)))
        raise InputError(
            f"{path} holds different weights that fit the network, in {places}. "
            "Save the set that you mean in a file of its own, with torch.save(weights, path)"
        )
    return first
