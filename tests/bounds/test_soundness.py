"""No point of the ball gets below a bound, in the network as braindecode runs it."""

import copy

import pytest
import torch

from orbital_bench.plugins.models.verification.balls import BALLS
from orbital_bench.plugins.models.verification.search import searches
from tests.bounds.cases import (
    ARCHITECTURES,
    NORMS,
    extreme,
    lowest_found,
    margins,
    network,
    random_case,
    verifier_for,
)


def check_every_step(net, x, norm, eps):
    """Search below the minorant at the trial, at a random extreme point, and at the worst one."""
    verifier, ball = verifier_for(net), BALLS[norm](eps)
    label, rival, *others = net(x[None])[0].argsort(descending=True).tolist()
    trial = x.double().numpy()
    expansion = verifier.prepare(BALLS[norm](1.0)).margins(trial, label, eps)

    def margin(change):
        logits = net(x + change)
        return logits[:, label].double() - logits[:, rival].double()

    starts = torch.randn(4, *x.shape)
    steepest = torch.tensor(expansion.minorants((rival,), 0 * trial)[0].gradient)
    anchors = extreme(torch.stack([0 * steepest, starts[0], -steepest]), norm, eps)
    for step, anchor in enumerate(anchors):
        minorant = expansion.minorants((rival, *others[step:]), anchor.numpy())[0]

        def room(change, anchor=anchor, minorant=minorant):
            d = change - anchor
            terms = torch.tensor(minorant.gradient) * d - torch.tensor(minorant.curvature) * d**2
            return margin(change) - minorant.value - terms.sum((1, 2))

        assert room(anchor[None].float()) >= 0
        assert lowest_found(room, starts, norm, eps).min() >= 0
    *_, bounds = searches(expansion, (*others, rival), ball, trial)
    assert max(bounds) <= lowest_found(margin, starts, norm, eps).min()


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_search_gets_below_a_minorant_or_a_bound(architecture, seed):
    net, x = random_case(architecture, seed)
    eps = [1e-4, 0.005, 0.03, 0.2, 2.0][seed % 5]
    check_every_step(net, x[0], NORMS[seed % 2], eps * (1 + 4 * (seed % 2)))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bounds_on_all_rivals_are_sound_and_close(architecture, norm):
    net, x = network(architecture, channels=8, samples=250, classes=4), torch.randn(6, 8, 250)
    y, eps = net(x).argmax(1), {"linf": 0.005, "l2": 0.1}[norm]
    bounds = verifier_for(net)(x, y, norm, eps)
    attacked = lowest_found(lambda change: margins(net(x + change), y), 0 * x, norm, eps)
    assert (bounds <= attacked).all()
    assert (attacked - bounds < 0.5 * (margins(net(x), y) - attacked)).all()


TINY_OPTIONS = {
    "eegnet": {
        "F1": 1,
        "D": 1,
        "kernel_length": 1,
        "depthwise_kernel_length": 1,
        "pool1_kernel_size": 1,
        "pool2_kernel_size": 1,
    },
    "shallow": {
        "n_filters_time": 2,
        "n_filters_spat": 2,
        "filter_time_length": 1,
        "pool_time_length": 1,
        "pool_time_stride": 1,
    },
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tiny_networks_on_a_grid_of_the_whole_ball(architecture, seed):
    """With so few neurons Schur's test is exact, so no slack hides a curvature that is too low."""
    net = network(architecture, channels=2, samples=2, classes=2, seed=seed, **TINY_OPTIONS[architecture])
    verifier, axis = verifier_for(net), torch.linspace(-1, 1, 11)
    cube = torch.cartesian_prod(axis, axis, axis, axis).view(-1, 2, 2)
    grids = {"linf": cube, "l2": cube / cube.flatten(1).norm(dim=1).clamp(min=1)[:, None, None]}
    for norm, grid in grids.items():
        for eps in 0.03, 0.3, 1.5:
            x = torch.randn(2, 2)
            logits, changes = net(x + eps * grid).double(), eps * grid.double()
            for label in 0, 1:
                exact = logits[:, label] - logits[:, 1 - label]
                assert verifier(x[None], torch.tensor([label]), norm, eps) <= exact.min()
                expansion = verifier.prepare(BALLS[norm](1.0)).margins(x.double().numpy(), label, eps)
                for anchor in changes[[0, len(grid) // 2, 4321, -1]]:
                    (minorant,), d = expansion.minorants((1 - label,), anchor.numpy()), changes - anchor
                    terms = torch.tensor(minorant.gradient) * d - torch.tensor(minorant.curvature) * d**2
                    assert (minorant.value + terms.sum((1, 2)) <= exact).all()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_vanishing_radius_gives_the_margin(architecture, norm):
    net, x, y = network(architecture), torch.randn(6, 4, 200), torch.arange(6) % 3
    verifier, exact = verifier_for(net), margins(net(x), y)
    assert exact.min() < 0 < exact.max()
    for eps in 0.0, 1e-7:
        gaps = exact - verifier(x, y, norm, eps)
        assert ((gaps > 0) & (gaps < 0.01)).all()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_bound_covers_float32_where_it_is_far_off(architecture):
    """A large offset that the first batch norm takes away again costs float32 most of its digits."""
    options = {"kernel_length": 1} if architecture == "eegnet" else {}
    net, offset = network(architecture, **options), 2e4
    norm = next(layer for layer in net.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    x, seen = torch.randn(12, 4, 200) + offset, []
    with norm.register_forward_pre_hook(lambda _, given: seen.extend(given)):
        net(x)
    norm.running_mean.copy_(seen[0].mean((0, 2, 3)))
    y = net(x).argmax(1)
    rounded, exact = margins(net(x), y), margins(copy.deepcopy(net).double()(x.double()), y)
    assert (exact - rounded).max() > 1e-4
    bounds = verifier_for(net)(x, y, "linf", 0.0)
    assert bounds.isfinite().all()
    assert (bounds < torch.minimum(rounded, exact)).all()


def first_layer(net, x):
    """The layer that feeds the first non-linearity, and the rounding that the verifier allows its output."""
    expansion = verifier_for(net).prepare(BALLS["linf"](1.0)).margins(x[0].double().numpy(), 0, 0.0)
    layer, error = (net.bnorm_1, expansion.error1) if hasattr(net, "elu_1") else (net.bnorm, expansion.error)
    return layer, torch.tensor(error)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_first_layers_rounding_is_within_its_allowance(architecture, seed):
    net, x, seen = network(architecture, seed=seed), torch.randn(1, 4, 200) * 10**seed + 100, []
    layer, allowed = first_layer(net, x)
    layer.register_forward_hook(lambda _, given, out: seen.append(out.squeeze()))
    net(x), net.double()(x.double())
    assert 1e-3 < ((seen[0] - seen[1]).abs() / allowed).max() <= 1


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_bound_holds_if_all_allowed_rounding_works_against_it(architecture):
    net, x, y = network(architecture, channels=22, classes=2), torch.randn(1, 22, 200), torch.tensor([0])
    bound, (layer, allowed) = verifier_for(net)(x, y, "linf", 0.0), first_layer(net, x)
    exact, shares = margins(net.double()(x.double()), y), torch.zeros_like(allowed, requires_grad=True)
    layer.register_forward_hook(lambda _, given, out: out + (shares * allowed).view_as(out))
    shares = -torch.autograd.grad(margins(net(x.double()), y), shares)[0].sign()
    worst = margins(net(x.double()), y)
    assert bound <= worst < exact - 0.3 * (exact - bound)


def test_a_change_at_right_angles_to_a_window_meets_the_logarithms_bend():
    options = TINY_OPTIONS["shallow"] | {"pool_time_length": 2, "batch_norm": False}
    net = network("shallow", channels=2, samples=2, classes=2, **options)
    net.conv_time_spat.conv_time.bias.zero_(), net.conv_time_spat.conv_spat.bias.zero_()
    net.final_layer.conv_classifier.weight.zero_()[1, 0] = 1
    x = torch.tensor([[1.0, 0.0]]).repeat(2, 1)
    for eps in 0.01, 0.05:
        check_every_step(net, x, "linf", eps)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_dead_filters_flat_trials_and_artefacts(architecture):
    net = network(architecture)
    norm = net.bnorm_1 if architecture == "eegnet" else net.bnorm
    norm.weight[:3], norm.bias[:2] = 0, 0
    spiked = torch.randn(4, 200)
    spiked[1, 50] = 3000
    for x in torch.zeros(4, 200), spiked:
        check_every_step(net, x, "linf", 0.005)
    x = torch.randn(4, 4, 200)
    y = net(x).argmax(1)
    assert (margins(net(x), y) - verifier_for(net)(x, y, "linf", 1e-6) < 0.01).all()
