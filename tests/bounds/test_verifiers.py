"""What a caller can rely on, beside soundness."""

import copy

import pytest
import torch
from torch import nn

from orbital_bench.plugins.models.chain.describing import describe
from orbital_bench.plugins.models.eegnet import bounds as eegnet_bounds
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from tests.bounds.cases import ARCHITECTURES, lowest_found, margins, network, verifier_for

each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def case(architecture, trials=4):
    net = network(architecture)
    x = torch.randn(trials, 4, 200)
    return net, x, net(x).argmax(1)


@each_architecture
def test_a_bound_does_not_depend_on_the_batch(architecture):
    net, x, y = case(architecture)
    verifier = verifier_for(net)
    together = verifier(x, y, "linf", 0.02)
    alone = [verifier_for(net)(x[[index]], y[[index]], "linf", 0.02) for index in range(len(x))]
    assert torch.equal(together, torch.cat(alone))
    assert verifier(x[:0], y[:0], "linf", 0.02).shape == (0,)


@each_architecture
def test_a_bound_does_not_depend_on_the_threads(architecture, monkeypatch):
    net, x, y = case(architecture, trials=16)
    expected = verifier_for(net)(x, y, "linf", 0.02)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert torch.equal(verifier_for(net)(x, y, "linf", 0.02), expected)


@each_architecture
def test_a_narrow_survivor_is_certified_by_later_anchors(architecture):
    net, x = network(architecture, channels=8, classes=2), torch.randn(1, 8, 200)
    y, eps = torch.tensor([0]), 0.02
    attacked = lowest_found(lambda change: margins(net(x + change), y), 0 * x, "linf", eps)
    bias = net.final_layer.conv_classifier.bias
    bias[0] += 100 - attacked[0]
    first_gap = 100 - verifier_for(net)(x, y, "linf", eps).item()
    bias[0] += 0.5 * first_gap - 100
    assert 0 < verifier_for(net)(x, y, "linf", eps) < 0.5 * first_gap


@each_architecture
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30])
def test_a_wild_input_or_radius_is_never_certified(architecture, value):
    net, x, y = case(architecture)
    x[1, 2, 3] = value
    verifier = verifier_for(net)
    assert (verifier(x, y, "linf", 1e-6) > 0).tolist() == [True, False, True, True]
    assert (verifier(x, y, "l2", abs(value)) == -torch.inf).all()


@each_architecture
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e30])
def test_a_wild_weight_is_never_certified(architecture, value):
    net, x, y = case(architecture, trials=1)
    for name, weight in net.state_dict().items():
        # An enormous variance only switches a filter off, and a max-norm limit tames a finite weight.
        harmless = (name.endswith("running_var") and value > 0) or (
            name.endswith("original") and value == 1e30
        )
        if weight.is_floating_point() and not harmless:
            broken = copy.deepcopy(net)
            broken.state_dict()[name].view(-1)[0] = value
            verifier = verifier_for(broken)
            assert verifier is None or verifier(x, y, "linf", 1e-6) == -torch.inf, name


def test_overflow_that_a_later_layer_would_undo_is_never_certified():
    net, x, y = case("eegnet")
    net.conv_temporal.weight.mul_(1e38)
    net.bnorm_temporal.weight.div_(1e38)
    assert not net(10 * x).isfinite().all()
    chain = describe(net, x * 1e-6)
    assert (eegnet_bounds.verifier_for(chain)(10 * x, y, "linf", 1e-6) == -torch.inf).all()


@each_architecture
def test_the_network_is_left_alone_and_bounded_in_evaluation_mode(architecture):
    net, x, y = case(architecture)
    expected, before = verifier_for(net)(x, y, "l2", 0.1), copy.deepcopy(net.state_dict())
    assert torch.equal(verifier_for(net.train().requires_grad_())(x.requires_grad_(), y, "l2", 0.1), expected)
    assert net.training
    assert all(weight.requires_grad for weight in net.parameters())
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("eegnet", {"pool_mode": "max"}),
        ("eegnet", {"activation": nn.GELU}),
        ("shallow", {"final_conv_length": 2}),
    ],
)
def test_options_that_the_quadratic_bounds_do_not_cover(architecture, options):
    assert verifier_for(network(architecture, **options)) is None


@each_architecture
def test_half_precision_gets_no_verifier(architecture):
    assert EEGNet.verifier(network(architecture).half()) is None


def test_an_eegnet_past_the_memory_limit_gets_no_verifier():
    assert verifier_for(network("eegnet", channels=2, samples=4000)) is not None
    assert verifier_for(network("eegnet", channels=2, samples=4000, F1=40)) is None
