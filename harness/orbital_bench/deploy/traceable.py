"""Lets torch's exporter trace layers that change their weights through `.data`, as max-norm layers do."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DATA: Any = Tensor.data


class _WithoutData(TorchFunctionMode):
    """`.data` goes behind the tracer's back, and the process crashes. These do the same in its sight."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func == _DATA.__get__:
            return args[0].detach()
        if func == _DATA.__set__:
            args[0].detach().copy_(args[1])
            return None
        return func(*args, **(kwargs or {}))


class Traceable(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net, self.training = net, net.training

    def forward(self, x: Tensor) -> Tensor:
        with _WithoutData():
            return self.net(x)
