"""Kernels, bounds and deployable graphs for any network, by what its description says that it computes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor, nn

    from orbital_bench.plugins.models.chain.describing import Memo


class Described(ob.Model):
    """Without an `example`, only a network that states its `n_chans` and `n_times` can be traced."""

    @classmethod
    def accelerator(
        cls, net: nn.Module, example: Tensor | None = None, memo: Memo = None
    ) -> ob.Accelerator | None:
        import torch

        from orbital_bench.plugins.models.architectures import architecture_of, example_for
        from orbital_bench.plugins.models.chain.describing import evaluation_trace
        from orbital_bench.plugins.models.chain.description import Obstacle

        example = example_for(net, example)
        if example is None or example.dtype != torch.float32:
            return None
        traced = evaluation_trace(net, example, memo)
        if isinstance(traced, Obstacle):
            return None
        match architecture_of(traced.chain):
            case "eegnet":
                from orbital_bench.plugins.models.eegnet.accelerator import FoldedEEGNet

                return FoldedEEGNet(net, example, traced)
            case "shallow":
                from orbital_bench.plugins.models.shallow.accelerator import FoldedShallow

                return FoldedShallow(net, example, traced)
        return None

    @classmethod
    def verifier(cls, net: nn.Module, example: Tensor | None = None, memo: Memo = None) -> ob.Verifier | None:
        from orbital_bench.plugins.models.architectures import chain_of
        from orbital_bench.plugins.models.verification.choosing import verifier_for

        chain = chain_of(net, example, dropout=False, memo=memo)
        return verifier_for(chain) if chain else None

    @classmethod
    def deployable(cls, net: nn.Module, folded: bool, example: Tensor | None = None) -> nn.Module | None:
        from torch import nn

        from orbital_bench.plugins.models.architectures import architecture_of, chain_of
        from orbital_bench.plugins.models.eegnet import deploy as eegnet
        from orbital_bench.plugins.models.shallow import deploy as shallow

        chain = chain_of(net, example, dropout=True)
        if chain is None or (architecture := architecture_of(chain)) not in ("eegnet", "shallow"):
            return None
        layers = (eegnet if architecture == "eegnet" else shallow).deployable_layers(chain, folded)
        if chain.ending:
            layers.append(nn.Softmax(1) if chain.ending == "softmax" else nn.LogSoftmax(1))
        return nn.Sequential(*layers).eval()

    @classmethod
    def sliding_layers(cls, net: nn.Module, example: Tensor) -> list[ob.SlidingLayer]:  # type: ignore[override]
        from orbital_bench.plugins.models.chain.describing import describe
        from orbital_bench.plugins.models.chain.description import Obstacle
        from orbital_bench.plugins.models.chain.flattening import sliding_layers

        if isinstance(chain := describe(net, example, dropout=False), Obstacle):
            raise ob.InputError(
                f"this network cannot be written as C: {chain}. Use only convolutions, batch norms, pooling, "
                "activations and linear layers, one after the other, or export it as ONNX"
            )
        return sliding_layers(chain)

    @classmethod
    def shortfalls(cls, net: nn.Module, example: Tensor, memo: Memo = None) -> dict[str, str]:
        from orbital_bench.plugins.models.chain.describing import describe
        from orbital_bench.plugins.models.shortfalls import shortfalls_of

        return shortfalls_of(describe(net, example, dropout=False, memo=memo), example.dtype)
