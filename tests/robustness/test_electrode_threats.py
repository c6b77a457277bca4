"""A radius with a unit, from Python: closed forms, every attack and objective, and what is refused."""

import gc
import weakref
from functools import cache

import numpy as np
import pytest
import torch
from mne.filter import filter_data
from torch import nn

import orbital_bench as ob
from orbital_bench.data.loading import preprocess
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Recording
from orbital_bench.robustness.problem import Labelled
from orbital_bench.training.loop import fit
from orbital_bench.training.recipe import Recipe

RATE, SAMPLES, BAND = 100, 60, (6, 30)
LINEAR = {"band": BAND, "scale": "microvolts", "start": 0, "duration": SAMPLES / RATE}
PAPER = LINEAR | {"scale": "standardised", "first_block": 300, "factor": 0.01}
SIGNAL = 10 * np.random.default_rng(0).standard_normal((3, 1500)) + [[0], [2_000], [-40_000]]
CUES = np.linspace(0, 1500 - SAMPLES, 24).astype(int)


def linear_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * SAMPLES, 2))


def trials_of(chain, signal=SIGNAL):
    labels = ["a", "b"] * (len(CUES) // 2)
    run = Recording(
        source="run", signal=signal, channels=("C3", "CZ", "C4"), rate=RATE, labels=labels, cues=CUES
    )
    return preprocess(run, ("a", "b"), Preprocessing(**chain), origins=True)


def decisions(net, chain, signal=SIGNAL):
    return net(torch.from_numpy(trials_of(chain, signal).x)).argmax(1).numpy()


def evaluated(net, chain, eps, **options):
    return ob.evaluate(
        net, SIGNAL, decisions(net, chain), eps, cues=CUES, rate=RATE, preprocessing=chain, **options
    )


@cache
def filter_matrix():
    return filter_data(np.eye(SIGNAL.shape[1]), RATE, *BAND, verbose="error").T


def flipping_radii(net, order, channels=(0, 1, 2)):
    """margin / ‖Hᵀw‖, where H is MNE's own filter, applied to every impulse of the whole run."""
    filtering = filter_matrix()
    weight, bias = (one.detach().double().numpy() for one in net[1].parameters())
    contrast, radii = (weight[0] - weight[1]).reshape(3, SAMPLES), []
    for cue in CUES:
        slope = contrast @ filtering[cue : cue + SAMPLES]
        margin = abs((slope * SIGNAL).sum() + bias[0] - bias[1])
        radii.append(margin / np.linalg.norm(slope[list(channels)].ravel(), order))
    return np.array(radii)


@pytest.mark.parametrize(
    ("norm", "order", "channels"), [("linf", 1, None), ("l2", 2, None), ("linf", 1, [2])]
)
def test_a_linear_decoder_matches_the_closed_form_trial_for_trial(norm, order, channels):
    net = linear_net()
    exact = flipping_radii(net, order, channels or (0, 1, 2))
    eps = np.sort(exact)[11:13].mean()
    threat = {"norm": norm, "channels": channels}
    result = evaluated(net, LINEAR, f"{eps / 1000:.10f} mV", threat=threat, radii=True)
    np.testing.assert_array_equal(result.union, exact > eps)
    np.testing.assert_allclose(result.breaking_radius, exact, rtol=0.01)
    assert result.span == (0.82, 0.82)  # half of MNE's 165 taps
    if channels is None:
        np.testing.assert_array_equal(result.certified, exact > eps)


@pytest.mark.parametrize(
    ("attack", "threat"),
    [
        *((name, {}) for name in ("pgd", "apgd-ce", "apgd-dlr", "fab", "margin", "transfer")),
        ({"name": "square", "queries": 200}, {}),
        ("margin", {"band": (8, 13)}),
        ("margin", {"channels": ["c4"]}),
        ("margin", {"channels": 2, "norm": "l2"}),
    ],
)
def test_each_break_is_a_change_to_the_recording_that_the_threat_allows(attack, threat):
    net, eps = linear_net(), 5 if threat.get("norm") else 0.8
    options = {"channels": ["C3", "Cz", "C4"], "sources": {"Full": net}, "certify": False, "examples": True}
    result = evaluated(net, PAPER, f"{eps}µV", attacks=[attack], threat=threat, **options)
    assert 0 < result.union.sum() < len(CUES)
    before = round(result.span[0] * RATE)
    for trial in np.flatnonzero(~result.union)[:3]:
        change, padded = result.changes[trial], np.pad(SIGNAL, [(0, 0), (before, before)])
        assert np.linalg.norm(change.ravel(), 2 if threat.get("norm") else np.inf) <= eps * (1 + 1e-6)
        padded[:, CUES[trial] :][:, : change.shape[1]] += change
        assert decisions(net, PAPER, padded[:, before:-before])[trial] != result.labels[trial]
        touched = np.flatnonzero(change.any(1)).tolist()
        assert (
            touched == [2] if threat.get("channels") == ["c4"] else len(touched) == threat.get("channels", 3)
        )


def test_a_universal_change_is_fitted_at_the_electrodes_too():
    net, options = (
        linear_net(),
        {"attacks": [{"name": "pgd", "steps": 5, "restarts": 1}], "threat": {"universal": True}},
    )
    training = SIGNAL, decisions(net, PAPER), CUES
    weak, strong = (evaluated(net, PAPER, eps, training=training, **options) for eps in ("1nV", "20uV"))
    assert strong.union.sum() < weak.union.sum() == len(CUES)


@pytest.mark.parametrize(
    "written", ["0.1uV", "0.1 µV", "0.1\N{GREEK SMALL LETTER MU}V", "1e-4mV", "1e-7 V", ".1uv"]
)
def test_a_voltage_is_read_in_any_unit_and_written_in_microvolts(written):
    threat = ob.Threat(eps=written)
    assert threat.model_dump()["eps"] == "0.1uV"
    assert threat == ob.Threat(**threat.model_dump()) != ob.Threat(eps=0.1)


@pytest.mark.parametrize(
    ("eps", "options", "cause"),
    [
        ("0.1 microvolt", {}, "is no radius"),
        ("0.1MV", {}, "is no radius"),
        ("0uV", {}, "greater than 0"),
        ("1uV", {"threat": {"relative": True}}, "takes no unit"),
        ("1uV", {"preprocessing": LINEAR | {"alignment": "euclidean"}}, "fitted_on: training"),
        ("1uV", {"rate": None}, "give `rate`"),
    ],
)
def test_a_radius_without_a_meaning_is_refused_with_the_remedy(eps, options, cause):
    options = {"cues": CUES, "rate": RATE, "preprocessing": LINEAR} | options
    with pytest.raises(ob.InputError, match=cause):
        ob.evaluate(linear_net(), SIGNAL, np.arange(len(CUES)) % 2, eps, **options)


def test_ready_inputs_have_no_electrodes():
    trials = trials_of(PAPER)
    with pytest.raises(ob.InputError, match="give a decoder and its recordings"):
        ob.evaluate(linear_net(), trials.x, trials.y, "0.1uV")


def test_an_outsiders_objective_attacks_in_microvolts_without_knowing_of_the_front_end():
    trials, net, losses = trials_of(LINEAR), linear_net(), []
    labels = torch.from_numpy(decisions(net, LINEAR))
    weight = net[1].weight.detach()
    margins = net(torch.from_numpy(trials.x)).detach().diff().abs().numpy()[:, 0]
    eps = 0.05
    expected = margins * (1 - eps / flipping_radii(net, 1))

    class OneStep(ob.Objective):
        name = "one-step"
        eps: float = 0

        def against(self, threat):
            return self.model_copy(update={"eps": threat.eps})

        def loss(self, batch):
            x = batch.x.clone().requires_grad_()
            (slope,) = torch.autograd.grad(ob.lead(batch.frozen(x), batch.y).sum(), x)
            losses.append(ob.lead(batch.logits(batch.x + self.eps * slope.sign()), batch.y))
            return losses[-1].mean()

    threat = ob.Threat(eps=f"{eps}uV")
    assert OneStep().at_electrodes(threat) and not ob.create(ob.Objective, "clean").at_electrodes(threat)
    part = Labelled(torch.from_numpy(trials.x), labels, ob.Electrodes.of(trials))
    before = weight.clone()
    fit(net, OneStep().against(threat.without_unit()), Recipe(epochs=1, patience=None), part, part, seed=0)
    assert np.abs(-losses[0].detach().numpy()[:, None] - expected).min(1).max() < 1e-3
    assert not torch.equal(weight, before)


def test_a_batch_at_the_electrodes_is_freed_without_the_garbage_collector(request):
    trials, signals = trials_of(LINEAR), []

    class Watching(ob.Objective):
        name = "watching"

        def loss(self, batch):
            signals.append(weakref.ref(batch.x))
            return (batch.logits(batch.x) - batch.frozen(batch.x)).sum()

    part = Labelled(torch.from_numpy(trials.x), torch.from_numpy(trials.y), ob.Electrodes.of(trials))
    gc.disable()
    request.addfinalizer(gc.enable)
    fit(linear_net(), Watching(), Recipe(epochs=3, patience=None), part, part, seed=0)
    # The first step may import, and so keep a traceback.
    assert [signal() for signal in signals[1:]] == [None, None]


@pytest.mark.parametrize(
    ("own", "threat", "at_electrodes"),
    [(None, "1uV", True), (None, 0.1, False), (0.1, "1uV", False), ("1uV", 0.1, True)],
)
def test_an_objectives_own_radius_says_where_it_attacks(own, threat, at_electrodes):
    assert (
        ob.create(ob.Objective, {"name": "trades", "eps": own}).at_electrodes(ob.Threat(eps=threat))
        == at_electrodes
    )
