"""Which torch module stands for a network when it is exported or quantised."""

from torch import Tensor, nn

from orbital_bench.decoder.offers import offers


def deployable(net: nn.Module, folded: bool, example: Tensor | None = None) -> nn.Module | None:
    """The graph that a model plugin offers for this network, if one knows it.

    `example` holds trials that it takes. A network that states its `n_chans` and `n_times` needs none.
    """
    return next(offers("deployable", net, folded, example=example), None)
