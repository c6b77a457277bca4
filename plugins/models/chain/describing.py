"""From a network to its description, checked against the network."""

from torch import Tensor, nn

from orbital_bench.plugins.models.chain.description import Chain, Obstacle


def describe(net: nn.Module, example: Tensor) -> Chain | Obstacle:
    """What `net` computes in evaluation mode, with its training's dropout, or the layer that is in the way.

    `example` holds one or more trials, `(trials, channels, samples)`. The weights are detached copies, in the
    network's precision and on its device. Neither `net` nor torch's generator is changed.
    """
    return Obstacle(type(net).__name__, "was not traced")
