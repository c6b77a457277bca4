"""Certificates, stops at repeated points and the GPU's batching all save work, and change no result."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import orbital_bench as ob
from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.errors import RunError
from orbital_bench.extension import registry
from orbital_bench.robustness import runner
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.target import Target
from orbital_bench.robustness.threat import Threat
from tests.robustness.cases import PAPER, Linear, assert_same, dual, median_radius, perceptron, trials

NET = Linear(3)
X, Y = trials(NET, 150)
RADII = NET.radii(X, Y, dual("linf"))
EPS = median_radius(RADII)
ATTACKS = [{"name": name, "steps": 10, "restarts": 2} for name in PAPER]


@pytest.fixture
def offer(monkeypatch):
    """Installs a model plugin with the given class methods."""

    def install(**methods):
        plugin = type("Offered", (ob.Model,), {"__module__": __name__, "name": "offered"})
        for name, method in methods.items():
            setattr(plugin, name, staticmethod(method))
        monkeypatch.setitem(
            registry.installed().entries, ("model", "offered"), registry.Entry(plugin, "test")
        )

    return install


def exact(looseness, asked):
    def verify(x, y, norm, eps):
        asked.append(len(x))
        return torch.from_numpy(NET.radii(x, y, dual(norm)) - looseness * eps)

    return lambda net: verify


class Tally(ob.Attack):
    name = "tally"

    def run(self, target):
        FACED.extend(int((x == X).all(2).all(1).nonzero()) for x in target.x)
        target.propose(target.x)


FACED = []


def test_certificates_spare_the_attacks_and_change_no_column(offer):
    asked = []
    offer(verifier=exact(1.5, asked))
    plain = ob.evaluate(NET, X, Y, EPS, attacks=[*ATTACKS, Tally()], certify=False)
    assert plain.certified is None and not asked
    FACED.clear()
    result = ob.evaluate(NET, X, Y, EPS, attacks=[*ATTACKS, Tally()])
    assert_same(result, plain)
    assert np.array_equal(result.certified, RADII > 1.5 * EPS)
    assert set(result.status) == {"wrong", "broken", "certified", "undecided"}
    assert result.union.sum() <= sum(asked) < result.union.sum() + 10
    assert set(FACED) >= set(np.flatnonzero(result.clean & ~result.certified))
    assert result.certified[FACED].sum() == np.ceil(0.05 * result.certified.sum())


def test_a_trial_both_certified_and_broken_fails_the_run(offer, monkeypatch):
    monkeypatch.setattr("orbital_bench.robustness.certification.PGD_STEPS", 0)
    offer(verifier=exact(0, []))
    with pytest.raises(RunError, match="certified, yet"):
        ob.evaluate(NET, X, Y, 3 * EPS, attacks=ATTACKS)


@pytest.mark.parametrize(
    "threat", [{"relative": True}, {"channels": 2}, {"band": (4, 12), "rate": 48}], ids=str
)
def test_certificates_stay_sound_under_other_threats(offer, threat):
    offer(verifier=exact(1, []))
    x = X * torch.tensor([1, 3, 0.5, 2])[:, None]
    options = {"eps": EPS, "threat": threat, "attacks": ["margin"]}
    result, plain = ob.evaluate(NET, x, Y, **options), ob.evaluate(NET, x, Y, certify=False, **options)
    assert result.certified.any() and plain.union[result.certified].all()
    assert_same(result, plain)


class Kernel(Accelerator):
    pass


def visited_points(monkeypatch, net, x, y, attack):
    """The distinct points that the attack proposes, and how many it proposes in all."""
    seen, propose = [], Target.propose

    def spy(self, points, *args, **kwargs):
        seen.extend(point.numpy().tobytes() for point in points)
        propose(self, points, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Target, "propose", spy)
        confirm(net, x, y, Threat(eps=0.02), [registry.create(ob.Attack, attack)], probe=False, certify=False)
    return set(seen), len(seen)


def test_stopping_at_a_repeat_skips_no_point(offer, monkeypatch):
    net = perceptron()
    net[3].bias.data[0] += 5
    x, y = trials(net, 12, (3, 16), wrong=0)
    attack = {"name": "pgd", "steps": 60, "restarts": 4}
    everything, budget = visited_points(monkeypatch, net, x, y, attack)
    offer(accelerator=Kernel)
    points, spent = visited_points(monkeypatch, net, x, y, attack)
    assert budget == 12 * 4 * 61 and spent < budget / 2
    assert points == everything


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: False))


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.04), ("l2", 0.2)])
def test_the_gpus_way_gives_the_same_outcomes(as_on_a_gpu, norm, eps):
    net = perceptron()
    x, y = trials(net, 100, (3, 16))
    attacks = [{"name": name, "steps": 30, "restarts": 2} for name in PAPER] + [
        {"name": "square", "queries": 30}
    ]
    expected = ob.evaluate(net, x, y, eps, norm=norm, attacks=attacks)
    assert 10 < expected.union.sum() < expected.clean.sum() - 10
    as_on_a_gpu()
    assert_same(ob.evaluate(net, x, y, eps, norm=norm, attacks=attacks), expected)


def test_a_model_with_large_activations_gets_small_batches():
    lean, heavy = NET, lambda x: NET(x[..., None].expand(-1, -1, -1, 4096).tanh().mean(3))
    limits, samples = runner.CPU, X[0].numel()
    assert runner.batch_size(lean, X, limits) == limits.samples // samples
    assert runner.batch_size(heavy, X, limits) * samples * 4096 == pytest.approx(limits.activations, rel=0.05)


class Waits(TorchDispatchMode):
    """Counts the operations after which a host would wait for its GPU."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        masked = "index" in str(func) and any(getattr(i, "dtype", None) == torch.bool for i in _indices(args))
        self.count += masked or any(name in str(func) for name in ("_local_scalar", "nonzero", "lift_fresh"))
        return func(*args, **(kwargs or {}))


def _indices(args):
    return args[1] if isinstance(args[1], list | tuple) else ()


@pytest.mark.parametrize("name", PAPER)
def test_on_a_gpu_a_step_never_waits_for_the_host(as_on_a_gpu, monkeypatch, name):
    as_on_a_gpu()
    numpy, counts = torch.Tensor.numpy, []

    def counted(tensor):
        waits.count += 1
        return numpy(tensor)

    monkeypatch.setattr(torch.Tensor, "numpy", counted)
    for steps in 2, 20:
        attack = registry.create(ob.Attack, {"name": name, "steps": steps, "restarts": 3})
        with Waits() as waits:
            confirm(NET, X, Y, Threat(eps=1e-6), [attack], probe=False)
        counts.append(waits.count)
    assert 0 < counts[0] == counts[1]
