"""ShallowConvNet as a chain of plain layers, to export or quantise."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.plugins.models.chain.description import Chain, Dropout
from orbital_bench.plugins.models.chain.network import module_for, plain_layers
from orbital_bench.plugins.models.layers import Reshape, convolution
from orbital_bench.plugins.models.shallow.fold import fold, merged_convolution
from orbital_bench.plugins.models.shallow.parts import is_merged, parts_of

FILTERS_AT_ONCE = 16
"""With AVX-512, ONNX Runtime takes as long over one filter of a convolution as over this many."""
BLOCK_OVERHEAD = 750_000
"""The multiply-adds that fit into the time of starting a block convolution's further operators."""


def deployable_layers(chain: Chain, folded: bool) -> list[nn.Module]:
    parts = parts_of(chain)
    window, stride = parts.pool.size[1], parts.pool.stride[1]
    if folded:
        weights = fold(parts_of(chain.with_weights(Tensor.double)))
        # Overlapping windows share their sums: pool blocks first, and then the blocks of each window.
        block = math.gcd(window, stride)
        layers = [
            BlockConvolution.if_cheaper(convolution(weights.filters[:, None], weights.bias), chain.samples),
            module_for(parts.square),
            nn.AvgPool2d((1, block)),
            nn.AvgPool2d((1, window // block), (1, stride // block)),
        ]
    elif is_merged(chain):
        # As in braindecode, time is on the second last axis.
        merged, bias = merged_convolution(parts)
        layers = [
            TimeFirst(),
            convolution(merged.mT[:, None], bias),
            *map(module_for, filter(None, (parts.norm, parts.square))),
            nn.AvgPool2d((window, 1), (stride, 1)),
        ]
    else:
        return list(plain_layers(chain))
    return [
        Reshape(1, chain.channels, chain.samples),
        *layers,
        # A stored quantised network knows its layers by position, so the dropout is always there.
        *map(module_for, filter(None, (parts.shift, parts.log, parts.dropout or Dropout(0)))),
        Reshape(parts.classifier.weight[0].numel()),
        module_for(parts.classifier),
    ]


class TimeFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mT


class BlockConvolution(nn.Module):
    """A convolution over all channels as three matrix products: overlap-save with a real DFT.

    It needs about a third of the multiplications, and only operators that every runtime has.
    """

    analysis: Tensor
    mixing: Tensor
    synthesis: Tensor

    def __init__(self, direct: Any, samples: int) -> None:
        super().__init__()
        self.direct = direct
        """What a quantiser takes instead, since integers cannot carry a spectrum."""
        taps = direct.weight.shape[-1]
        size = 16 * math.ceil(taps * 2.5 / 16)
        self.hop, self.length = size - taps + 1, samples - taps + 1
        self.blocks = math.ceil(self.length / self.hop)

        # A pair of rows for each frequency. The first pair holds the two real ones: zero and Nyquist.
        spectrum = torch.fft.rfft(torch.eye(size, dtype=torch.float64), norm="ortho").T
        basis = torch.stack([spectrum[:-1].real, spectrum[:-1].imag], 1)
        basis[0, 1] = spectrum[-1].real
        basis[1:] *= math.sqrt(2)
        basis = basis.flatten(0, 1)

        response = torch.fft.rfft(direct.weight.detach()[:, 0].cpu().double(), size).conj().permute(2, 0, 1)
        real, imaginary = response[:-1].real, response[:-1].imag
        mixing = torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)
        mixing[0] = torch.block_diag(response[0].real, response[-1].real)

        matrices = {"analysis": basis[:, None, None], "mixing": mixing, "synthesis": basis[:, : self.hop]}
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix.to(direct.weight).contiguous(), persistent=False)

    @classmethod
    def if_cheaper(cls, direct: Any, samples: int) -> nn.Module:
        blocked = cls(direct, samples)
        filters, _, channels, taps = direct.weight.shape
        each = blocked.analysis.numel() * channels + blocked.mixing.numel()
        cost = blocked.blocks * (each + blocked.synthesis.numel() * filters)
        direct_cost = (
            math.ceil(filters / FILTERS_AT_ONCE) * FILTERS_AT_ONCE * channels * taps * blocked.length
        )
        # Small products run further from the processor's peak, so a narrow win is none.
        return blocked if 1.25 * cost + BLOCK_OVERHEAD < direct_cost else direct

    def forward(self, x: Tensor) -> Tensor:
        size, filters = len(self.analysis), self.direct.out_channels
        x = F.pad(x, (0, self.blocks * self.hop - self.length))
        spectra = F.conv2d(x, self.analysis, stride=(1, self.hop))
        mixed = self.mixing @ spectra.reshape(-1, size // 2, self.mixing.shape[2], self.blocks)
        blocks = mixed.reshape(-1, size, filters * self.blocks).mT @ self.synthesis
        filtered = blocks.reshape(-1, filters, 1, self.blocks * self.hop)[..., : self.length]
        return filtered + self.direct.bias[:, None, None]
