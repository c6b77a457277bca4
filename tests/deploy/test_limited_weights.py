"""Layers that limit their weights in `forward`, as most hand-written EEGNets do."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import orbital_bench as ob
from tests.deploy.cases import run


def assigned(weight):
    weight.data = torch.renorm(weight.data, p=2, dim=0, maxnorm=0.25)


def clamped(weight):
    weight.data.clamp_(-0.05, 0.05)


@torch.no_grad()
def in_place(weight):
    weight.renorm_(2, 0, 0.25)


def limited(kind, limit, *arguments, afterwards=False):
    class Limited(kind):
        def forward(self, x):
            if not afterwards:
                limit(self.weight)
            outputs = super().forward(x)
            if afterwards:
                limit(self.weight)
            return outputs

    return Limited(*arguments)


@pytest.mark.parametrize(
    ("limits", "precision", "tolerance"),
    [((assigned, clamped, in_place), "fp32", 1e-6), ((clamped, in_place, assigned), "fp16", 2e-3)],
)
def test_the_file_computes_with_the_limited_weights(tmp_path, limits, precision, tolerance):
    torch.manual_seed(0)
    # The last layer is too large for the exporter to work its limit out in advance.
    layers = (nn.Conv1d, 3, 4, 5), (nn.Conv2d, 1, 40, (4, 1)), (nn.Linear, 2400, 4)

    def chained(first, second, last):
        return nn.Sequential(first, nn.Unflatten(1, (1, 4)), second, nn.ELU(), nn.Flatten(), last)

    net = chained(
        *(
            limited(kind, limit, *sizes, afterwards=kind is nn.Conv2d)
            for (kind, *sizes), limit in zip(layers, limits, strict=True)
        )
    )
    before, x = copy.deepcopy(net.state_dict()), torch.randn(5, 3, 64)
    plain = chained(*(kind(*sizes) for kind, *sizes in layers)).requires_grad_(False)
    plain.load_state_dict(before)
    unlimited = plain(x)
    for index, limit in zip((0, 2, 5), limits, strict=True):
        limit(plain[index].weight)

    path = ob.export(net, tmp_path / "net.onnx", x[:2], precision)
    np.testing.assert_allclose(run(path.read_bytes(), x), plain(x), atol=tolerance)
    assert (unlimited - plain(x)).abs().max() > 0.05
    torch.testing.assert_close(net.state_dict(), before, atol=0, rtol=0)


def test_weights_that_never_settle_are_refused(tmp_path):
    net = nn.Sequential(nn.Flatten(), limited(nn.Linear, lambda weight: weight.data.mul_(0.5), 12, 2))
    with pytest.raises(ob.InputError, match="other logits each time"):
        ob.export(net, tmp_path / "net.onnx", torch.randn(2, 3, 4))
