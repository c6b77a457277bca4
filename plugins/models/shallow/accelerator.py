"""ShallowConvNet's fast path."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from orbital_bench.networks.accelerator import Accelerator
from orbital_bench.plugins.models.shallow.fold import Folded, fold, merged_convolution


class FoldedLogits(nn.Module):
    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.folded = folded

    def forward(self, x: Tensor) -> Tensor:
        net = self.folded
        power = F.avg_pool1d(F.conv1d(x, net.filters, net.bias).square(), net.window, net.stride)
        return F.linear(power.clamp(min=net.floor).log().flatten(1), net.classifier.flatten(1), net.offset)


class FoldedShallow(Accelerator):
    net: Any

    def frozen(self) -> nn.Module:
        return FoldedLogits(fold(self.net)).eval()

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        net = self.net.train()
        signal = F.conv1d(x, *merged_convolution(net))
        if hasattr(net, "bnorm"):
            signal = net.bnorm(signal[..., None])[..., 0]
        power = F.avg_pool1d(signal.square(), net.pool.kernel_size[0], net.pool.stride[0])
        return net.final_layer(net.drop(net.pool_nonlin_exp(power[..., None])))
