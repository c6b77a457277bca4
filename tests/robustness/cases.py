"""Small decoders whose true robustness is known."""

import numpy as np
import torch
from torch import nn

PAPER = ("pgd", "apgd-ce", "apgd-dlr", "fab")


class Linear(nn.Module):
    def __init__(self, classes, channels=4, samples=48, seed=0):
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        weight = torch.randn(classes, channels, samples, generator=generator) / (channels * samples) ** 0.5
        self.weight = nn.Parameter(weight)

    def forward(self, x):
        return x.flatten(1) @ self.weight.flatten(1).T

    @torch.no_grad()
    def radii(self, x, y, reach):
        """Each trial's distance to the nearest boundary.

        `reach` maps `(trials, classes, channels, samples)` weights to what a unit of radius can gain.
        """
        weight = self.weight.double()
        logits = x.double().flatten(1) @ weight.flatten(1).T
        gaps = logits.gather(1, y[:, None]) - logits
        return (
            (gaps / reach(weight[None] - weight[y, None])).scatter(1, y[:, None], torch.inf).amin(1).numpy()
        )


def dual(norm):
    return lambda weights: weights.flatten(2).norm(1 if norm == "linf" else 2, dim=2)


@torch.no_grad()
def trials(net, count=60, shape=None, seed=1, wrong=0.15):
    """Gaussian trials, labelled by the network itself but for a few."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, *(shape or net.weight.shape[1:]), generator=generator)
    logits = net.eval()(x)
    return x, (logits.argmax(1) + (torch.rand(count, generator=generator) < wrong)) % logits.shape[1]


def median_radius(radii):
    return float(np.median(radii[radii > 0]))


def half_breakable(classes, norm="linf"):
    """A linear model, its trials, their true radii, and a radius that breaks half of the correct ones."""
    net = Linear(classes)
    x, y = trials(net)
    radii = net.radii(x, y, dual(norm))
    return net, x, y, radii, median_radius(radii)


def assert_exact(survived, radii, eps):
    """Exactly the trials beyond the radius survive, those within 1% of it aside."""
    clear = np.abs(radii / eps - 1) > 0.01
    assert 0 < survived[clear].sum() < (radii[clear] > 0).sum()
    assert np.array_equal(survived[clear], radii[clear] > eps)


def perceptron(classes=3, shape=(3, 16), seed=0):
    """Curved enough that the attacks' random starts matter."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        net = nn.Sequential(
            nn.Flatten(), nn.Linear(shape[0] * shape[1], 32), nn.Tanh(), nn.Linear(32, classes)
        )
    net[1].weight.data *= 6
    return net.eval()


class Wrapped(nn.Module):
    """`net` with something done to its input and to its output."""

    def __init__(self, net, before=lambda x: x, after=lambda logits: logits):
        super().__init__()
        self.net, self.before, self.after = net, before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


def assert_same(first, second):
    assert list(first.survived) == list(second.survived)
    for name, survived in first.survived.items():
        assert np.array_equal(survived, second.survived[name]), name
