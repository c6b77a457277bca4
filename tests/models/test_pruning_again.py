"""A compressor may be any step of a variant, so it meets networks that are already compressed."""

import pytest
import torch

import orbital_bench as ob
from orbital_bench.plugins.models.zoo.coupling import COUPLINGS

LAYOUT = ob.Layout(channels=("C3", "Cz", "C4"), samples=500, rate=125, classes=("left", "right"))
X = torch.randn(4, 3, 500, generator=torch.Generator().manual_seed(0))


def decoder(spec):
    torch.manual_seed(0)
    model = ob.create(ob.Model, spec)
    return ob.Decoder(model, LAYOUT, model.build(LAYOUT).eval())


def compressed(source, name, reduction=0):
    return ob.create(ob.Compressor, name).compress(source, reduction, X)


@pytest.mark.parametrize(
    "spec", ["eegnet", "shallow", *({"name": "braindecode", "model": name} for name in COUPLINGS)], ids=str
)
def test_a_pruned_network_is_pruned_again_and_reloads(spec):
    once = compressed(decoder(spec), "magnitude", 0.25)
    assert torch.allclose(compressed(once, "magnitude").net(X), once.net(X), atol=1e-6)
    twice = compressed(once, "magnitude", 0.5)
    assert sum(twice.model.widths()) < 0.6 * sum(once.model.widths())
    assert torch.equal(ob.Decoder.from_artefact(twice.to_artefact()).net(X), twice.net(X))


@pytest.mark.parametrize(
    ("name", "reduction", "message"),
    [("magnitude", 0.5, "prune first"), ("random", 0.5, "prune first"), ("qat", 0, "already quantised")],
)
def test_a_quantised_network_is_refused(name, reduction, message):
    with pytest.raises(ob.InputError, match=message):
        compressed(compressed(decoder("eegnet"), "qat"), name, reduction)
