"""What a recipe assumes of the spatial filters: that they come in mirrored pairs, and use few electrodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.model import Model
from orbital_bench.training.mirroring import partners
from orbital_bench.training.recipe import Recipe

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Symmetry:
    """Ties a network to its mirror image. It stays an ordinary network, whose weights come in equal pairs."""

    net: nn.Module
    mirrored: Callable[[Weights], Weights]

    @classmethod
    def of(cls, net: nn.Module, model: Model | None, recipe: Recipe, layout: Layout | None) -> Self | None:
        """Ties the weights at once. None unless the recipe asks for it, and every trial can be mirrored."""
        if not recipe.symmetric:
            return None
        assert model is not None and layout is not None
        channels, labels, _ = partners(layout, recipe.mirror)
        if len(labels) < len(layout.classes):
            return None
        classes = [labels[label] for label in sorted(labels)]
        symmetry = cls(net, partial(model.mirrored, channels=channels, classes=classes))
        symmetry.tie_weights()
        return symmetry

    def tie_gradients(self) -> None:
        self._average({name: one.grad for name, one in self.net.named_parameters() if one.grad is not None})

    def tie_weights(self) -> None:
        """Tied gradients keep the parameters tied, but twins gather their own batch-norm statistics."""
        self._average({name: one for name, one in self.net.state_dict().items() if one.is_floating_point()})

    @torch.no_grad()
    def _average(self, weights: Weights) -> None:
        for name, twin in self.mirrored(weights).items():
            weights[name].copy_((weights[name] + twin) / 2)


def spread(filters: Tensor) -> Tensor:
    """The ℓ1 norm over electrodes, in ℓ2 norms: √k for a filter that weighs k electrodes alike.

    A batch norm undoes a filter's scale, so the ℓ1 norm alone would shrink it and change nothing.
    """
    sizes = filters.norm(dim=2)
    return torch.nn.functional.normalize(sizes, dim=1).sum(1).mean()
