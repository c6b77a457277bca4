"""The nominal size of a network, as the paper's Table I counts it."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from orbital_bench.decoder.copying import copy_of


def count_parameters(net: nn.Module) -> int:
    return sum(parameter.numel() for parameter in net.parameters())


def count_macs(net: nn.Module, channels: int, samples: int) -> int:
    """Multiply-accumulates in the convolutions and matrix products that `net` runs for one trial."""
    net = copy_of(net).cpu()
    net.eval()
    with FlopCounterMode(display=False) as counter:
        net(torch.zeros(1, channels, samples))
    return counter.get_total_flops() // 2
