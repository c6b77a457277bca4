"""Pruning braindecode's other architectures."""

import copy
import inspect

import pytest
import torch
from braindecode import models
from torch import nn
from torch.nn.utils import parametrize

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.errors import InputError
from orbital_bench.plugins.models.zoo.coupling import COUPLINGS
from orbital_bench.plugins.models.zoo.plugin import Braindecode
from tests.models.eegnet_cases import shaken
from tests.models.shallow_cases import layout, strongest

SHAPE = layout(5, 640, 3)
CASES = [
    *((model, {}) for model in COUPLINGS),
    ("ATCNet", {"conv_max_norm_const": 0.6, "conv_block_depth_mult": 3, "n_windows": 2, "tcn_depth": 1}),
    ("Deep4Net", {"batch_norm": False, "later_pool_mode": "mean", "n_filters_spat": 9}),
    ("EEGConformer", {"n_filters_time": 12, "num_heads": 3, "num_layers": 2}),
    ("EEGITNet", {"n_filters_time": 3, "tcn_in_channel": 21}),
    ("EEGNeX", {"depth_multiplier": 3, "filter_2": 10}),
    ("EEGTCNet", {"filters": 16, "tcn_batch_norm": False, "depth": 3}),
]


def parameters(net):
    return sum(parameter.numel() for parameter in net.parameters())


@torch.no_grad()
def with_channels_cut(net, groups, picks, widths):
    """At full size, with zero for every weight that reads a removed channel."""
    net, read = copy.deepcopy(net), {}
    for group, kept in zip(groups, picks, strict=True):
        for name in group.readers:
            read.setdefault(name, []).append(torch.isin(torch.arange(widths[group.width]), kept))
    for name, parts in read.items():
        layer, keep = net.get_submodule(name), torch.cat(parts)
        mask = torch.ones_like(layer.weight)
        mask.unflatten(1, (len(keep), -1))[:, ~keep] = 0
        parametrize.register_parametrization(layer, "weight", Masked(mask))
    return net


class Masked(nn.Module):
    def __init__(self, mask):
        super().__init__()
        self.mask = mask

    def forward(self, weight):
        return weight * self.mask


@pytest.mark.parametrize("reduction", [0.25, 0.99])
@pytest.mark.parametrize(("name", "options"), CASES)
def test_pruned_equals_the_original_with_those_channels_cut(name, options, reduction):
    torch.manual_seed(0)
    model, picks, x = Braindecode(model=name, options=options), [], torch.randn(2, 5, 640)
    net = shaken(model.build(SHAPE)).eval()
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
    before = net(x)

    def at_random(importance, count):
        picks.append(strongest(torch.rand_like(importance), count))
        return picks[-1]

    narrow = model.narrowed(reduction)
    pruned = model.prune(net, narrow, SHAPE, at_random)
    cut = with_channels_cut(net, list(COUPLINGS[name].groups(net)), picks, model.widths())
    torch.testing.assert_close(pruned(x), cut(x))
    assert torch.equal(net(x), before) and not torch.allclose(pruned(x), before)
    assert parameters(pruned) < 0.9 * parameters(net)

    rebuilt = Decoder.from_artefact(Decoder(narrow, SHAPE, pruned).to_artefact()).net
    assert torch.equal(rebuilt(x), pruned(x))
    rebuilt.train()(x).sum().backward()
    assert all(parameter.grad is not None for parameter in rebuilt.parameters())


def test_deep4net_prunes_to_what_its_constructor_builds():
    model = Braindecode(model="Deep4Net")
    narrow = model.narrowed(0.4)
    assert narrow.widths() == (15, 15, 30, 60, 120)
    direct = Braindecode(
        model="Deep4Net", options=dict(zip(COUPLINGS["Deep4Net"].defaults, narrow.widths(), strict=True))
    )
    assert repr(model.prune(model.build(SHAPE), narrow, SHAPE, strongest)) == repr(direct.build(SHAPE))


@torch.no_grad()
def test_the_weakest_channels_go():
    model = Braindecode(model="EEGNeX")
    net = model.build(SHAPE)
    net.block_1[1].weight[[2, 5]] *= 0.01
    pruned = model.prune(net, model.narrowed(0.25), SHAPE, strongest)
    assert torch.equal(pruned.block_1[1].weight, net.block_1[1].weight[[0, 1, 3, 4, 6, 7]])


@pytest.mark.parametrize("name", COUPLINGS)
def test_the_default_widths_are_braindecodes(name):
    signature = inspect.signature(getattr(models, name)).parameters
    defaults = COUPLINGS[name].defaults
    assert defaults == {option: signature[option].default for option in defaults}


def test_an_unknown_coupling_is_refused_with_the_reason():
    model = Braindecode(model="CTNet")
    assert model.widths() == ()
    with pytest.raises(InputError, match=r"CTNet cannot be pruned.*widths: \[0\]"):
        model.narrowed(0.25)
