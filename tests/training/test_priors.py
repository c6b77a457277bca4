import pytest
import torch

import orbital_bench as ob
from orbital_bench.plugins.objectives.clean import Clean
from orbital_bench.suite.loader import load_suite
from orbital_bench.suite.variants import variants_of
from orbital_bench.training.loop import fit
from orbital_bench.training.mirroring import notes_on
from orbital_bench.training.priors import spread
from orbital_bench.training.recipe import Recipe

LAYOUT = ob.Layout(
    channels=("C3", "C4", "Cz", "P4", "P3"), samples=64, rate=32, classes=("left", "right", "feet")
)
CHANNELS, CLASSES = [1, 0, 2, 4, 3], [1, 0, 2]
PAIRS = [["left", "right"], ["feet", "feet"]]
SMALL = {"name": "shallow", "n_filters_time": 2, "n_filters_spat": 4, "filter_time_length": 5}


def shallow(**options):
    return ob.create(ob.Model, SMALL | {"pool_time_length": 30, "drop_prob": 0.1} | options)


@pytest.fixture(scope="module")
def trials():
    """Each class is loud at one electrode, and the hands' are opposite."""
    x, y = torch.randn(48, 5, 64, generator=torch.Generator().manual_seed(0)), torch.arange(48) % 3
    x[range(48), y] *= 3
    return x, y


def trained(model, trials, **keys):
    torch.manual_seed(0)
    net = model.build(LAYOUT)
    recipe = Recipe(**{"rate": 3e-2, "epochs": 15, "patience": None, "mirror": PAIRS} | keys)
    fit(net, Clean(), recipe, trials, trials, 0, None, LAYOUT, model)
    return net.requires_grad_(False)


def asymmetry(net, x):
    return float((net(x[:, CHANNELS])[:, CLASSES] - net(x)).abs().max())


@pytest.mark.parametrize("options", [{}, {"n_filters_spat": 3}, {"batch_norm": False}])
def test_a_symmetric_network_learns_and_gives_a_mirrored_trial_the_mirrored_answer(trials, options):
    x, y = trials
    net = trained(shallow(**options), trials, symmetric=True)
    assert asymmetry(net, x) < 1e-4
    assert (net(x).argmax(1) == y).float().mean() > 0.9


def test_a_class_without_a_mirror_image_leaves_the_network_untied_with_a_note(trials):
    tied, free = (trained(shallow(), trials, mirror=PAIRS[:1], symmetric=asked) for asked in (True, False))
    assert torch.equal(tied(trials[0]), free(trials[0])) and asymmetry(free, trials[0]) > 0.1
    assert "not `symmetric`" in notes_on(LAYOUT, PAIRS[:1], True)[0]
    assert notes_on(LAYOUT, PAIRS[:1], False) == notes_on(LAYOUT, PAIRS, True) == []


def test_the_spatial_filters_are_the_networks_two_convolutions(trials):
    model, x = shallow(), trials[0]
    net = model.build(LAYOUT)
    first = net.conv_time_spat
    expected = first.conv_spat(first.conv_time(x.mT[:, None]))[..., 0]
    torch.testing.assert_close(torch.conv1d(x, model.spatial_filters(net)), expected, atol=1e-4, rtol=0)


def test_spread_is_the_root_of_the_electrodes_in_use_at_any_scale():
    filters = torch.zeros(2, 9, 3, requires_grad=True)
    with torch.no_grad():
        filters[0, :4], filters[1] = -7, 0.01
    assert spread(filters).item() == pytest.approx((2 + 3) / 2)
    assert torch.autograd.grad(spread(filters), filters)[0].isfinite().all()


def test_sparsity_gathers_the_filters_on_fewer_electrodes(trials):
    model = shallow()
    dense, sparse = (model.spatial_filters(trained(model, trials, sparsity=weight)) for weight in (0, 1))
    assert spread(sparse) < spread(dense) - 0.2


@pytest.mark.parametrize("key", ["symmetric: true", "sparsity: 0.1"])
@pytest.mark.parametrize(
    ("model", "before", "why"),
    [("eegnet", "", "needs a model"), ("shallow", "{compress: ptq}, ", "cannot follow quantisation")],
)
def test_filters_that_are_not_described_are_refused_before_training(tmp_path, key, model, before, why):
    path, variant = tmp_path / "suite.yaml", f"{{from: Full, steps: [{before}{{train: clean, {key}}}]}}"
    path.write_text(f"dataset: simulated\nmodels:\n  {model}:\n    variants:\n      Tied: {variant}\n")
    with pytest.raises(ob.InputError, match=f"`{key.split(':')[0]}` {why}"):
        variants_of(load_suite(path), model)
