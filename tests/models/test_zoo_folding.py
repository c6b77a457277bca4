"""Folding the front of networks that have no kernel of their own."""

import copy

import pytest
import torch
from torch import nn

from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.plugins.models.zoo.compiled import ActivatedFront, CompiledELU
from orbital_bench.plugins.models.zoo.plugin import Braindecode
from orbital_bench.plugins.models.zoo.rewriting import Dense, Front
from tests.models.eegnet_cases import eegnet, shaken
from tests.models.shallow_cases import layout, shallow
from tests.models.test_shallow_fast_path import assert_same_answers


def folds(net, x, into=Front):
    """Whether the fast path folds `net`. Either way it must give the same answers, and change nothing."""
    before, state = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    frozen = fast_path(net, x).frozen()
    assert_same_answers(frozen, net, x, tolerance=1e-4)
    assert net.training and torch.equal(state, torch.get_rng_state())
    assert all(map(torch.equal, before.values(), net.state_dict().values()))
    return any(isinstance(layer, into) for layer in frozen.folded[x.shape[1:]].modules())


@pytest.mark.parametrize("reduction", [0, 0.25])
@pytest.mark.parametrize("name", ["Deep4Net", "EEGConformer", "ATCNet", "EEGITNet"])
def test_braindecodes_networks_fold(name, reduction):
    torch.manual_seed(0)
    net = shaken(Braindecode(model=name).narrowed(reduction).build(layout(5, 640, 3)))
    assert folds(net, torch.randn(2, 5, 640))


@pytest.mark.parametrize(("name", "into"), [("EEGTCNet", ActivatedFront), ("ATCNet", Dense)])
def test_layers_are_rewritten_around_an_activation_that_is_shared(name, into):
    torch.manual_seed(0)
    assert folds(shaken(Braindecode(model=name).build(layout(5, 640, 3))), torch.randn(2, 5, 640), into)


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_of_an_activated_front_takes_any_sizes(seed):
    torch.manual_seed(seed)
    filters, depth, channels, taps, samples = (int(torch.randint(1, top, ())) for top in (4, 6, 7, 40, 150))
    taps, samples, order = taps + 1, samples + taps + 1, slice(None, None, (-1) ** seed)
    temporal = nn.Conv2d(1, filters, (1, taps)[order], padding=(0, int(torch.randint(taps, ())))[order])
    spatial = nn.Conv2d(filters, filters * depth, (channels, 1)[order], groups=filters, bias=False)
    net = nn.Sequential(temporal, nn.ELU(), spatial, nn.Flatten())
    assert folds(net, torch.randn(3, 1, *(channels, samples)[order]), ActivatedFront)


def test_the_compiled_elu_takes_any_layout():
    whole = 3 * torch.randn(4, 30, 9, 50, generator=torch.Generator().manual_seed(0))
    for x in whole, whole.permute(0, 3, 1, 2), whole[1:, :, 2:, ::2], whole[:1].expand(3, -1, -1, -1):
        x = x.detach().requires_grad_()
        ours, theirs = CompiledELU()(x), nn.functional.elu(x)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), x) for each in (ours, theirs)))


def test_networks_that_their_own_plugin_declines_fold():
    torch.manual_seed(0)
    assert folds(shallow(3, 200, pool_mode="max"), torch.randn(2, 3, 200))
    assert folds(eegnet(3, 200).append(nn.Tanh()), torch.randn(2, 3, 200))


class Own(nn.Module):
    """A user's network, with its layers declared out of order and some step between the convolutions."""

    def __init__(self, step=lambda signal: signal, groups=2, **geometry):
        super().__init__()
        self.final = nn.Linear(8 * 4, 3)
        self.spatial = nn.Conv2d(4, 8, (5, 1), groups=groups)
        self.norm = nn.BatchNorm2d(4, affine=False)
        self.temporal = nn.Conv2d(1, 4, (1, 8), **geometry)
        self.step = step

    def front(self, x):
        return self.spatial(self.norm(self.step(self.temporal(x[:, None]))))

    def forward(self, x):
        return self.final(nn.functional.adaptive_avg_pool2d(self.front(x).tanh(), (1, 4)).flatten(1))


class Viewing(Own):
    def front(self, x):
        signal = super().front(x)
        return signal.view(len(x), -1).view(signal.shape)


class Skipping(Own):
    def front(self, x):
        signal = self.temporal(x[:, None])
        return self.spatial(self.norm(signal)) + signal.mean((1, 2), keepdim=True)


class SkippingGradients(Own):
    def front(self, x):
        signal = self.temporal(x[:, None])
        skip = signal.mean((1, 2), keepdim=True)
        return self.spatial(self.norm(signal)) + (skip - skip.detach())


class Twice(Own):
    def front(self, x):
        return super().front(x) + self.temporal(x[:, None].flip(3)).mean((1, 2), keepdim=True)


def hooked():
    net = Own()
    net.norm.register_forward_hook(lambda layer, inputs, output: output.clamp(max=50))
    return net


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (Own, True),
        (lambda: Own(groups=1, padding="same"), True),
        (lambda: Own(groups=4, padding=(0, 3), stride=(1, 2), dilation=(1, 3)), True),
        (lambda: Own(nn.Dropout()), True),
        (Viewing, True),
        (lambda: Own(nn.ELU()), False),
        (lambda: Own(lambda signal: signal.clamp(max=50)), False),
        (lambda: Own(lambda signal: signal.clamp_(max=50)), False),
        (hooked, False),
        (Skipping, False),
        (SkippingGradients, False),
        (Twice, True),
    ],
)
def test_a_users_network_folds_only_where_that_is_the_same_function(make, expected):
    torch.manual_seed(0)
    assert folds(shaken(make()), torch.randn(3, 5, 100)) is expected


def test_each_frozen_copy_has_the_weights_of_its_moment():
    torch.manual_seed(0)
    net, x = Own(), torch.randn(3, 5, 100)
    fast, before = fast_path(net, x), copy.deepcopy(net)
    first = fast.frozen()
    shaken(net)
    assert_same_answers(first, before, x)
    assert_same_answers(fast.frozen(), net, x)
