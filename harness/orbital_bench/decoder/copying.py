"""Copying a user's network."""

import copy

import torch
from torch import Tensor, nn

from orbital_bench.errors import InputError


def copy_of(net: nn.Module) -> nn.Module:
    """A deep copy. Results that layers keep, such as attention maps, are detached, or `deepcopy` fails."""
    results = (
        value for layer in net.modules() for value in vars(layer).values() if isinstance(value, Tensor)
    )
    try:
        return copy.deepcopy(net, {id(each): each.detach().clone() for each in results if each.grad_fn})
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"the work is done on a copy of {type(net).__name__}, and `copy.deepcopy` failed: {error}; "
            "remove that attribute from the network"
        ) from error


def frozen_copy(net: nn.Module) -> nn.Module:
    """A copy in evaluation mode whose weights take no gradient."""
    with torch.no_grad():
        net = copy_of(net)
    # `eval()` returns None if an overridden `train` does, and TorchScript has no `requires_grad_`.
    net.eval()
    for parameter in net.parameters():
        parameter.requires_grad = False
    return net
