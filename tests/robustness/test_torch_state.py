"""What `full_precision` does on CUDA is all in torch's flags, which can be read without a GPU."""

import pytest
import torch
from torch import nn
from torch.backends import cudnn

import orbital_bench as ob
from orbital_bench.extension import registry
from orbital_bench.training.loop import fit
from orbital_bench.training.recipe import Recipe

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*CUDA is not available", "ignore:`torch.jit", "ignore:Converting a tensor"
)
CUDA, X = torch.device("cuda"), torch.zeros(4, 3, 5)
STRICT = ("ieee", "ieee", "ieee", True, False)


def flags():
    precisions = (ops.fp32_precision for ops in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn))
    return *precisions, cudnn.deterministic, cudnn.benchmark


def watched(kind, seen, look):
    class Watched(kind):
        def forward(self, x):
            seen.append(look())
            return super().forward(x)

    return Watched


def test_training_and_its_fast_path_check_are_strict_and_the_callers_flags_return(monkeypatch):
    monkeypatch.setattr(cudnn, "benchmark", True)
    before, seen = flags(), []
    net = nn.Sequential(watched(nn.Flatten, seen, flags)(), nn.Linear(15, 2))
    part = X, torch.arange(4) % 2
    fit(net, registry.create(ob.Objective, "clean"), Recipe(epochs=1), part, part, 0)
    assert set(seen) == {STRICT} and flags() == before


def test_only_a_recurrent_layer_that_cudnn_would_refuse_goes_without_it():
    seen = []
    recurrent, convolution = (
        watched(kind, seen, lambda: cudnn.enabled)(*sizes)
        for kind, sizes in ((nn.GRU, (5, 2)), (nn.Conv1d, (3, 3, 1)))
    )
    net = nn.Sequential(convolution, recurrent)
    with ob.full_precision(CUDA), ob.full_precision(CUDA):
        net.eval()(X)
        net.train()(X)
        with torch.no_grad():
            net.eval()(X)
        with pytest.raises(RuntimeError, match="input"):
            recurrent(X[..., :2])
        assert cudnn.enabled
    net(X)
    assert seen == [True, False, *[True] * 4, False, True, True]


def test_a_scripted_recurrent_layer_goes_without_cudnn():
    net, seen = torch.jit.trace(nn.Sequential(nn.GRU(5, 2)).eval(), X), []
    with (
        ob.full_precision(CUDA),
        nn.modules.module.register_module_forward_pre_hook(lambda *_: seen.append(cudnn.enabled)),
    ):
        net(X)
    assert seen == [False] and cudnn.enabled
