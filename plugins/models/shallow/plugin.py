"""ShallowConvNet as a suite names it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

import orbital_bench as ob
from orbital_bench.plugins.models.offers import Described

if TYPE_CHECKING:
    from torch import Tensor, nn


# braindecode squeezes its spatial weights, and so cannot run with one filter or one channel.
NARROWEST = 2
TEMPORAL, SPATIAL = "conv_time_spat.conv_time", "conv_time_spat.conv_spat"
CLASSIFIER = "final_layer.conv_classifier"


class Shallow(Described):
    """ShallowConvNet (Schirrmeister et al., 2017): braindecode's ShallowFBCSPNet, with its option names."""

    name = "shallow"
    libraries = ("braindecode", "numba", "torch")

    n_filters_time: int = Field(40, ge=NARROWEST)
    """Temporal filters."""
    filter_time_length: int = Field(25, ge=1)
    """Samples in a temporal filter."""
    n_filters_spat: int = Field(40, ge=NARROWEST)
    """Spatial filters. Each mixes every channel of every temporal filter."""
    pool_time_length: int = Field(75, ge=1)
    """Samples in a pooling window."""
    pool_time_stride: int = Field(15, ge=1)
    """Samples from one pooling window to the next."""
    pool_mode: Literal["mean", "max"] = "mean"
    """How a window's squares are pooled. Kernels and bounds need `mean`."""
    batch_norm: bool = True
    """Whether a batch norm follows the spatial filters."""
    batch_norm_alpha: float = Field(0.1, gt=0, le=1)
    """The batch norm's momentum."""
    drop_prob: float = Field(0.5, ge=0, lt=1)
    """Dropout before the classifier."""

    def build(self, layout: ob.Layout) -> nn.Module:
        from orbital_bench.plugins.models.stock import construct

        shortest = self.filter_time_length + self.pool_time_length - 1
        if layout.samples < shortest:
            raise ob.InputError(
                f"model 'shallow' needs trials of at least {shortest} samples, and these have "
                f"{layout.samples}; lengthen the window, or shorten `pool_time_length`"
            )
        if len(layout.channels) < NARROWEST:
            raise ob.InputError("model 'shallow' needs at least two channels; for one, use 'eegnet'")
        return construct(
            "ShallowFBCSPNet",
            n_chans=len(layout.channels),
            n_outputs=len(layout.classes),
            n_times=layout.samples,
            **{name: getattr(self, name) for name in Shallow.model_fields},
        )

    def widths(self) -> tuple[int, ...]:
        return self.n_filters_time, self.n_filters_spat

    def narrowed(self, reduction: float) -> Self:
        temporal, spatial = (max(NARROWEST, round(width * (1 - reduction))) for width in self.widths())
        return self.model_copy(update={"n_filters_time": temporal, "n_filters_spat": spatial})

    def prune(self, net: nn.Module, narrow: Self, layout: ob.Layout, choose: ob.Choose) -> nn.Module:
        from orbital_bench.plugins.models.shallow.pruning import kept_weights

        pruned = narrow.build(layout).to(next(net.parameters()).device)
        pruned.load_state_dict(kept_weights(net, narrow.n_filters_time, narrow.n_filters_spat, choose))
        return pruned.train(net.training)

    def mirrored(
        self, weights: dict[str, Tensor], channels: list[int], classes: list[int]
    ) -> dict[str, Tensor]:
        """The first spatial filter is the twin of the last, and so inwards. Twins share temporal filters."""

        def moved(name: str, value: Tensor) -> Tensor:
            if name.startswith(CLASSIFIER):
                return value[classes].flip(1) if value.ndim > 1 else value[classes]
            if name.startswith(TEMPORAL) or not value.ndim:
                return value
            return value.flip(0)[..., channels] if value.ndim > 1 else value.flip(0)

        return {name: moved(name, value) for name, value in weights.items()}

    def spatial_filters(self, net: nn.Module) -> Tensor:
        temporal, spatial = (net.get_parameter(f"{layer}.weight") for layer in (TEMPORAL, SPATIAL))
        return spatial[:, :, 0].mT @ temporal.flatten(1)
