"""Copying a user's network."""

import copy

from torch import Tensor, nn


def copy_of(net: nn.Module) -> nn.Module:
    """Some layers keep a result of their last pass, such as an attention map, which `deepcopy` refuses."""
    results = (
        value for layer in net.modules() for value in vars(layer).values() if isinstance(value, Tensor)
    )
    return copy.deepcopy(net, {id(result): result.detach().clone() for result in results if result.grad_fn})
