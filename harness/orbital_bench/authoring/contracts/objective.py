"""An objective is a finite mean loss that training can lower."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from orbital_bench.authoring.contracts import samples
from orbital_bench.authoring.contracts.clauses import close, require, state_of
from orbital_bench.decoder.accelerator import Accelerator
from orbital_bench.robustness.threat import Threat
from orbital_bench.training.batch import Batch, ValidationBatch
from orbital_bench.training.objective import Objective

STEPS = 20


def contract(objective: Objective) -> Iterator[str]:
    objective = objective.against(Threat())
    net, x, y = samples.small_network(4), samples.trials(16, samples.SMALL), torch.arange(16) % 4
    before, given = state_of(net), (x.clone(), y.clone())

    teacher = copy.deepcopy(net)
    _descend(teacher, lambda: nn.functional.cross_entropy(teacher(x), y))
    parent = replace(samples.eegnet(), net=teacher.eval().requires_grad_(False))

    def loss(net: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        torch.manual_seed(0)
        return objective.loss(Batch(Accelerator(net), x, y, parent=parent))

    first = loss(net, x, y)
    require(
        isinstance(first, Tensor) and first.ndim == 0 and first.isfinite() and first.requires_grad,
        "`loss` must return one finite number, as a tensor made from `batch.logits`",
    )
    require(
        state_of(net) == before and torch.equal(x, given[0]) and torch.equal(y, given[1]),
        "it changes the trials, the weights or their gradients; differentiate `batch.frozen` instead",
    )
    require(loss(net, x, y) == first, "it ignores its seed; draw from torch's generator")
    repeated = loss(net, x.repeat(4, 1, 1), y.repeat(4))
    require(close(repeated, first, 1), "it sums over the batch; take the mean")
    yield "is a seeded mean that changes nothing"

    with torch.no_grad():
        validation = objective.loss(ValidationBatch(Accelerator(net).frozen(), x, y, parent))
    require(validation.isfinite(), "its validation loss is not finite")
    yield "validates without gradients"

    confident = copy.deepcopy(net)
    with torch.no_grad():
        list(confident.parameters())[-1][0] = 200
    (extreme := loss(confident, x, y)).backward()
    require(
        extreme.isfinite()
        and all(one.grad is None or one.grad.isfinite().all() for one in confident.parameters()),
        "a logit of 200 makes it, or its gradient, NaN or infinite; work with `log_softmax`",
    )
    yield "stays finite on confident logits"

    entropy = nn.functional.cross_entropy(net(x), y)
    _descend(net, lambda: loss(net, x, y))
    fits = nn.functional.cross_entropy(net(x), y) < entropy
    require(fits, "lowering it does not fit the labels; check its sign")
    yield "trains"


def _descend(net: nn.Module, loss: Callable[[], Tensor]) -> None:
    optimiser = torch.optim.SGD(net.parameters(), 0.2)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
