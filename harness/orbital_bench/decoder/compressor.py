"""A way to make a trained decoder smaller."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from orbital_bench.extension.plugin import Plugin

if TYPE_CHECKING:
    from torch import Tensor, nn

    from orbital_bench.decoder.decoder import Decoder


class Compressor(Plugin):
    kind = "compressor"

    @abstractmethod
    def compress(self, decoder: Decoder, reduction: float, calibration: Tensor) -> Decoder:
        """A new decoder, leaving this one as it was. Recovery follows, so nothing is trained here.

        `reduction` is the fraction of the width to remove (0 for a quantiser), and `calibration` holds
        the training trials. torch's generator is already seeded.
        """

    def rebuild(self, net: nn.Module) -> nn.Module:
        """Turn a freshly built network into one that takes the compressed weights.

        Only a compressor that changes the layers needs this; it names itself in `Decoder.rebuilt_by`.
        """
        return net
