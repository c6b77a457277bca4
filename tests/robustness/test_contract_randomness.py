"""The attack contract tells randomness with a fixed seed from no randomness at all."""

import pytest
import torch
from numpy.random import PCG64, Generator, default_rng
from torch.nn.functional import normalize

import orbital_bench as ob


def checked(offset):
    class Step(ob.Attack):
        name = "step"

        def run(self, target):
            points = target.ball.project(target.x + 0.01 * torch.as_tensor(offset(target)).float())
            target.propose(target.ball.ascend_(points, target.gradient(points).gradient, target.ball.eps))

    return ob.check_plugin(Step)


@pytest.mark.parametrize(
    "offset",
    [
        lambda target: default_rng(0).normal(size=target.x.shape),
        lambda target: Generator(PCG64(0)).normal(size=target.x.shape),
        lambda target: torch.empty_like(target.x).uniform_(generator=torch.Generator()),
        lambda target: torch.rand(target.x.shape, generator=torch.Generator()),
    ],
)
def test_a_fixed_seed_fails(offset):
    assert "every seed gives the same run" in checked(offset).reason


@pytest.mark.parametrize(
    "offset",
    [
        lambda target: normalize(target.x, dim=2),
        lambda target: [
            default_rng(one.integers(2**31)).normal(size=(1, 1)).tolist() for one in target.generators
        ],
    ],
)
def test_no_randomness_or_the_targets_own_passes(offset):
    report = checked(offset)
    assert report.status == "passed", report.reason
