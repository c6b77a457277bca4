"""Gets at the logits of a model that ends in a softmax."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

SOFTMAXES = (torch.softmax, Tensor.softmax, nn.functional.softmax, torch.special.softmax)


def are_probabilities(outputs: Tensor) -> bool:
    """Whether each row is non-negative and sums to one."""
    return bool((outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all())


class _LastSoftmax(TorchFunctionMode):
    """Remembers what went into the last softmax, however the model spells it, and what came out."""

    seen: tuple[Tensor, Tensor] | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in SOFTMAXES:
            self.seen = args[0] if args else (kwargs or {})["input"], result
        return result


class _BeforeSoftmax(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        with _LastSoftmax() as softmax:
            outputs = self.net(x)
        assert softmax.seen is not None
        return softmax.seen[0].reshape(outputs.shape)


class _Logarithm(nn.Module):
    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


@torch.no_grad()
def without_softmax(net: nn.Module, x: Tensor) -> nn.Module:
    """A model of the logits behind `net`'s probabilities. If no softmax gives them, their logarithm does."""
    if type(net) is nn.Sequential and len(net) == 2 and type(net[1]) is nn.Softmax:
        # The decoder itself, so that its kernel is found.
        inner = net[0]
        if torch.equal(net(x.clone()), inner(x.clone()).softmax(-1)):
            return inner
    with _LastSoftmax() as softmax:
        outputs = net(x.clone())
    if softmax.seen is not None and torch.equal(softmax.seen[1].flatten(), outputs.flatten()):
        return _BeforeSoftmax(net)
    return nn.Sequential(net, _Logarithm())
