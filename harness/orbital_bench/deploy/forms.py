"""Which torch module stands for a network when it is exported or quantised."""

from torch import nn

from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry


def deployable(net: nn.Module, folded: bool) -> nn.Module | None:
    """The graph that a model plugin offers for this network, if one knows it."""
    offers = (model.deployable(net, folded) for model in registry.of_kind(Model).values())
    return next((offer for offer in offers if offer is not None), None)
