"""Fold any network that begins with a temporal convolution, keeping its own `forward`.

One traced pass shows which layers feed one another. The rewritten network is used only if it then gives the
original's logits and input gradient.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.models.zoo.rewriting import is_temporal, rewritable, rewritten

PROBES = 3
# Relative error. Rounding stays near 1e-6.
TOLERANCE = 1e-4


def foldable(net: nn.Module) -> bool:
    return any(is_temporal(layer) for layer in net.modules())


class Call(NamedTuple):
    name: str
    like: Tensor
    """What the layer was given for one trial."""


class InTurn(nn.Module):
    """Stands for a layer that a pass calls several times, and that is rewritten differently each time."""

    def __init__(self, layers: list[nn.Module], net: nn.Module) -> None:
        super().__init__()
        self.layers, self.waiting = nn.ModuleList(layers), iter(layers)
        net.register_forward_pre_hook(self._restart)

    def forward(self, x: Tensor) -> Tensor:
        return next(self.waiting)(x)

    def _restart(self, *_: Any) -> None:
        self.waiting = iter(self.layers)


@dataclass(frozen=True)
class Rewrite:
    runs: list[list[Call]]
    """In each, a layer takes the output of the one before."""
    channels_last: bool
    """That layout makes pooling several times faster, but some networks' own code cannot take it."""

    def apply(self, net: nn.Module) -> nn.Module:
        turns: dict[nn.Module, list[nn.Module]] = defaultdict(list)
        for run in self.runs:
            layers = [(net.get_submodule(name), like) for name, like in run]
            for (layer, _), new in zip(layers, rewritten(layers), strict=True):
                turns[layer].append(new if self.channels_last else nn.Sequential(new, Contiguous()))
        stand_ins = {layer: InTurn(new, net) if new[1:] else new[0] for layer, new in turns.items()}
        # One layer may have several names.
        for name, layer in list(net.named_modules(remove_duplicate=False)):
            if layer in stand_ins:
                net.set_submodule(name, stand_ins[layer])
        return net


class Contiguous(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.contiguous()


class FoldedFront(ob.Accelerator):
    general = True

    def __init__(self, net: nn.Module) -> None:
        super().__init__(net)
        self.rewrites: dict[torch.Size, Rewrite | None] = {}

    def frozen(self) -> nn.Module:
        return FoldedOnUse(super().frozen(), self.rewrites).eval()


class FoldedOnUse(nn.Module):
    """Tracing needs an input, so the network is rewritten when it first sees trials of a shape."""

    def __init__(self, plain: nn.Module, rewrites: dict[torch.Size, Rewrite | None]) -> None:
        super().__init__()
        self.plain, self.rewrites = plain, rewrites
        self.folded: dict[torch.Size, nn.Module] = {}

    def forward(self, x: Tensor) -> Tensor:
        shape = x.shape[1:]
        if shape not in self.rewrites:
            self.rewrites[shape] = checked_rewrite(self.plain, x)
        if shape not in self.folded:
            rewrite, net = self.rewrites[shape], ob.copy_of(self.plain)
            self.folded[shape] = rewrite.apply(net) if rewrite else net
        return self.folded[shape](x)


def checked_rewrite(net: nn.Module, x: Tensor) -> Rewrite | None:
    """A rewrite of `net` that agrees with it on noisy copies of the first trial of `x`, if there is one."""
    noise = torch.randn(PROBES, *x.shape[1:], generator=torch.Generator().manual_seed(0))
    trial = x.detach()[0]
    probe = trial + noise.to(x) * (float(trial.std()) or 1)
    for channels_last in (True, False):
        # The network's own code may fail in any way on layers that it did not expect.
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            rewrite = Rewrite(_traced_runs(ob.copy_of(net), probe), channels_last)
            answers = _answers(rewrite.apply(ob.copy_of(net)), probe)
            if all(map(_close, answers, _answers(ob.copy_of(net), probe))):
                return rewrite
    return None


@torch.no_grad()
def _traced_runs(net: nn.Module, x: Tensor) -> list[list[Call]]:
    runs: list[list[Call]] = []
    last_output, last_version = torch.empty(0), 0

    def enter(name: str, _layer: nn.Module, inputs: Any) -> None:
        # A changed version means that the network's own code altered the tensor in place.
        if not (inputs[0] is last_output and inputs[0]._version == last_version):
            runs.append([])
        runs[-1].append(Call(name, inputs[0].new_empty(()).expand(inputs[0].shape[1:])))

    def leave(_layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        nonlocal last_output, last_version
        last_output, last_version = output, output._version

    for name, layer in net.named_modules():
        if rewritable(layer):
            layer.register_forward_pre_hook(partial(enter, name))
            layer.register_forward_hook(leave)
    net(x)
    return runs


@torch.enable_grad()
def _answers(net: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    x = x.clone().requires_grad_()
    logits = net(x)
    weights = torch.arange(1, logits[0].numel() + 1).to(logits).sin()
    return logits.detach(), torch.autograd.grad((logits.flatten(1) @ weights).sum(), x)[0]


def _close(got: Tensor, expected: Tensor) -> bool:
    """By the median trial, because rounding can tip a max pooling's tie and so move one gradient."""
    error, size = ((each.flatten(1).norm(dim=1)) for each in (got - expected, expected))
    return got.shape == expected.shape and bool((error - TOLERANCE * size).median() <= 0)
