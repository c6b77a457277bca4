"""An attack only proposes: a faulty one fails the task, and a faulty kernel decides nothing."""

import numpy as np
import pytest
import torch

import orbital_bench as ob
from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.errors import RunError
from orbital_bench.robustness import passes, runner
from orbital_bench.robustness.region import Region
from orbital_bench.robustness.threat import Threat
from tests.robustness.cases import Linear, Wrapped, assert_exact, dual, median_radius, trials


def attack_that(search):
    class Custom(ob.Attack):
        name = "custom"

        def run(self, target):
            search(target)

    return Custom()


@pytest.fixture(params=["CPU", "GPU"], autouse=True)
def batch_limits(request, monkeypatch):
    monkeypatch.setattr(runner, "CPU", getattr(runner, request.param))
    if request.param == "GPU":
        monkeypatch.setattr(passes, "is_fused", lambda *tensors: False)


def one_sample(target, change):
    points = target.x.clone()
    points[-1, -1, -1] += change
    target.propose(points)
    target.propose(target.x)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda target: target.gradient(target.x), "proposed nothing"),
        (lambda target: 1 / 0, "crashed: ZeroDivisionError"),
        (lambda target: one_sample(target, 1.01 * target.ball.eps), "outside"),
        (lambda target: one_sample(target, torch.nan), "not finite"),
        (lambda target: one_sample(target, torch.inf), "not finite"),
        (lambda target: target.propose(target.x.clamp(0, 1)), "outside"),
        (lambda target: target.propose(target.x[:1]), "shape"),
        (lambda target: target.propose(None), "must propose"),
        (lambda target: target.propose(target.x.neg_()), "threat does not allow"),
    ],
)
def test_a_faulty_attack_fails_the_task(search, message, norm):
    net = Linear(3)
    with pytest.raises(RunError, match=f"attack 'custom'.*{message}"):
        ob.evaluate(net, *trials(net), norm=norm, attacks=attack_that(search))


def test_claimed_logits_break_nothing():
    def search(target):
        target.propose(target.x, -target.logits(target.x))

    net = Linear(3)
    result = ob.evaluate(net, *trials(net), eps=1e-4, attacks=attack_that(search))
    assert np.array_equal(result.survived["custom"], result.clean)


def test_the_attack_goes_on_where_the_kernel_sees_a_break_and_the_judge_does_not(monkeypatch):
    net = Linear(2)
    x, y = trials(net, wrong=0)
    x, y = x[y == 0], y[y == 0]
    biased = Wrapped(net, after=lambda logits: logits + torch.tensor([0, 50]))
    monkeypatch.setattr(runner, "fast_path", lambda net, x: Accelerator(biased))
    radii = net.radii(x, y, dual("linf"))
    eps = median_radius(radii)
    result = ob.evaluate(net, x, y, eps, attacks={"name": "pgd", "steps": 12, "restarts": 2})
    assert_exact(result.union, radii, eps)


def test_no_break_rests_on_the_rounding_that_is_forgiven():
    net = Wrapped(lambda x: torch.stack([torch.ones(len(x)), 2.0 * (x.amax((1, 2)) > 0.5)], 1))
    overshoot = attack_that(lambda target: target.propose(target.x + 0.50002))
    assert ob.evaluate(net, torch.zeros(2, 1, 4), [0, 0], eps=0.5, attacks=overshoot).union.all()


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("offset", [0, 300])
def test_the_judge_sees_points_that_are_inside_in_exact_arithmetic(norm, offset):
    x = torch.randn(20, 5, 200, generator=torch.Generator().manual_seed(0)) + offset
    region = Region.around(x, Threat(norm=norm, eps=0.07))
    points = region.ball.ascend_(x.clone(), x - offset, 1.0)
    assert region.contains(points).all()
    assert region.ball.length(points.double() - x).max() > 0.07
    lengths = region.ball.length(region.tightened(points).double() - x)
    assert lengths.min() > 0.069 and lengths.max() <= 0.07
