"""Tell whether a network is exactly what one of braindecode's constructors builds.

Kernels and bounds read a network's weights and assume the rest, so they are for such networks alone.
"""

import inspect
import sys
import warnings
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrize import type_before_parametrizations

# Settings that change in ordinary use. Whoever computes a stock network reads them from its layers.
_LIVE = {"training", "p", "momentum", "eps"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def construct(class_name: str, **options: Any) -> nn.Module:
    """A new braindecode model, without the warnings that its own defaults raise."""
    with warnings.catch_warnings(action="ignore"):
        from braindecode import models
        from mne import use_log_level

        # MNE also logs them, on standard output.
        with use_log_level("error"):
            return getattr(models, class_name)(**options)


def is_stock(net: nn.Module, class_name: str) -> bool:
    """Whether `net` is that braindecode class, in float32, changed in nothing but its weights."""
    # Nobody has a braindecode model before importing braindecode, which takes seconds.
    if type(net) is not getattr(sys.modules.get("braindecode.models"), class_name, None):
        return False
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    if (options := getattr(net, "_braindecode_init_kwargs", None)) is None:
        return False
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        twin = construct(class_name, **options)
    layers, expected = (list(each.named_modules(remove_duplicate=False)) for each in (net, twin))
    return [name for name, _ in layers] == [name for name, _ in expected] and all(
        _same_layer(layer, model) and (layer is net or _same_settings(layer, model))
        for (_, layer), (_, model) in zip(layers, expected, strict=True)
    )


def _same_layer(layer: nn.Module, model: nn.Module) -> bool:
    return (
        type_before_parametrizations(layer) is type_before_parametrizations(model)
        and not any(getattr(layer, hooks) for hooks in _HOOKS)
        and not _patched(layer)
        and _shapes(layer) == _shapes(model)
        and all(t.dtype == torch.float32 for t in _tensors(layer).values() if t.is_floating_point())
    )


def _patched(layer: nn.Module) -> bool:
    """Whether a method was replaced on the instance, or `forward` on its class."""
    if any(callable(value) and hasattr(type(layer), name) for name, value in vars(layer).items()):
        return True
    owner = next(cls for cls in type(layer).__mro__ if "forward" in vars(cls))
    # Unlike `__module__`, a function's globals are not disguised by `functools.wraps`.
    home = getattr(inspect.getattr_static(owner, "forward"), "__globals__", {})
    return home.get("__name__") != owner.__module__


def _same_settings(layer: nn.Module, model: nn.Module) -> bool:
    """Strides, padding, patterns, limits and the like."""
    return all(
        getattr(layer, name, None) == value
        for name, value in vars(model).items()
        if not name.startswith("_") and name not in _LIVE
    )


def _tensors(layer: nn.Module) -> dict[str, torch.Tensor]:
    return dict(chain(layer.named_parameters(recurse=False), layer.named_buffers(recurse=False)))


def _shapes(layer: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in _tensors(layer).items()}
