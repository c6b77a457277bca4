"""One trial's ball, dressed as an image classifier."""

import torch
from torch import Tensor, nn

import orbital_bench as ob

GREY = 0.5


class AsImage(nn.Module):
    """Takes `(images, 1, channels, samples)`, in which the ball has the given `radius` around grey."""

    def __init__(self, target: ob.Target, radius: float) -> None:
        super().__init__()
        self.target, self.scale = target, target.ball.eps / radius
        # torchattacks reads the device from a parameter.
        self.anchor = nn.Parameter(target.x.new_zeros(()), requires_grad=False)

    def grey(self) -> Tensor:
        return torch.full_like(self.target.x[:, None], GREY)

    def points(self, images: Tensor) -> Tensor:
        return self.target.x + (images[:, 0] - GREY) * self.scale

    def forward(self, images: Tensor) -> Tensor:
        return self.target.logits(self.points(images))
