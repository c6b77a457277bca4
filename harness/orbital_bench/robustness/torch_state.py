"""Sets torch's global state for the length of a computation, and gives the caller's back afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For a model or an attack that draws from torch's generator."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No autocast and no TF32: they round by as much as a small radius, and more than a proof allows.

    cuDNN also keeps to its deterministic algorithms, and recurrent layers have input gradients.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kernels = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    settings: list[tuple[Any, str, object]] = [(ops, "fp32_precision", "ieee") for ops in kernels]
    # With `benchmark`, the clock would choose the algorithm, and so the rounding.
    settings += [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(device.type, enabled=False))
        for owner, name, value in settings:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if device.type == "cuda":
            stack.enter_context(_recurrent_gradients())
        yield


@contextmanager
def _recurrent_gradients() -> Iterator[None]:
    """cuDNN's recurrent layers refuse a backward pass in evaluation mode, so there torch's own compute.

    Convolutions keep cuDNN. The hooks are global, since attacks and accelerators make their own copies.
    """
    without_cudnn: list[nn.Module] = []

    def before(module: nn.Module, _: object) -> None:
        if torch.backends.cudnn.enabled and torch.is_grad_enabled() and _evaluates_recurrently(module):
            without_cudnn.append(module)
            torch.backends.cudnn.enabled = False

    def after(module: nn.Module, *_: object) -> None:
        if module in without_cudnn:
            without_cudnn.remove(module)
            torch.backends.cudnn.enabled = True

    with (
        nn.modules.module.register_module_forward_pre_hook(before),
        nn.modules.module.register_module_forward_hook(after, always_call=True),
    ):
        yield


def _evaluates_recurrently(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        # Its layers call no hooks, and have lost their classes.
        return any(
            getattr(layer, "original_name", "") in ("GRU", "LSTM", "RNN") for layer in module.modules()
        )
    return isinstance(module, nn.RNNBase) and not module.training
