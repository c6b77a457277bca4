"""Move the channels that pruning keeps into a narrower EEGNet."""

from typing import Any

import torch
from torch import Tensor, nn

import orbital_bench as ob
from orbital_bench.plugins.models.eegnet.fold import classifier_of


@torch.no_grad()
def carry_over(net: Any, narrow: Any, choose: ob.Choose) -> nn.Module:
    """Fill `narrow` from `net`. A temporal filter goes or stays with all of its spatial filters."""
    narrow.to(net.conv_temporal.weight.device)
    magnitude = _l1(net.conv_temporal.weight) + _l1(net.conv_spatial.weight).view(net.F1, net.D).sum(1)
    temporal = choose(magnitude.cpu(), narrow.F1)
    spatial = torch.arange(net.F1 * net.D).view(net.F1, net.D)[temporal].flatten()
    pointwise = choose(_l1(net.conv_separable_point.weight).cpu(), narrow.F2)
    kept_rows = {
        "conv_temporal": temporal,
        "bnorm_temporal": temporal,
        "conv_spatial": spatial,
        "bnorm_1": spatial,
        "conv_separable_depth": spatial,
        "bnorm_2": pointwise,
    }
    for name, kept in kept_rows.items():
        state = net.get_submodule(name).state_dict()
        narrow.get_submodule(name).load_state_dict(
            {key: value[kept] if value.ndim else value for key, value in state.items()}
        )
    narrow.conv_separable_point.weight.copy_(net.conv_separable_point.weight[pointwise][:, spatial])

    # Cutting columns changes a row's norm, so a constrained classifier hands on its effective weights.
    old, new = classifier_of(net), classifier_of(narrow)
    new.bias.copy_(old.bias)
    stored = new.parametrizations.weight.original if hasattr(new, "parametrizations") else new.weight
    stored.copy_(old.weight.view(len(old.bias), net.F2, -1)[:, pointwise].view_as(stored))
    return narrow.train(net.training)


def _l1(weight: Tensor) -> Tensor:
    return weight.flatten(1).abs().sum(1)
