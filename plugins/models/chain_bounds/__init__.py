"""Certificates for any chain of layers, by linear relaxation. docs/certificates.md has the method."""

import torch

import orbital_bench as ob
from orbital_bench.plugins.models.chain import description as d
from orbital_bench.plugins.models.chain_bounds.activations import curve_of
from orbital_bench.plugins.models.chain_bounds.ranges import CEILING
from orbital_bench.plugins.models.chain_bounds.verifier import ChainVerifier
from orbital_bench.plugins.models.verification.rounding import precise

MAX_WEIGHTS = 2**26
MAX_VALUES = 2**22
"""In one layer's output, for one trial."""


def verifier_for(chain: d.Chain) -> ob.Verifier | None:
    return None if obstacle_in(chain) else ChainVerifier(precise(chain))


def obstacle_in(chain: d.Chain) -> d.Obstacle | None:
    """The first layer that leaves a chain without bounds."""
    count = 0
    for layer, shape in zip(chain.layers, chain.shapes[1:], strict=True):
        name, weights = layer.name or type(layer).__name__, layer.weights().values()
        count += sum(weight.numel() for weight in weights)
        if any(weight.dtype not in (torch.float32, torch.float64) for weight in weights):
            return d.Obstacle(name, "computes in less than float32")
        if not all((weight.abs() < CEILING).all() for weight in weights):
            return d.Obstacle(name, f"has a weight that is NaN or beyond {CEILING:g}")
        if isinstance(layer, d.Activation) and curve_of(layer) is None:
            return d.Obstacle(name, "is an activation without bounds")
        if count > MAX_WEIGHTS:
            return d.Obstacle(name, f"takes the network past {MAX_WEIGHTS:,} weights")
        if shape[0] * shape[1] * shape[2] > MAX_VALUES:
            return d.Obstacle(name, f"gives more than {MAX_VALUES:,} values a trial")
    return None
