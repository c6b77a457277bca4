"""An attack's step avoids autograd and torch's small operations, and must still give their very numbers."""

import pytest
import torch

import orbital_bench as ob
from orbital_bench.robustness import losses, passes


@pytest.mark.parametrize("classes", [2, 3, 4, 9, 40])
def test_the_slopes_of_the_log_odds_are_autograds(classes):
    generator = torch.Generator().manual_seed(classes)
    logits = 5 * torch.randn(37, classes, generator=generator)
    y = torch.randint(classes, (37,), generator=generator)
    values, slopes = losses.log_odds_and_slopes(logits, y)
    expected = losses.log_odds(logits.requires_grad_(), y)
    assert torch.equal(values, expected)
    assert torch.equal(slopes, torch.autograd.grad(expected.sum(), logits)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_margins_mark_what_is_no_number_and_what_is_outside(dtype):
    nan, inf = torch.nan, torch.inf
    logits = torch.tensor([[3, 1, 2], [3, 1, 2], [nan, 1, 2], [3, nan, 2], [inf, 0, inf], [3, 1, 2]])
    inside = torch.tensor([True] * 5 + [False])
    margins = passes.margins(logits.to(dtype), torch.tensor([0, 1, 0, 0, 0, 0]), inside)
    assert margins[:5].tolist() == [1, -2, -inf, -inf, -inf]
    assert margins[5].isnan()


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
def test_a_kernels_own_passes_are_those_through_autograd(model):
    torch.manual_seed(0)
    layout = ob.Layout(channels=("C3", "Cz", "C4"), samples=128, rate=128, classes=("a", "b", "c"))
    x, upstream = torch.randn(5, 3, 128), torch.randn(5, 3)
    frozen = ob.fast_path(ob.create(ob.Model, model).build(layout).eval(), x).frozen()
    logits, backward = frozen.vjp(x)
    expected = frozen(x.requires_grad_())
    assert torch.equal(logits, expected)
    assert torch.equal(backward(upstream), torch.autograd.grad(expected, x, upstream)[0])
    assert frozen.vjp(x.detach().double()) is None
