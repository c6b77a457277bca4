"""braindecode's EEGNet as a model plugin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

import orbital_bench as ob
from orbital_bench.plugins.models.offers import Described

if TYPE_CHECKING:
    from torch import nn


_ACTIVATIONS = {"elu": "ELU", "relu": "ReLU", "leaky_relu": "LeakyReLU", "gelu": "GELU", "silu": "SiLU"}


class EEGNet(Described):
    """EEGNet (Lawhern et al., 2018), as braindecode builds it and with its defaults."""

    name = "eegnet"
    libraries = ("braindecode", "numba", "torch")

    F1: PositiveInt = 8
    """Temporal filters."""
    D: PositiveInt = 2
    """Spatial filters for each temporal filter."""
    F2: PositiveInt | None = None
    """Pointwise filters; F1 × D if unset."""
    kernel_length: PositiveInt = 64
    """Samples in a temporal filter."""
    depthwise_kernel_length: PositiveInt = 16
    """Pooled samples in a filter of the separable convolution."""
    pool_mode: Literal["mean", "max"] = "mean"
    """How both poolings combine samples."""
    pool1_kernel_size: PositiveInt = 4
    """Samples combined by the first pooling."""
    pool2_kernel_size: PositiveInt = 8
    """Samples combined by the second pooling."""
    conv_spatial_max_norm: PositiveFloat = 1.0
    """The limit on each spatial filter's ℓ2 norm."""
    activation: Literal["elu", "relu", "leaky_relu", "gelu", "silu"] = "elu"
    """The non-linearity after each block."""
    batch_norm_momentum: float = Field(0.01, gt=0, le=1)
    """The weight of one batch in the running statistics."""
    batch_norm_eps: PositiveFloat = 1e-3
    """Added to each variance."""
    drop_prob: float = Field(0.25, ge=0, lt=1)
    """Dropout after each block."""
    final_layer_with_constraint: bool = False
    """Whether each class's weights are limited to `norm_rate`."""
    norm_rate: PositiveFloat = 0.25
    """That limit, an ℓ2 norm."""

    def build(self, layout: ob.Layout) -> nn.Module:
        from torch import nn

        from orbital_bench.plugins.models.eegnet.fold import lengths
        from orbital_bench.plugins.models.stock import construct

        pools = self.pool1_kernel_size, self.pool2_kernel_size
        _, pooled, _, steps = lengths(
            layout.samples, self.kernel_length, self.depthwise_kernel_length, *pools
        )
        if not (pooled and steps):
            raise ob.InputError(
                f"model 'eegnet': trials of {layout.samples} samples are too short to pool by {pools[0]} and "
                f"then {pools[1]}; lengthen the window, or lower `pool1_kernel_size` or `pool2_kernel_size`"
            )
        return construct(
            "EEGNet",
            n_chans=len(layout.channels),
            n_outputs=len(layout.classes),
            n_times=layout.samples,
            activation=getattr(nn, _ACTIVATIONS[self.activation]),
            **{name: getattr(self, name) for name in EEGNet.model_fields if name != "activation"},
        )

    def widths(self) -> tuple[int, int]:
        return self.F1, self.F2 or self.F1 * self.D

    def narrowed(self, reduction: float) -> Self:
        temporal = max(1, round(self.F1 * (1 - reduction)))
        pointwise = self.F2 and max(1, round(self.F2 * temporal / self.F1))
        return self.model_copy(update={"F1": temporal, "F2": pointwise})

    def prune(self, net: nn.Module, narrow: Self, layout: ob.Layout, choose: ob.Choose) -> nn.Module:
        from orbital_bench.plugins.models.eegnet.pruning import carry_over

        return carry_over(net, narrow.build(layout), choose)
