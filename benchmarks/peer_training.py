"""Training as it is done today: braindecode's class, AdamW, and TRADES as its authors compute it."""

import copy

import torch
from torch.nn.functional import cross_entropy, kl_div


def clean_loss(net, x, y):
    return cross_entropy(net.train()(x), y)


def trades_loss(net, x, y, eps=0.005, beta=2):
    net.eval()
    # The reference recomputes this at every step. A careful user does not.
    with torch.no_grad():
        clean = net(x).softmax(1)
    attacked = x + eps / 5 * torch.randn_like(x)
    for _ in range(10):
        attacked.requires_grad_()
        (gradient,) = torch.autograd.grad(
            kl_div(net(attacked).log_softmax(1), clean, reduction="sum"), attacked
        )
        attacked = torch.clamp(attacked.detach() + eps / 4 * gradient.sign(), x - eps, x + eps)
    logits = net.train()(x)
    divergence = kl_div(net(attacked).log_softmax(1), logits.softmax(1), reduction="batchmean")
    return cross_entropy(logits, y) + beta * divergence


LOSSES = {"clean": clean_loss, "trades": trades_loss}


def peer_epoch(net, objective, x, y, batch):
    """A function that trains a copy of `net` for one epoch."""
    net = copy.deepcopy(net)
    optimiser = torch.optim.AdamW(net.parameters(), 1e-4)

    def epoch():
        for rows in torch.randperm(len(x)).split(batch):
            optimiser.zero_grad()
            LOSSES[objective](net, x[rows], y[rows]).backward()
            optimiser.step()

    clean_loss(net, x[:2], y[:2]).backward()
    return epoch
