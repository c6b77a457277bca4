"""ShallowConvNet's fast paths against braindecode's own layers in float64."""

import copy

import pytest
import torch
from torch import nn

from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.errors import InputError
from orbital_bench.plugins.models.shallow.fused import FusedLogits
from orbital_bench.plugins.models.shallow.plugin import Shallow
from tests.models.shallow_cases import random_case, shallow

both_paths = pytest.mark.parametrize("compiled", [True, False], ids=["kernels", "torch"])


def accelerator(net, compiled=True):
    fast = Shallow.accelerator(net)
    fast.compiled = compiled
    assert fast.training
    return fast


def assert_close(got, expected, tolerance=2e-5, scale=None):
    assert got.shape == expected.shape
    assert (got - expected).abs().max() <= tolerance * (scale or expected.abs().max())


def answers(net, x, weights=None):
    x = x.clone().requires_grad_()
    logits = net(x)
    weights = torch.arange(1, logits.shape[1] + 1).sin() if weights is None else weights
    return logits.detach(), torch.autograd.grad((logits * weights).sum(), x)[0]


def assert_same_answers(frozen, net, x, tolerance=2e-5):
    expected = answers(copy.deepcopy(net).double().eval(), x.double())
    for got, exact in zip(answers(frozen, x), expected, strict=True):
        assert_close(got, exact, tolerance)


def assert_same_step(net, x, compiled=True, tolerance=1e-4):
    twin = copy.deepcopy(net).double().train()
    inputs = x.clone().requires_grad_(), x.double().requires_grad_()
    outputs = []
    for forward, given in zip((accelerator(net, compiled).training_logits, twin), inputs, strict=True):
        torch.manual_seed(1)
        outputs.append(forward(given))
        outputs[-1].sin().sum().backward()
    assert_close(*outputs, tolerance)
    assert_close(*(given.grad for given in inputs), tolerance)
    largest = max(parameter.grad.abs().max() for parameter in twin.parameters())
    for (name, ours), theirs in zip(net.named_parameters(), twin.parameters(), strict=True):
        # Under a batch norm this gradient is zero.
        assert_close(ours.grad, theirs.grad, tolerance, largest if name.endswith("conv_time.bias") else None)
    for ours, theirs in zip(net.buffers(), twin.buffers(), strict=True):
        assert_close(ours, theirs)


@both_paths
@pytest.mark.parametrize("seed", range(24))
def test_logits_and_input_gradient(seed, compiled):
    net, x = random_case(seed)
    assert_same_answers(accelerator(net, compiled).frozen(), net, x)


@both_paths
@pytest.mark.parametrize("seed", range(24))
def test_training_step(seed, compiled):
    assert_same_step(*random_case(seed), compiled)


@pytest.mark.parametrize(("channels", "samples"), [(22, 1125), (22, 720), (128, 250), (3, 4000)])
def test_default_network_gets_the_kernels(channels, samples):
    torch.manual_seed(0)
    net, x = shallow(channels, samples), torch.randn(2, channels, samples)
    frozen = fast_path(net, x).frozen()
    assert isinstance(frozen.kernel, FusedLogits)
    assert_same_answers(frozen, net, x)
    assert_same_step(net, x)


def test_training_on_signals_with_a_large_offset():
    torch.manual_seed(0)
    assert_same_step(shallow(5, 300), torch.randn(4, 5, 300) + 100, tolerance=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_trials_bits_do_not_depend_on_its_batch(seed):
    net, x = random_case(seed, filter_time_length=[25, 50][seed % 2], samples=400)
    frozen = accelerator(net).frozen()
    crowd = torch.cat([torch.full_like(x[:1], torch.nan), x * 1e6, x, x[:1] * torch.inf])
    together = answers(frozen, crowd)
    for trial in range(len(x)):
        for alone, among in zip(answers(frozen, x[[trial]]), together, strict=True):
            assert torch.equal(alone[0], among[1 + len(x) + trial])
    assert together[0][0].isnan().all()


def test_threads_change_no_answer():
    torch.manual_seed(0)
    net, x = shallow(3, 250), torch.randn(35, 3, 250)
    frozen, threads = accelerator(net).frozen(), torch.get_num_threads()
    alone = answers(frozen, x)
    torch.set_num_threads(3)
    try:
        assert all(map(torch.equal, answers(frozen, x), alone))
        assert_same_step(net, x)
    finally:
        torch.set_num_threads(threads)


def test_several_backward_passes_survive_other_calls():
    net, x = random_case(0, filter_time_length=25, samples=300)
    frozen = accelerator(net).frozen()
    leaf = x.clone().requires_grad_()
    logits = frozen(leaf)
    for weights in torch.eye(logits.shape[1]):
        answers(frozen, -x)
        gradient = torch.autograd.grad((logits * weights).sum(), leaf, retain_graph=True)[0]
        assert torch.equal(gradient, answers(frozen, x, weights)[1])


def test_frozen_keeps_the_weights_it_was_given():
    net, x = random_case(1)
    frozen = accelerator(net).frozen()
    before = copy.deepcopy(net)
    for value in net.state_dict().values():
        value.mul_(2)
    assert_same_answers(frozen, before, x)


def test_no_gradient_passes_the_floor_of_the_logarithm():
    torch.manual_seed(0)
    net, x = shallow(3, 400, batch_norm=False), torch.randn(2, 3, 400)
    for layer in net.conv_time_spat.children():
        nn.init.zeros_(layer.bias)
    x[0] *= 1e-5
    frozen = accelerator(net).frozen()
    assert_same_answers(frozen, net, x)
    assert not answers(frozen, x)[1][0].any()


def test_trials_of_another_layout_or_size():
    net, x = shallow(3, 200).eval(), torch.randn(2, 200, 3).mT
    frozen = accelerator(net).frozen()
    assert_close(frozen(x), net(x))
    for x in torch.randn(2, 4, 200), torch.randn(2, 3, 300):
        with pytest.raises(InputError, match="3 channels × 200 samples"):
            frozen(x)
    with pytest.raises(RuntimeError):
        frozen(torch.randn(2, 3, 200).double())


def test_the_torch_path_never_waits_for_the_device():
    # A tensor on the meta device has no values, so reading one back would raise.
    net, x = shallow(3, 200), torch.empty(2, 3, 200, device="meta", requires_grad=True)
    fast = accelerator(net)
    net.to("meta")
    (fast.frozen()(x) + fast.training_logits(x)).sum().backward()
    assert x.grad.is_meta


def _with_hook(net):
    net.bnorm.register_forward_hook(lambda layer, inputs, output: output * 2)
    return net


@pytest.mark.parametrize(
    "stranger",
    [
        lambda: shallow(3, 200, pool_mode="max"),
        lambda: shallow(3, 200, conv_nonlin=nn.ELU),
        lambda: shallow(3, 200, activation_pool_nonlin=nn.Identity),
        lambda: _with_hook(shallow(3, 200)),
        lambda: nn.Linear(3, 2),
    ],
)
def test_another_function_gets_no_kernel_or_graph(stranger):
    net = stranger()
    assert (Shallow.accelerator(net), Shallow.deployable(net, True)) == (None, None)
