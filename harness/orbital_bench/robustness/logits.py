"""Gets at the logits of a model that ends in a softmax."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode


def are_probabilities(outputs: Tensor) -> bool:
    """Whether each row is non-negative and sums to one."""
    return bool((outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all())


class LastSoftmax(TorchDispatchMode):
    """Records the input and output of the last softmax, be it a layer, a function call or TorchScript."""

    seen: tuple[Tensor, Tensor] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports its compiler, which takes two seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten._softmax.default:
            self.seen = args[0], result
        return result


class Wrapped(nn.Module):
    """A module that computes `function(net, x)`."""

    def __init__(self, net: nn.Module, function: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self.net, x)


def _before_softmax(net: nn.Module, x: Tensor) -> Tensor:
    with torch.jit.optimized_execution(False), LastSoftmax() as softmax:
        outputs = net(x)
    assert softmax.seen is not None
    return softmax.seen[0].reshape(outputs.shape)


@torch.no_grad()
def without_softmax(net: nn.Module, x: Tensor) -> nn.Module:
    """`net` up to its final softmax. If it has none, the logarithm of its probabilities."""
    if type(net) is nn.Sequential and len(net) == 2 and type(net[1]) is nn.Softmax:
        # Unwrapped, so that its fast kernel and its verifier are still found.
        inner = net[0]
        if torch.equal(net(x.clone()), inner(x.clone()).softmax(-1)):
            return inner
    with torch.jit.optimized_execution(False), LastSoftmax() as softmax:
        outputs = net(x.clone())
    if softmax.seen is not None and torch.equal(softmax.seen[1].flatten(), outputs.flatten()):
        return Wrapped(net, _before_softmax)
    return Wrapped(net, lambda net, x: net(x).clamp(min=torch.finfo(outputs.dtype).tiny).log())
