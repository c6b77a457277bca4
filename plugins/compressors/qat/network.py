"""A deployable chain with every convolution and linear layer quantised."""

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.compressors.qat.layers import Quantised

# Bounds the memory of calibration, in input values.
CALIBRATION_VALUES = 4_000_000


class QuantisedNet(nn.Module):
    def __init__(self, chain: nn.Sequential, folded: bool, float_layers: tuple[int, ...]) -> None:
        super().__init__()
        self.folded = folded
        # A layer that is widened, or computes in a roundabout way, keeps the plain one as `direct`.
        self.layers = nn.Sequential(*(getattr(layer, "direct", layer) for layer in chain))
        weighted = [
            (place, layer)
            for place, layer in enumerate(self.layers)
            if isinstance(layer, nn.Conv2d | nn.Linear)
        ]
        if not set(float_layers) < set(range(1, len(weighted) + 1)):
            raise ob.InputError(
                f"float_layers: this graph has layers 1 to {len(weighted)}, and one must stay quantised"
            )
        for number, (place, layer) in enumerate(weighted, 1):
            if number not in float_layers:
                self.layers[place] = Quantised(layer)
        self.requires_grad_(True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    def accelerator(self) -> ob.Accelerator | None:
        from orbital_bench.plugins.compressors.qat.eegnet import accelerator_for

        return accelerator_for(self) if type(self) is QuantisedNet else None

    @torch.no_grad()
    def calibrate(self, x: Tensor) -> None:
        """Set each layer's scales from what the quantised layers before it pass on."""
        x = x[:: 1 + x.numel() // CALIBRATION_VALUES].to(next(self.parameters()).device)
        for layer in self.layers.eval():
            if isinstance(layer, Quantised):
                layer.calibrate(x)
            x = layer(x)
