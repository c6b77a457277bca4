"""The tightest verifier for a chain, and what stands in the way where a network gets less than an EEGNet."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.models import chain_bounds
from orbital_bench.plugins.models.architectures import architecture_of
from orbital_bench.plugins.models.chain.describing import describe
from orbital_bench.plugins.models.chain.description import Chain, Convolution, Obstacle
from orbital_bench.plugins.models.eegnet import bounds as eegnet
from orbital_bench.plugins.models.shallow import bounds as shallow


def verifier_for(chain: Chain) -> ob.Verifier | None:
    architecture = architecture_of(chain)
    own = {"eegnet": eegnet, "shallow": shallow}.get(str(architecture))
    found = (own and own.verifier_for(chain)) or chain_bounds.verifier_for(chain)
    return found and _ForTracedShape(found, chain)


@dataclass(frozen=True)
class _ForTracedShape:
    bounds: ob.Verifier
    chain: Chain

    def __call__(self, x: Tensor, y: Tensor, norm: Literal["linf", "l2"], eps: float) -> Tensor:
        self.chain.refuse_other_trials(x)
        return self.bounds(x, y, norm, eps) - (ob.SOFTMAX_TIE if self.chain.ending else 0)


def shortfalls_of(net: nn.Module, example: Tensor) -> dict[str, str]:
    chain = describe(net, example, dropout=False)
    if isinstance(chain, Obstacle):
        return {"kernel": str(chain), "certificate": str(chain)}
    found = {"certificate": chain_bounds.obstacle_in(chain)}
    # Dense layers alone are as quick in torch.
    if any(isinstance(layer, Convolution) for layer in chain.layers):
        if isinstance(architecture := architecture_of(chain), Obstacle):
            found["kernel"] = architecture
        elif example.dtype != torch.float32:
            found["kernel"] = Obstacle("the network", f"computes in {example.dtype}")
    return {what: str(obstacle) for what, obstacle in found.items() if obstacle}
