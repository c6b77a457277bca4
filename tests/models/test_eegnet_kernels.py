"""The fast paths, against braindecode's own network in float64."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from orbital_bench.errors import InputError
from orbital_bench.plugins.models.eegnet import compiled_block
from orbital_bench.plugins.models.eegnet.compiled_evaluation import CompiledEEGNet
from orbital_bench.plugins.models.eegnet.moments import compiled_moments, moments_in_torch
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.plugins.models.kernels.dropout import dropout_mask
from orbital_bench.plugins.models.stock import construct
from tests.models.eegnet_cases import eegnet, random_case

# PReLU has no kernel, and only ELU has one for training.
CASES = [(seed, nn.ELU) for seed in range(40)] + list(
    enumerate([nn.GELU, nn.PReLU, partial(nn.ELU, alpha=2.0), nn.ReLU, nn.LeakyReLU, nn.SiLU] * 5)
)


def assert_rounding_apart(ours, exact):
    assert ours.shape == exact.shape
    assert (ours - exact).abs().max() <= 1e-5 * exact.abs().max()


def logits_and_gradients(net, x, *directions):
    x = x.detach().requires_grad_()
    logits = net(x)
    return logits, *(torch.autograd.grad(logits, x, each.to(x), retain_graph=True)[0] for each in directions)


def gradients(net):
    return torch.cat([parameter.grad.flatten() for parameter in net.parameters()])


@pytest.mark.parametrize(("seed", "activation"), CASES)
def test_logits_and_input_gradients(seed, activation):
    net, x = random_case(seed, activation=activation, drop_prob=0.5)
    frozen, directions = EEGNet.accelerator(net).frozen(), torch.randn(2, len(x), net.n_outputs)
    assert isinstance(frozen.kernel, CompiledEEGNet) == (activation is not nn.PReLU)
    results = logits_and_gradients(frozen, x, *directions)
    assert torch.equal(frozen(x), results[0])
    for ours, exact in zip(
        results, logits_and_gradients(net.double().eval(), x.double(), *directions), strict=True
    ):
        assert_rounding_apart(ours, exact)


@pytest.mark.parametrize(("seed", "activation"), CASES)
def test_two_training_passes_and_their_statistics(seed, activation):
    net, x = random_case(seed, activation=activation)
    exact, accelerator = copy.deepcopy(net).double(), EEGNet.accelerator(net.eval())
    other, directions = x + 0.1 * torch.randn_like(x), torch.randn(2, len(x), net.n_outputs)
    ours = torch.stack(
        [accelerator.training_logits(x, accelerator.summarise(x)), accelerator.training_logits(other)]
    )
    theirs = torch.stack([exact(x.double()), exact(other.double())])
    ours.backward(directions)
    theirs.backward(directions.double())
    assert_rounding_apart(ours, theirs)
    assert_rounding_apart(gradients(net), gradients(exact))
    for statistic, expected in zip(net.buffers(), exact.buffers(), strict=True):
        assert_rounding_apart(statistic, expected)


def test_the_first_batch_norms_own_gradient():
    """The second norm cancels it but for `eps`, so at the usual `eps` an error in it would hide."""
    net, x = random_case(3, batch_norm_eps=1.0)
    exact = copy.deepcopy(net).double()
    EEGNet.accelerator(net).training_logits(x).square().sum().backward()
    exact(x.double()).square().sum().backward()
    assert_rounding_apart(net.bnorm_temporal.weight.grad, exact.bnorm_temporal.weight.grad)
    assert_rounding_apart(net.conv_temporal.weight.grad, exact.conv_temporal.weight.grad)


def test_training_with_dropout(monkeypatch):
    net, x = random_case(1, drop_prob=0.25)
    net.drop_2.p = 0.5
    exact, masks = copy.deepcopy(net).double(), {}
    monkeypatch.setattr(
        compiled_block, "dropout_mask", lambda shape, p: masks.setdefault(p, dropout_mask(shape, p))
    )
    ours = EEGNet.accelerator(net).training_logits(x)
    for layer in exact.drop_1, exact.drop_2:
        layer.register_forward_hook(lambda layer, h, _: h[0] * masks[layer.p][:, :, None])
    theirs = exact(x.double())
    (ours.square().sum() + theirs.square().sum()).backward()
    assert_rounding_apart(ours, theirs)
    assert_rounding_apart(gradients(net), gradients(exact))


def test_a_training_pass_reaches_an_input_that_asks_for_a_gradient():
    net, x = random_case(2)
    exact, direction = copy.deepcopy(net).double(), torch.randn(len(x), net.n_outputs)
    ours = logits_and_gradients(EEGNet.accelerator(net).training_logits, x, direction)
    assert_rounding_apart(ours[1], logits_and_gradients(exact, x.double(), direction)[1])


@pytest.mark.parametrize("moments", [compiled_moments, moments_in_torch])
@pytest.mark.parametrize(("samples", "taps"), [(1, 1), (5, 64), (50, 7), (300, 64), (97, 125)])
def test_window_moments(moments, samples, taps):
    x = torch.randn(2, 3, samples, generator=torch.Generator().manual_seed(0)) + 1
    windows = F.pad(x.double(), (taps // 2, taps // 2)).unfold(2, taps, 1).flatten(1, 2)
    expected = torch.cat([windows.mT @ windows, windows.sum(1, keepdim=True)], 1) / windows.shape[1]
    assert_rounding_apart(moments(x, taps), expected)


@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_any_unit(scale):
    torch.manual_seed(0)
    net = construct("EEGNet", n_chans=3, n_times=250, n_outputs=2).eval()
    x = scale * torch.randn(2, 3, 250)
    assert_rounding_apart(EEGNet.accelerator(net).frozen()(x), net.double()(x.double()))


@pytest.mark.parametrize("pool_mode", ["mean", "max"])
def test_a_trial_depends_on_nothing_else_in_its_batch(pool_mode):
    torch.manual_seed(0)
    frozen = EEGNet.accelerator(eegnet(5, 333, pool_mode=pool_mode)).frozen()
    x, direction = torch.randn(6, 5, 333), torch.randn(6, 4)
    alone = logits_and_gradients(frozen, x[4:5], direction[4:5])
    x[1, 2, 100], x[3, 0, 0] = torch.nan, torch.inf
    logits, gradient = logits_and_gradients(frozen, x, direction)
    assert torch.equal(logits[4:5], alone[0]) and torch.equal(gradient[4:5], alone[1])
    assert logits.isfinite().any(1).tolist() == [True, False, True, False, True, True]


def test_no_result_depends_on_the_number_of_threads(monkeypatch):
    def results(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        torch.manual_seed(0)
        net, x = eegnet(3, 200), torch.randn(35, 3, 200)
        accelerator = EEGNet.accelerator(net)
        accelerator.training_logits(x).square().sum().backward()
        return gradients(net), *logits_and_gradients(accelerator.frozen(), x, torch.randn(35, 4))

    torch.testing.assert_close(results(3), results(1), rtol=0, atol=0)


def test_frozen_keeps_the_weights_that_it_was_given():
    net, x = random_case(0)
    accelerator = EEGNet.accelerator(net)
    frozen = accelerator.frozen()
    before = frozen(x)
    for value in net.state_dict().values():
        value.mul_(2)
    assert torch.equal(frozen(x), before)
    assert_rounding_apart(accelerator.frozen()(x), net.eval()(x))


def test_inputs_of_another_layout_or_size():
    torch.manual_seed(0)
    net = eegnet(3, 200).eval()
    frozen = EEGNet.accelerator(net).frozen()
    x = torch.randn(2, 200, 3).mT
    assert_rounding_apart(frozen(x), net(x))
    assert frozen(torch.empty(0, 3, 200)).shape == (0, 4)
    for x in torch.randn(2, 4, 200), torch.randn(2, 3, 215):
        with pytest.raises(InputError, match="3 channels × 200 samples"):
            frozen(x)
    with pytest.raises(RuntimeError):
        frozen(torch.randn(2, 3, 200).double())


def test_the_path_for_other_devices_never_reads_a_value():
    """A meta tensor has no values, so whatever would wait for a GPU raises."""
    net = eegnet(3, 200)
    accelerator, x = EEGNet.accelerator(net), torch.empty(2, 3, 200, device="meta")
    assert accelerator.training
    net.to("meta")
    accelerator.training_logits(x).sum().backward()
    assert gradients(net).is_meta
    assert logits_and_gradients(accelerator.frozen(), x, torch.ones(2, 4))[1].shape == x.shape
