"""What attacks raise: functions from logits and labels to one value a trial."""

from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def _leads(logits: Tensor, y: Tensor) -> Tensor:
    """How far each rival class is ahead of the true one, which itself gets minus infinity."""
    label = y[:, None]
    return (logits - logits.gather(1, label)).scatter(1, label, -torch.inf)


def lead(logits: Tensor, y: Tensor) -> Tensor:
    """How far the best rival is ahead: minus the margin."""
    return _leads(logits, y).amax(1)


def log_odds(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy is the softplus of this, so both rank points alike and share a direction of ascent.

    Unlike cross-entropy it never saturates, so large logits cannot hide a gradient.
    """
    return _leads(logits, y).logsumexp(1)


def log_odds_and_slopes(logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """With its gradient for the logits: autograd's, bit for bit, but quicker."""
    leads = _leads(logits, y)
    values = leads.logsumexp(1, keepdim=True)
    shares = leads.sub_(values).exp_()
    return values[:, 0], shares.scatter_(1, y[:, None], shares.sum(1, keepdim=True).neg_())


def dlr(logits: Tensor, y: Tensor) -> Tensor:
    """The difference of logits ratio. It needs three classes."""
    top = logits.topk(3).values
    return lead(logits, y) / (top[:, 0] - top[:, 2] + 1e-12)


def rivals(y: Tensor, classes: int) -> Tensor:
    """`(classes − 1, trials)`: every class but each trial's own."""
    return (y + torch.arange(1, classes, device=y.device)[:, None]) % classes
