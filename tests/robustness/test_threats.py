"""The threats that EEG faces, against what linear algebra says that they allow."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy.optimize import linprog
from torch import nn

import orbital_bench as ob
from orbital_bench.data.layout import Layout
from orbital_bench.errors import RunError
from orbital_bench.robustness import universal
from orbital_bench.robustness.margins import worst_case
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.threat import Threat
from tests.robustness.cases import PAPER, Linear, assert_exact, dual, median_radius, trials

ATTACKS = [{"name": name, "steps": 20, "restarts": 1} for name in PAPER]
NORMS = pytest.mark.parametrize("norm", ["linf", "l2"])
BAND = {"band": (4, 12), "rate": 48}


def sinusoids(low, high, samples=48):
    """An orthonormal basis of the band, a column each. With a second of signal, bins are whole Hz."""
    angles = 2 * np.pi * np.outer(np.arange(samples), np.arange(low, high + 1)) / samples
    return np.hstack([np.cos(angles), np.sin(angles)]) * (2 / samples) ** 0.5


def assert_all_exact(net, x, y, reach, **threat):
    radii = net.radii(x, y, reach)
    eps = median_radius(radii)
    result = ob.evaluate(net, x, y, eps, threat=threat, attacks=ATTACKS)
    for name in PAPER[1:] if len(net.weight) == 2 else ["fab"]:
        assert_exact(result.survived[name], radii, eps)
    assert_exact(result.union, radii, eps)
    assert not result.flags


@NORMS
def test_named_channels(norm):
    net = Linear(2)
    assert_all_exact(net, *trials(net), lambda w: dual(norm)(w[:, :, [1, 3]]), norm=norm, channels=(1, 3))


@NORMS
@pytest.mark.parametrize("classes", [2, 4])
def test_the_attacker_picks_the_best_channels(norm, classes):
    net, order = Linear(classes), 1 if norm == "linf" else 2
    net.weight.data *= 2 * torch.rand(classes, 4, 1, generator=torch.Generator().manual_seed(0))

    def reach(weights):
        return weights.norm(order, dim=3).topk(2).values.norm(order, dim=2)

    assert_all_exact(net, *trials(net), reach, norm=norm, channels=2)


@NORMS
def test_a_relative_radius_follows_each_channel_and_spares_a_flat_one(norm):
    net = Linear(2)
    x = trials(net)[0] * torch.tensor([1e-5, 4e-5, 0, 1e-6])[:, None]
    deviations = torch.from_numpy(x.numpy().std(2))[:, None, :, None]
    y = net(x).argmax(1)
    assert_all_exact(net, x, y, lambda w: dual(norm)(w * deviations), norm=norm, relative=True)


def test_a_band_under_l2():
    net, basis = Linear(2), torch.from_numpy(sinusoids(4, 12))
    assert_all_exact(net, *trials(net), lambda w: dual("l2")(w @ basis), norm="l2", **BAND)


def test_a_band_under_linf_reaches_nine_tenths_of_the_linear_programmes_optimum():
    net, basis = Linear(2), sinusoids(4, 12)
    limits = {"A_ub": np.vstack([basis, -basis]), "b_ub": np.ones(96), "bounds": (None, None)}
    rows = (net.weight[0] - net.weight[1]).detach().numpy()
    optimum = -sum(linprog(row @ basis, **limits).fun for row in rows)
    x, y = trials(net, 150)
    radii = net.radii(x, y, lambda _: optimum)
    eps = median_radius(radii)
    result = ob.evaluate(net, x, y, eps, threat=BAND, attacks=ATTACKS)
    assert result.union[radii > eps].all()
    for name, survived in result.survived.items():
        assert not survived[radii < 0.9 * eps].any(), name


@NORMS
def test_all_limits_hold_at_once(norm):
    net = Linear(3)
    x, y = trials(net)
    inputs, *_ = worst_case(net, x, y, Threat(norm=norm, eps=0.1, relative=True, channels=2, **BAND))
    change = (inputs - x).numpy() / x.numpy().std(2, keepdims=True)
    lengths = np.linalg.norm(change.reshape(len(x), -1), np.inf if norm == "linf" else 2, axis=1)
    assert lengths.min() > 0.09 and lengths.max() < 0.100001
    assert (change.any(2).sum(1) == 2).all()
    assert np.abs(change - change @ sinusoids(4, 12) @ sinusoids(4, 12).T).max() < 1e-5


@pytest.mark.parametrize("threat", [BAND, {"channels": (0,)}, {"channels": 1}, {"relative": True}], ids=str)
def test_the_judge_does_not_trust_the_map_into_the_threats_set(threat, monkeypatch):
    monkeypatch.setattr(Region, "changed", lambda self, points: self.x + points - self.ball.centre)
    net = Linear(2)
    with pytest.raises(RunError, match="does not allow"):
        ob.evaluate(net, *trials(net), eps=0.1, threat=threat, attacks=ATTACKS[0])


class BandPower(nn.Module):
    """Class 1 if there is much power at 6 Hz. A tone fools it at any offset, and white noise hardly does."""

    def forward(self, x):
        power = torch.fft.rfft(x[:, 0], norm="ortho")[:, 6].abs().square()
        return torch.stack([torch.full_like(power, 1.5), power], 1)


@pytest.mark.parametrize("attack", [*ATTACKS, "margin"], ids=str)
def test_any_gradient_attack_fits_a_universal_perturbation(attack):
    net = BandPower()
    x, y = trials(net, 120, (2, 48), wrong=0)
    options = {"eps": 0.5, "threat": {"universal": True}, "training": (x[:60], y[:60])}
    result = ob.evaluate(net, x[60:], y[60:], attacks=[attack, "noise"], **options)
    fitted, noise = result.survived.values()
    assert fitted.mean() < noise.mean() - 0.1


def test_a_universal_perturbation_never_sees_test_trials_or_their_offsets(monkeypatch):
    fitted, fit = [], universal.fit_perturbation
    monkeypatch.setattr(universal, "fit_perturbation", lambda *args: fitted.append(fit(*args)) or fitted[-1])
    net = Linear(2)
    x, y = trials(net, 180, wrong=0)
    eps = median_radius(net.radii(x, y, dual("linf")))
    options = {
        "threat": {"universal": True, "channels": 3},
        "training": (x[:60], y[:60]),
        "attacks": ATTACKS[0],
    }
    result = ob.evaluate(net, x[60:120], y[60:120], eps, **options)
    ob.evaluate(net, x[120:], 1 - y[120:].flip(0), eps, **options)
    assert torch.equal(*fitted)
    # Aligned with each trial it would break about half. At a random offset a linear model barely notices.
    assert result.union.mean() > 0.85


def test_a_suite_binds_names_and_the_rate_to_its_data():
    layout = Layout(channels=("C3", "Cz", "C4"), samples=320, rate=160, classes=("left", "right"))
    bound = Threat(channels=("c4", "C3"), band=(8, 13)).bound_to(layout)
    assert (bound.channels, bound.rate) == ((2, 0), 160)
    assert bound.bound_to(layout) == bound
    for threat, message in [
        (Threat(channels=("O1",)), "C3, Cz, C4"),
        (Threat(band=(90, 99)), "no frequency"),
    ]:
        with pytest.raises(ob.InputError, match=message):
            threat.bound_to(layout)


@pytest.mark.parametrize(
    "fields", [{"channels": []}, {"channels": 0}, {"band": (13, 8)}, {"eps": 0}], ids=str
)
def test_an_empty_threat_is_refused(fields):
    with pytest.raises(ValidationError):
        Threat(**fields)
