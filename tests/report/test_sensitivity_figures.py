"""A scalp map is drawn only where a standard montage places the electrodes."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from orbital_bench.report.figures.canvas import house_style
from orbital_bench.report.figures.sensitivity import listening
from orbital_bench.robustness.leaning import SensitivitySummary
from orbital_bench.robustness.sensitivity import sensitivity

EVIDENCE = SimpleNamespace(summary=SimpleNamespace(simulated=False), state=None)
MODEL = SimpleNamespace(name="net", label=str, variants={"Full": SimpleNamespace(majority=0.5)})
MOTOR = ["Fz", "C3", "Cz", "C4", "Pz", "CP3", "CP4"]


def plots(channels, heard=0, gain=1):
    """Of a decoder that reads one channel."""
    net = nn.Sequential(nn.Flatten(), nn.Linear(len(channels) * 50, 2))
    nn.init.zeros_(net[1].weight).data.view(2, -1, 50)[0, heard] = gain
    x = torch.randn(4, len(channels), 50, generator=torch.Generator().manual_seed(0))
    found = sensitivity(net, x, torch.arange(4) % 2, 100, band=(4, 30), channels=channels)
    with house_style():
        return {one.name: one for one in listening(EVIDENCE, MODEL, {"Full": SensitivitySummary.of(found)})}


@pytest.mark.parametrize(("heard", "side"), [(1, -1), (3, 1)])
def test_the_map_peaks_over_the_electrode_that_is_read(heard, side):
    plot = plots(["Fz..", "EEG C3-Ref", *MOTOR[2:], "EOG"], heard)["channels-net"]
    (image,) = plot.figure.axes[0].images
    colours = np.ma.filled(image.get_array(), np.nan)
    column = np.unravel_index(np.nanargmax(colours), colours.shape)[1]
    assert side * np.linspace(*image.get_extent()[:2], colours.shape[1])[column] > 0.03
    assert "for lack of a position: EOG" in plot.caption


@pytest.mark.parametrize(
    "channels",
    [
        ["TP9", "AF7", "AF8", "TP10"],
        ["C5", "C3", "C1", "Cz", "C2", "C4", "C6"],
        [*MOTOR, "T3", "T7"],
        [f"{row}{number}" for row in "ABC" for number in range(1, 9)],
        [r"$\oops$", "<b>", "a\nb", "long " * 30, "=1"],
    ],
    ids=["few", "in one line", "two in one place", "some match by accident", "awkward"],
)
def test_other_channels_get_bars(channels):
    plot = plots(channels)["channels-net"]
    (axes,) = plot.figure.axes
    assert not axes.images
    assert [bar.get_width() for bar in axes.patches][:2] == [100, 0]


def test_every_figure_renders_and_no_gradient_leaves_only_the_bands():
    drawn = plots([r"$\oops$", "<b>", "long " * 30])
    with house_style():
        assert [len(plot.rendered()) for plot in drawn.values()] == [2, 2, 2]
    assert list(plots(MOTOR, gain=0)) == ["bands-net"]
