"""The `qat` compressor."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor, nn

    from orbital_bench.plugins.compressors.qat.network import QuantisedNet


class QAT(ob.Compressor):
    """INT8 weights by output channel and activations by tensor, with scales that recovery then learns."""

    name = "qat"
    quantises = True
    rehearsed = True

    folded: bool = True
    """Quantise the folded graph. The paper's is not folded, and cannot be once it is quantised."""
    float_layers: tuple[PositiveInt, ...] = ()
    """Layers with weights to leave float, counted from 1, for a runtime that cannot build them in INT8."""

    def compress(self, decoder: ob.Decoder, reduction: float, calibration: Tensor) -> ob.Decoder:
        if reduction:
            raise ob.InputError("qat removes no channels: give it no `by`, and prune in an earlier step")
        if any(earlier.quantises for earlier in decoder.rebuilt_by):
            raise ob.InputError("qat: the network is already quantised; start from a variant that is not")
        net = self.rebuild(decoder.net)
        net.calibrate(calibration)
        return replace(decoder, net=net, rebuilt_by=(*decoder.rebuilt_by, self))

    def rebuild(self, net: nn.Module) -> QuantisedNet:
        from torch import nn

        from orbital_bench.plugins.compressors.qat.network import QuantisedNet

        chain = ob.deployable(net, self.folded)
        if not isinstance(chain, nn.Sequential):
            raise ob.InputError(
                f"qat cannot quantise {type(net).__name__}: its model plugin offers no `deployable` "
                "nn.Sequential, as eegnet and shallow do"
            )
        return QuantisedNet(chain, self.folded, self.float_layers).eval()
