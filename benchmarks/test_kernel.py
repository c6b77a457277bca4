"""Logits and input gradient, which every attack is made of, and how near that comes to the core's peak."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from benchmarks import workload
from benchmarks.conftest import timed
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.decoder.size import count_macs
from orbital_bench.plugins.models.chain.describing import describe
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.folded import FoldedLogits

BATCH, SIDE = 32, 2048


def gradient(net, x, y):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(cross_entropy(net(x), y), x)


def peak_macs_per_second():
    """What the BLAS reaches on a large float32 product."""
    matrix = np.ones((SIDE, SIDE), np.float32)
    return SIDE**3 / min(timed(lambda: matrix @ matrix)[0] for _ in range(5))


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
def test_gradient(race, benchmark, model):
    net, (x, y) = workload.decoder(model).net.requires_grad_(False), workload.trials("test", BATCH)
    kernel = fast_path(net, x).frozen()
    seconds = np.median([timed(lambda: gradient(net, x, y))[0] for _ in range(7)])

    def note(_):
        each = benchmark.stats.stats.median / BATCH
        if model != "eegnet":
            return f"{each * 1e6:.0f} µs a trial"
        macs, peak = (
            2 * count_macs(FoldedLogits(fold(parts_of(describe(net, x)))), *x.shape[1:]),
            peak_macs_per_second(),
        )
        share = f"{macs / each / peak:.0%} of the peak of {peak / 1e9:.0f} GMAC/s"
        return f"{each * 1e6:.0f} µs a trial; {macs:,} folded MACs at {share}"

    race(f"{model} gradient, {BATCH} trials", lambda: gradient(kernel, x, y), seconds, rounds=100, note=note)
