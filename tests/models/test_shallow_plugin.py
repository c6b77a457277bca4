"""ShallowConvNet's options and pruning."""

import copy
import subprocess
import sys

import pytest
import torch
from braindecode.models import ShallowFBCSPNet
from pydantic import ValidationError

from orbital_bench.errors import InputError
from orbital_bench.plugins.models.shallow.plugin import Shallow
from tests.models.eegnet_cases import shaken
from tests.models.shallow_cases import layout, strongest


def test_defaults_are_braindecodes():
    torch.manual_seed(0)
    ours = Shallow().build(layout(22, 1125, 4))
    torch.manual_seed(0)
    theirs = ShallowFBCSPNet(22, 4, 1125)
    assert repr(ours) == repr(theirs)
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))
    assert sum(parameter.numel() for parameter in ours.parameters()) == 47_364


@pytest.mark.parametrize(("reduction", "width"), [(0, 40), (0.25, 30), (0.5, 20), (0.99, 2)])
def test_narrowed_widths(reduction, width):
    narrow = Shallow().narrowed(reduction)
    assert narrow.widths() == (width, width)
    assert narrow.build(layout(3, 200, 2))(torch.randn(2, 3, 200)).shape == (2, 2)


@pytest.mark.parametrize("batch_norm", [True, False])
def test_pruned_equals_the_original_with_those_filters_cut(batch_norm):
    torch.manual_seed(0)
    model, shape = Shallow(n_filters_time=12, n_filters_spat=8, batch_norm=batch_norm), layout(5, 200, 3)
    net = shaken(model.build(shape)).eval()
    picks = iter([torch.tensor([0, 2, 3, 5, 6, 7, 8, 10, 11]), torch.tensor([1, 2, 3, 4, 6, 7])])
    cut = copy.deepcopy(net)
    pruned = model.prune(net, model.narrowed(0.25), shape, lambda scores, count: next(picks))
    with torch.no_grad():
        cut.conv_time_spat.conv_spat.weight[:, [1, 4, 9]] = 0
        cut.final_layer.conv_classifier.weight[:, [0, 5]] = 0
    x = torch.randn(3, 5, 200)
    torch.testing.assert_close(pruned(x), cut(x))
    assert not torch.allclose(pruned(x), net(x))


@torch.no_grad()
def test_a_strong_filter_that_nothing_reads_goes_first():
    torch.manual_seed(0)
    model, shape = Shallow(n_filters_time=4, n_filters_spat=4), layout(5, 200, 3)
    net = model.build(shape).eval()
    net.conv_time_spat.conv_time.weight[1] *= 100
    net.conv_time_spat.conv_spat.weight[:, 1] = 0
    net.conv_time_spat.conv_spat.weight[2] *= 100
    net.final_layer.conv_classifier.weight[:, 2] = 0
    x = torch.randn(3, 5, 200)
    torch.testing.assert_close(model.prune(net, model.narrowed(0.25), shape, strongest)(x), net(x))


def test_data_that_braindecode_cannot_take_is_refused():
    assert Shallow().build(layout(2, 99, 2))(torch.randn(2, 2, 99)).shape == (2, 2)
    with pytest.raises(InputError, match="at least 99 samples"):
        Shallow().build(layout(3, 98, 2))
    with pytest.raises(InputError, match="two channels"):
        Shallow().build(layout(1, 200, 2))
    with pytest.raises(ValidationError):
        Shallow(n_filters_spat=1)


def test_planning_imports_no_torch_and_a_stranger_no_braindecode():
    script = """
import sys
from orbital_bench.plugins.models.shallow.plugin import Shallow
from orbital_bench.plugins.models.zoo.plugin import Braindecode
for model in Shallow(), Braindecode(model="ATCNet"):
    model.narrowed(0.25).widths()
assert "torch" not in sys.modules
import torch
for model in Shallow, Braindecode:
    assert model.accelerator(torch.nn.Linear(2, 2)) is None
assert "braindecode" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
