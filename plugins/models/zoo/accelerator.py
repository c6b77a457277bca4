"""Fold any network that begins with a temporal convolution, keeping its own `forward`.

One traced pass shows which layers feed one another. The rewritten network is used only if it then gives the
original's logits and input gradient.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.models.zoo.rewriting import is_temporal, rewritable, rewritten

PROBES = 3
# Relative error. Rounding stays near 1e-6.
TOLERANCE = 1e-4


def foldable(net: nn.Module) -> bool:
    return any(is_temporal(layer) for layer in net.modules())


@dataclass(frozen=True)
class Rewrite:
    runs: list[list[str]]
    """Names of layers, each of which takes the output of the one before."""
    channels_last: bool
    """That layout makes pooling several times faster, but some networks' own code cannot take it."""

    def apply(self, net: nn.Module) -> nn.Module:
        for run in self.runs:
            for name, layer in zip(run, rewritten([net.get_submodule(name) for name in run]), strict=True):
                net.set_submodule(name, layer)
                if not self.channels_last:
                    layer.register_forward_hook(lambda _layer, _inputs, output: output.contiguous())
        return net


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
def _traced_runs(net: nn.Module, x: Tensor) -> list[list[str]]:
    runs: list[list[str]] = []
    last_output, last_version = torch.empty(0), 0

    def enter(name: str, _layer: nn.Module, inputs: Any) -> None:
        # A changed version means that the network's own code altered the tensor in place.
        if not (inputs[0] is last_output and inputs[0]._version == last_version):
            runs.append([])
        runs[-1].append(name)

    def leave(_layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        nonlocal last_output, last_version
        last_output, last_version = output, output._version

    for name, layer in net.named_modules():
        if rewritable(layer):
            layer.register_forward_pre_hook(partial(enter, name))
            layer.register_forward_hook(leave)
    net(x)
    # A layer that is called twice must stay as it is, so it splits a run.
    calls = Counter(name for run in runs for name in run)
    return [list(part) for run in runs for once, part in groupby(run, lambda name: calls[name] == 1) if once]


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
