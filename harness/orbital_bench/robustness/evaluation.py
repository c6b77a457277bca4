"""`orbital_bench.evaluate`: the robustness of any torch module, on the caller's own trials."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from orbital_bench.data.inputs import as_arrays
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.extension.kinds.attack import Attack
from orbital_bench.networks.copying import copy_of
from orbital_bench.options import first_fault
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.threat import Norm, Threat
from orbital_bench.robustness.torch_state import seeded

PAPER_ATTACKS = ("pgd", "apgd-ce", "apgd-dlr", "fab")

AttackSpec = str | Mapping[str, Any] | Attack


@torch.inference_mode(False)
def evaluate(
    net: nn.Module,
    x: Any,
    y: Any = None,
    eps: float | None = None,
    *,
    norm: Norm | None = None,
    attacks: AttackSpec | Sequence[AttackSpec] = PAPER_ATTACKS,
    certify: bool = True,
    seed: int = 0,
    device: str | torch.device | None = None,
    threat: Threat | Mapping[str, Any] | None = None,
    training: tuple[Any, Any] | None = None,
    sources: Mapping[str, nn.Module] | None = None,
) -> Outcomes:
    """Attack every trial that `net` gets right, and prove what can be proved.

    `x` is `(trials, channels, samples)` as the network takes it, and `y` holds class indices. `eps` is in
    the unit of `x`, 0.005 by default; it and `norm` override those of `threat`. `attacks` are names,
    mappings of `name` and options, or instances. A universal threat is fitted on `training`, and `sources`
    holds the networks that transfer attacks start from. The work runs on a copy of `net`, on `device` or
    else where `net` is.
    """
    fields = threat.model_dump() if isinstance(threat, Threat) else dict(threat or {})
    fields |= {key: value for key, value in {"eps": eps, "norm": norm}.items() if value is not None}
    try:
        chosen = Threat.model_validate(fields)
        specs = [attacks] if isinstance(attacks, str | Mapping | Attack) else attacks
        instances = [registry.create(Attack, spec) for spec in specs]
    except ValidationError as error:
        raise InputError(f"{error.title}: {first_fault(error)}") from None
    if not isinstance(seed, int | np.integer):
        raise InputError(f"seed: expected a whole number, not {seed!r}")
    like = _placement(net, device)
    with seeded(0, like.device):
        net = _copy(net, like.device)
        x, y = _trials(net, x, y, like)
        training = None if training is None else _trials(net, training[0], training[1], like, "training ")
        sources = {name: _copy(source, like.device) for name, source in (sources or {}).items()}
    return confirm(
        net, x, y, chosen, instances, certify=certify, seed=int(seed), training=training, sources=sources
    )


def _placement(net: nn.Module, device: str | torch.device | None) -> Tensor:
    """An empty tensor with the network's precision, on the device to work on."""
    if not isinstance(net, nn.Module):
        raise InputError(f"net: expected a torch module, not {type(net).__name__}")
    tensors = chain(net.parameters(), net.buffers())
    weight = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    if weight.dtype not in (torch.float32, torch.float64):
        raise InputError(f"net: {weight.dtype} is too coarse for small perturbations; pass `net.float()`")
    try:
        return torch.empty(0, dtype=weight.dtype, device=device or weight.device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device '{device}' is not available: {error}") from None


def _copy(net: nn.Module, device: torch.device) -> nn.Module:
    try:
        return copy_of(net).to(device).eval()
    except (RuntimeError, TypeError) as error:
        raise InputError(f"net: attacks work on a copy, and `copy.deepcopy` failed: {error}") from error


def _trials(net: nn.Module, x: Any, y: Any, like: Tensor, role: str = "") -> tuple[Tensor, Tensor]:
    """Tensors that the network takes, or a message that says why these are not."""
    signals, labels = as_arrays(x, y)
    x = torch.from_numpy(np.require(signals, requirements="W")).to(like)
    try:
        with torch.no_grad():
            outputs = net(x[[0, -1]])
    except Exception as error:
        raise InputError(
            f"net fails on {role}trials of {x.shape[1]} channels × {x.shape[2]} samples: {error}"
        ) from error
    if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != 2 or outputs.shape[1] < 2:
        got = (
            f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        )
        raise InputError(
            f"net: expected (trials, classes) logits with two classes or more, not {got}; wrap it"
        )
    if labels.max() >= outputs.shape[1]:
        raise InputError(
            f"{role}y: {labels.max()} is not a class; number them from 0 to {outputs.shape[1] - 1}, "
            "in the order of the network's outputs"
        )
    return x, torch.tensor(labels, device=like.device)
