"""What the contracts are written with."""

from torch import Tensor, nn


class Breach(Exception):
    """The plugin breaks its contract. The message says how, and what to do instead."""


class Absent(Exception):
    """The plugin needs something that is not here, so it has neither passed nor failed."""


def require(condition: object, breach: str) -> None:
    if not condition:
        raise Breach(breach)


def state_of(net: nn.Module) -> list[object]:
    """All of a network that a plugin could change, in a form that compares with `==`."""
    weights = [(name, value.cpu().numpy().tobytes()) for name, value in net.state_dict().items()]
    modes = [module.training for module in net.modules()]
    return [weights, modes, [(one.requires_grad, one.grad is None) for one in net.parameters()]]


def close(found: Tensor, expected: Tensor, share: float = 1e-4) -> bool:
    """To within a share of the largest expected value."""
    allowed = share * expected.abs().max()
    return found.shape == expected.shape and bool((found - expected).abs().max() <= allowed)
