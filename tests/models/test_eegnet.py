import copy
import subprocess
import sys
from functools import wraps

import pytest
import torch
from torch import nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.size import count_macs
from orbital_bench.errors import InputError
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.plugins.models.stock import construct
from tests.models.eegnet_cases import eegnet, folded, random_case, shaken

LAYOUT = Layout(channels=tuple(map(str, range(22))), samples=1125, rate=250, classes=tuple("abcd"))


def largest(importance, count):
    return importance.topk(count).indices.sort().values


@pytest.mark.parametrize(
    ("reduction", "widths", "parameters", "macs"),
    [
        (0, (8, 16), 3700, 13_226_240),
        (0.1, (7, 14), 3210, 11_565_064),
        (0.2, (6, 12), 2728, 9_906_144),
        (0.25, (6, 12), 2728, 9_906_144),
        (0.3, (6, 12), 2728, 9_906_144),
        (0.4, (5, 10), 2254, 8_249_480),
        (0.5, (4, 8), 1788, 6_595_072),
        (0.6, (3, 6), 1330, 4_942_920),
    ],
)
def test_sizes_are_the_papers(reduction, widths, parameters, macs):
    full = EEGNet()
    narrow = full.narrowed(reduction)
    net = full.prune(full.build(LAYOUT), narrow, LAYOUT, largest)
    assert narrow.widths() == widths
    assert sum(parameter.numel() for parameter in net.parameters()) == parameters
    assert count_macs(net, 22, 1125) == macs
    assert EEGNet.accelerator(net) is not None


def test_the_defaults_are_braindecodes():
    torch.manual_seed(0)
    ours = EEGNet().build(LAYOUT)
    torch.manual_seed(0)
    theirs = construct("EEGNet", n_chans=22, n_times=1125, n_outputs=4)
    assert repr(ours) == repr(theirs)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_narrowing_keeps_the_proportions_and_at_least_one_filter():
    assert EEGNet().narrowed(0.01) == EEGNet()
    assert EEGNet(F2=20).narrowed(0.5).widths() == (4, 10)
    assert EEGNet(F2=2).narrowed(0.99).widths() == (1, 1)


def test_too_short_a_window_is_explained():
    with pytest.raises(InputError, match="20 samples are too short"):
        EEGNet().build(LAYOUT.model_copy(update={"samples": 20}))


@pytest.mark.parametrize(
    "model", [EEGNet(), EEGNet(final_layer_with_constraint=True), EEGNet(F1=4, D=3, F2=7, pool_mode="max")]
)
@torch.no_grad()
def test_a_pruned_network_is_the_original_with_the_removed_channels_cut(model):
    torch.manual_seed(0)
    net, chosen = shaken(model.build(LAYOUT)).eval(), []

    def choose(importance, count):
        chosen.append(torch.randperm(len(importance))[:count].sort().values)
        return chosen[-1]

    before = copy.deepcopy(net.state_dict())
    pruned = model.prune(net, model.narrowed(0.25), LAYOUT, choose)
    torch.testing.assert_close(net.state_dict(), before)
    temporal, pointwise = (
        torch.zeros(width).index_fill(0, kept, 1) for width, kept in zip(model.widths(), chosen, strict=True)
    )
    net.drop_1.register_forward_hook(lambda _, __, h: h * temporal.repeat_interleave(model.D)[:, None, None])
    net.drop_2.register_forward_hook(lambda _, __, h: h * pointwise[:, None, None])
    x = torch.randn(3, 22, 1125)
    torch.testing.assert_close(pruned(x), net(x))
    assert pruned.conv_spatial.groups == len(chosen[0])
    assert pruned.conv_spatial.out_channels == len(chosen[0]) * model.D


@torch.no_grad()
def test_pruning_ranks_the_effective_weights():
    model = EEGNet(F1=2)
    net = model.build(LAYOUT)
    net.conv_temporal.weight.fill_(0.1)
    # The first filter's stored weights are the larger, but the limit on their norm leaves them the smaller.
    stored = net.conv_spatial.parametrizations.weight.original.fill_(0.2)
    stored[:2] = 0
    stored[:2, :, 0] = 100
    pruned = model.prune(net, model.narrowed(0.5), LAYOUT, largest)
    torch.testing.assert_close(pruned.conv_spatial.weight, net.conv_spatial.weight[2:])


@pytest.mark.parametrize("seed", range(6))
def test_folding_is_exact(seed):
    net, x = random_case(seed)
    net, x = net.double().eval(), x.double()
    torch.testing.assert_close(folded(net).logits(x), net(x), rtol=0, atol=1e-12)


def subclass(net):
    net.__class__ = type("Mine", (type(net),), {})


STILL_EEGNETS = {
    "subclass": subclass,
    "swapped layer": lambda net: setattr(net, "elu_2", nn.ReLU()),
    "subclassed layer": lambda net: subclass(net.conv_temporal),
    "added softmax": lambda net: net.add_module("softmax", nn.Softmax(1)),
    "added bias": lambda net: setattr(net.conv_temporal, "bias", nn.Parameter(torch.ones(8))),
    "ELU's alpha": lambda net: setattr(net.elu_2, "alpha", 0.5),
    "backward hook": lambda net: net.elu_1.register_full_backward_hook(lambda *_: None),
    "patched layer": lambda net: setattr(net.elu_1, "forward", torch.tanh),
    "parametrisation": lambda net: nn.utils.parametrizations.weight_norm(net.conv_temporal),
}
OTHER_FUNCTIONS = {
    "added inner layer": lambda net: net.final_layer.append(nn.Tanh()),
    "removed layer": lambda net: delattr(net, "elu_1"),
    "stride": lambda net: setattr(net.pool_2, "stride", (1, 7)),
    "padding mode": lambda net: setattr(net.conv_temporal, "padding_mode", "reflect"),
    "padding": lambda net: setattr(net.conv_temporal, "padding", (0, 33)),
    "no running statistics": lambda net: setattr(net.bnorm_1, "running_mean", None),
    "hook": lambda net: net.pool_1.register_forward_hook(lambda _, __, h: h.clamp(max=9)),
    "pre-hook": lambda net: net.register_forward_pre_hook(lambda _, x: x[0].clamp(max=9)),
    "backward hook": lambda net: net.elu_1.register_full_backward_hook(lambda _, h, __: (0 * h[0],)),
    "float16": nn.Module.half,
}


def assert_no_kernel(net):
    assert EEGNet.accelerator(net) is None
    assert EEGNet.deployable(net, folded=True) is None


@pytest.mark.parametrize("name", STILL_EEGNETS)
def test_a_modified_network_gets_the_kernel_of_what_it_now_computes(name):
    net, x = eegnet(3, 128).eval(), torch.randn(3, 3, 128)
    STILL_EEGNETS[name](net)
    torch.testing.assert_close(EEGNet.accelerator(net).frozen()(x), net(x))
    torch.testing.assert_close(EEGNet.deployable(net, folded=True)(x), net(x))


@pytest.mark.parametrize("name", OTHER_FUNCTIONS)
def test_a_network_that_is_no_longer_an_eegnet_gets_no_kernel(name):
    net = eegnet(3, 128)
    OTHER_FUNCTIONS[name](net)
    assert_no_kernel(net)


def test_patched_classes_and_global_hooks_are_seen(monkeypatch):
    net = eegnet(3, 128)
    with nn.modules.module.register_module_forward_hook(lambda _, __, h: h.clamp(max=1e6)):
        assert_no_kernel(net)
    monkeypatch.setattr(nn.ELU, "forward", wraps(nn.ELU.forward)(lambda self, h: h.sin()))
    assert_no_kernel(net)


def test_a_network_that_answers_for_each_crop_gets_no_kernel():
    assert_no_kernel(eegnet(3, 128, final_conv_length=2))


def test_recognising_a_network_draws_no_randomness():
    net = copy.deepcopy(construct("EEGNet", n_chans=3, n_outputs=2, sfreq=64, input_window_seconds=2))
    net.eval().requires_grad_(False)
    net.subject, net.drop_1.p, net.bnorm_1.momentum = 7, 0.5, None
    state = torch.get_rng_state()
    assert EEGNet.accelerator(net) is not None
    assert torch.equal(torch.get_rng_state(), state)


def test_turning_a_stranger_away_loads_neither_braindecode_nor_numba():
    script = (
        "import sys, torch; from orbital_bench.plugins.models.eegnet.plugin import EEGNet;"
        "assert EEGNet.accelerator(torch.nn.Flatten()) is None;"
        "assert not {'braindecode', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
