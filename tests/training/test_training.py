import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.errors import RunError
from orbital_bench.plugins.objectives.clean import Clean
from orbital_bench.plugins.objectives.pgd_training import PGDTraining
from orbital_bench.plugins.objectives.trades import Trades, divergence
from orbital_bench.training.batch import Batch
from orbital_bench.training.loop import fit
from orbital_bench.training.recipe import Recipe, RecoveryRecipe


@pytest.fixture
def problem():
    torch.manual_seed(0)
    x = torch.randn(48, 2, 5)
    return nn.Sequential(nn.Flatten(), nn.Linear(10, 2)), x, (x[:, 0, 0] > 0).long()


def test_recovery_is_adamw_on_the_anchored_loss(problem):
    net, x, y = problem
    peer, start = copy.deepcopy(net), [parameter.detach().clone() for parameter in net.parameters()]
    fit(
        net,
        Clean(),
        RecoveryRecipe(rate=0.01, batch=48, epochs=20, patience=None, anchor=3),
        (x, y),
        (x, y),
        0,
    )
    optimiser = torch.optim.AdamW(peer.parameters(), 0.01, weight_decay=0)
    for _ in range(20):
        optimiser.zero_grad()
        anchor = sum((now - then).square().sum() for now, then in zip(peer.parameters(), start, strict=True))
        (cross_entropy(peer(x), y) + 3 * anchor).backward()
        optimiser.step()
    torch.testing.assert_close(net.state_dict(), peer.state_dict())


def test_the_lowest_validation_loss_is_restored(problem):
    net, x, y = problem
    first = copy.deepcopy(net)
    recipe = Recipe(rate=0.05, schedule="constant", patience=3)
    # Validation contradicts training, so the first epoch is the best.
    history = fit(net, Clean(), recipe, (x, y), (x, 1 - y), 0)
    fit(first, Clean(), recipe.model_copy(update={"epochs": 1}), (x, y), (x, 1 - y), 0)
    assert (history.kept_epoch, history.epochs) == (1, 4)
    torch.testing.assert_close(net.state_dict(), first.state_dict())


def test_early_stopping_waits_for_the_batch_norms(problem):
    net, x, y = problem
    net.insert(0, nn.BatchNorm1d(2, momentum=0.1))
    history = fit(net, Clean(), Recipe(rate=0.05, batch=24, patience=1), (x, y), (x, 1 - y), 0)
    assert history.epochs == 30 // 2 + 1


def test_recovery_starts_from_fresh_statistics(problem):
    net, x, y = problem
    norm = nn.BatchNorm1d(2, momentum=1e-6)
    fit(net.insert(0, norm), Clean(), RecoveryRecipe(epochs=1), (x + 5, y), (x, y), 0)
    torch.testing.assert_close(norm.running_mean, (x + 5).mean((0, 2)))
    assert norm.momentum == 1e-6


def test_objectives_see_the_same_batches(problem):
    net, x, y = problem

    def batches(objective):
        seen = []

        class Spy(objective):
            def loss(self, batch):
                seen.append(batch.x[:, 0, 0].tolist())
                return super().loss(batch)

        fit(copy.deepcopy(net), Spy(), RecoveryRecipe(epochs=3), (x, y), (x, y), 7)
        return seen

    assert batches(Clean) == batches(Trades)


def test_on_a_linear_model_the_inner_attacks_reach_the_closed_form(problem):
    net, x, y = problem
    batch, eps = Batch(Accelerator(net), x, y), 0.1
    push = eps * (net[1].weight[1] - net[1].weight[0]).sign().view(2, 5).detach()
    worst = x + push * (1 - 2 * y).view(-1, 1, 1)
    torch.testing.assert_close(PGDTraining(eps=eps).loss(batch), cross_entropy(net(worst), y))

    def kl(attacked):
        p, q = net(x).softmax(1), net(attacked).softmax(1)
        return (p * (p / q).log()).sum(1)

    # The divergence has a maximum at each of two opposite corners, and the start picks one.
    corners = torch.stack([kl(x + push), kl(x - push)])
    penalty = (Trades(eps=eps, beta=2).loss(batch) - cross_entropy(net(x), y)) / 2
    assert corners.amin(0).mean() <= penalty <= corners.amax(0).mean()


def test_trades_stays_finite_when_a_probability_underflows():
    clean, attacked = (torch.tensor([[top, 0, 0, 0]], requires_grad=True) for top in (200.0, 199.0))
    loss = divergence(clean, attacked)
    assert all(value.isfinite().all() for value in (loss, *torch.autograd.grad(loss, [clean, attacked])))


def test_a_loss_that_is_not_finite_stops_training(problem):
    net, x, y = problem
    with pytest.raises(RunError, match="training loss is nan in epoch 1"):
        fit(net, Clean(), Recipe(), (x / 0, y), (x, y), 0)
