import pytest
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.authoring.contracts import samples
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.extension import registry


def reestimated(net, x, **options):
    compressor = registry.create(ob.Compressor, {"name": "batch-norm", **options})
    return compressor.compress(Decoder(None, None, net.eval()), 0, x).net


class Limited(nn.Conv1d):
    def forward(self, x):
        if self.training:
            self.weight.data /= 2
        return super().forward(x)


@pytest.mark.parametrize("batch", [7, 32, 1000])
def test_the_statistics_are_those_of_the_training_trials(batch):
    torch.manual_seed(0)
    mix = nn.Conv1d(3, 4, 1)
    net = nn.Sequential(mix, nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(4 * 200, 2))
    mean, deviation = torch.tensor([5.0, -2.0, 0.0]), torch.tensor([1.0, 2.0, 3.0])
    x = mean[:, None] + deviation[:, None] * torch.randn(65, 3, 200)
    flat, weight = x.transpose(0, 1).flatten(1), mix.weight[..., 0]
    norm = reestimated(net, x, batch=batch)[1]
    torch.testing.assert_close(norm.running_mean, weight @ flat.mean(1) + mix.bias)
    torch.testing.assert_close(norm.running_var, (weight @ flat.cov() @ weight.T).diag(), rtol=3e-3, atol=0)
    assert not net[1].running_mean.any()


def test_no_weight_changes_even_where_a_layer_changes_its_own():
    net = nn.Sequential(Limited(3, 4, 1), nn.Flatten(), nn.BatchNorm1d(32), nn.Linear(32, 2))
    fresh = reestimated(net, torch.randn(33, 3, 8))
    assert all(map(torch.equal, fresh.parameters(), net.parameters()))
    assert fresh[2].running_mean.any()
    assert not fresh.training


def test_a_pruned_eegnet_gets_the_statistics_of_its_own_layers():
    torch.manual_seed(0)
    x = 3 * samples.trials(8) + 1
    raw = registry.create(ob.Compressor, "magnitude").compress(samples.eegnet(), 0.5, x).net
    fresh, seen = reestimated(raw, x), []
    raw.bnorm_1.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    raw.train()(x)
    torch.testing.assert_close(fresh.bnorm_1.running_mean, seen[0].mean((0, 2, 3)), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(fresh.bnorm_1.running_var, seen[0].var((0, 2, 3)), rtol=1e-3, atol=1e-4)


def test_it_does_not_pass_for_a_pruner():
    with pytest.raises(ob.InputError, match="removes no width"):
        registry.create(ob.Compressor, "batch-norm").compress(samples.eegnet(), 0.25, samples.trials(2))
