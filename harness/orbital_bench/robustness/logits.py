"""Gets at the logits of a model that ends in a softmax."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from orbital_bench.decoder.wrapper import Wrapper

Reader = Callable[[nn.Module, Tensor], Tensor]
_SOFTMAXES = torch.ops.aten._softmax.default, torch.ops.aten._log_softmax.default


def are_probabilities(outputs: Tensor) -> bool:
    """Whether each row is non-negative and sums to one."""
    return bool((outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all())


class _LastSoftmax(TorchDispatchMode):
    """Records the input and output of the last softmax or log-softmax: a layer, a call or TorchScript."""

    seen: tuple[Tensor, Tensor] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports its compiler, which takes two seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SOFTMAXES:
            self.seen = args[0], result
        return result


class Wrapped(Wrapper):
    """A module that computes `function(net, x)`."""

    def __init__(self, net: nn.Module, function: Reader) -> None:
        super().__init__(net)
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self.wrapped, x)


def _watched(net: nn.Module, x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
    with torch.jit.optimized_execution(False), _LastSoftmax() as softmax:
        return net(x), softmax.seen


def _before_softmax(net: nn.Module, x: Tensor) -> Tensor:
    outputs, seen = _watched(net, x)
    assert seen is not None
    return seen[0].reshape(outputs.shape)


def _logarithm(net: nn.Module, x: Tensor) -> Tensor:
    probabilities = net(x)
    return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


@torch.no_grad()
def logits_reader(net: nn.Module, x: Tensor) -> Reader | None:
    """A function `read(net, x)` for its logits, or None if those are its outputs.

    They are the input of its final softmax or log-softmax, or else the logarithm of its probabilities.
    """
    outputs, seen = _watched(net, x.clone())
    if seen is not None and torch.equal(seen[1].flatten(), outputs.flatten()):
        return _before_softmax
    return _logarithm if are_probabilities(outputs.reshape(len(x), -1)) else None


@torch.no_grad()
def giving_logits(net: nn.Module, x: Tensor, outputs: Tensor) -> nn.Module:
    """`net` itself, unless its `outputs` for `x` are probabilities."""
    if not are_probabilities(outputs):
        return net
    x = x[:2]
    if type(net) is nn.Sequential and len(net) == 2 and type(net[1]) is nn.Softmax:
        # Unwrapped, so that a plugin that knows it by its class still offers its kernel and its verifier.
        inner = net[0]
        if torch.equal(net(x.clone()), inner(x.clone()).softmax(-1)):
            return inner
    return Wrapped(net, logits_reader(net, x) or _logarithm)
