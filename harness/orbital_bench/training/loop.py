"""Train a network in place, from scratch or as recovery."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.decoder.model import Model
from orbital_bench.errors import RunError
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.problem import Labelled
from orbital_bench.robustness.torch_state import full_precision
from orbital_bench.seeds import seed_from
from orbital_bench.training import balance, batch_norm
from orbital_bench.training.augmentation import Augmenter
from orbital_bench.training.batch import Batch, RecordedBatch, ValidationBatch
from orbital_bench.training.objective import Objective
from orbital_bench.training.priors import Symmetry, spread
from orbital_bench.training.recipe import Recipe, RecoveryRecipe

Part = tuple[Tensor, Tensor] | Labelled
"""With electrodes, the objective works on the recorded signal."""


@dataclass(frozen=True)
class History:
    epochs: int
    kept_epoch: int


def fit(
    net: nn.Module,
    objective: Objective,
    recipe: Recipe,
    train: Part,
    validation: Part,
    seed: int,
    parent: Decoder | None = None,
    layout: Layout | None = None,
    model: Model | None = None,
) -> History:
    """Leave `net` trained and in evaluation mode. With one seed, every objective sees the same batches.

    A recipe with augmentations needs the trials' `layout`, and one that is symmetric or sparse its `model`.
    """
    with full_precision(train[0].device):
        return _fit(Trainer(net, objective, recipe, train, seed, parent, layout, model), net, validation)


def _fit(trainer: "Trainer", net: nn.Module, validation: Part) -> History:
    recipe = trainer.recipe
    if isinstance(recipe, RecoveryRecipe):
        # Otherwise an objective with two passes a step gains just by shedding stale statistics sooner.
        batch_norm.reestimate(net, trainer.batches())
        settled_after = 0
    else:
        settled_after = math.ceil(batch_norm.settling_steps(net) / trainer.steps_per_epoch)

    lowest, kept_epoch, kept = math.inf, recipe.epochs, None
    for epoch in range(1, recipe.epochs + 1):
        _require_finite(trainer.epoch(), "training", epoch)
        if recipe.patience is None:
            continue
        loss = trainer.validation_loss(*validation)
        _require_finite(loss, "validation", epoch)
        if loss < lowest:
            lowest, kept_epoch, kept = loss, epoch, copy.deepcopy(net.state_dict())
        elif epoch - max(kept_epoch, settled_after) >= recipe.patience:
            break
    if kept is not None:
        net.load_state_dict(kept)
    net.eval().zero_grad()
    return History(epoch, kept_epoch)


class Trainer:
    """The state that lasts from epoch to epoch. It seeds torch's generator, which dropout draws from."""

    def __init__(
        self,
        net: nn.Module,
        objective: Objective,
        recipe: Recipe,
        train: Part,
        seed: int,
        parent: Decoder | None = None,
        layout: Layout | None = None,
        model: Model | None = None,
    ):
        self.objective, self.recipe, self.seed, self.parent = objective, recipe, seed, parent
        self.x, self.y, self.electrodes = Labelled(*train)
        self.net, self.model, self.symmetry = net, model, Symmetry.of(net, model, recipe, layout)
        self.accelerator = fast_path(net, self.x)
        self.balanced = balance.is_unequal(self.y) if recipe.balance is None else recipe.balance
        self.augmenter = None
        if recipe.augments:
            assert layout is not None
            self.augmenter = Augmenter(recipe, layout, self.x, self.y, seed_from(seed, "augmentation"))
        # A summary is of the trials as they are, so the kernels make their own of augmented ones.
        self.summary = None if self.augmenter else self.accelerator.summarise(self.x)
        self.parameters: list[Tensor] = [one for one in net.parameters() if one.requires_grad]
        self.start = [parameter.detach().clone() for parameter in self.parameters]
        self.anchor = recipe.anchor if isinstance(recipe, RecoveryRecipe) else 0.0
        self.optimiser = torch.optim.AdamW(
            self.parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimiser, self._schedule_factor)
        self.steps_per_epoch = math.ceil(len(self.x) / recipe.batch)
        self.order = torch.Generator().manual_seed(seed_from(seed, "batch order"))
        torch.manual_seed(seed_from(seed, "training"))

    def batches(self) -> Iterator[Batch]:
        if self.balanced:
            order = balance.equal_draw(self.y.cpu(), self.order)
        else:
            order = torch.randperm(len(self.x), generator=self.order)
        for rows in order.to(self.x.device).split(self.recipe.batch):
            x, y = self.x.index_select(0, rows), self.y[rows]
            summary = None if self.summary is None else self.summary.index_select(0, rows)
            augmented = None
            if self.augmenter:
                x, y, mirroring = self.augmenter(x, y)
                augmented = self.electrodes and (self.x.index_select(0, rows), mirroring)
            batch = Batch(self.accelerator, x, y, summary, self.parent)
            batch.progress = self.schedule.last_epoch / self.recipe.epochs
            yield _as_recorded(batch, self.electrodes, rows, *augmented or ())

    def epoch(self) -> float:
        """One pass over the training trials. Only its mean loss waits for the device."""
        total = self.x.new_zeros(())
        for batch in self.batches():
            self.optimiser.zero_grad()
            loss = self.objective.loss(batch)
            if self.recipe.sparsity:
                assert self.model is not None
                loss = loss + self.recipe.sparsity * spread(self.model.spatial_filters(self.net))
            loss.backward()
            if self.symmetry:
                self.symmetry.tie_gradients()
            if self.anchor:
                self._add_anchor_gradient()
            self.optimiser.step()
            total += loss.detach()
        self.schedule.step()
        if self.symmetry:
            self.symmetry.tie_weights()
        return float(total) / self.steps_per_epoch

    @torch.no_grad()
    def validation_loss(self, x: Tensor, y: Tensor, electrodes: Electrodes | None = None) -> float:
        frozen, size = self.accelerator.frozen(), self.recipe.batch

        def mean_loss(group: Tensor) -> float:
            batches = (
                _as_recorded(ValidationBatch(frozen, x[rows], y[rows], self.parent), electrodes, rows)
                for rows in group.split(size)
            )
            return float(sum(self.objective.loss(batch) * len(batch.x) for batch in batches)) / len(group)

        groups = balance.rows_by_class(y) if self.balanced else [torch.arange(len(x), device=x.device)]
        # The same noise every epoch, so that the loss moves only with the weights.
        with torch.random.fork_rng(devices=[x.device] if x.is_cuda else []):
            torch.manual_seed(seed_from(self.seed, "validation"))
            return sum(map(mean_loss, groups)) / len(groups)

    @torch.no_grad()
    def _add_anchor_gradient(self) -> None:
        for parameter, start in zip(self.parameters, self.start, strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(parameter - start, alpha=2 * self.anchor)

    def _schedule_factor(self, epoch: int) -> float:
        if self.recipe.schedule == "constant":
            return 1.0
        return (1 + math.cos(math.pi * epoch / self.recipe.epochs)) / 2


def _as_recorded(batch: Batch, electrodes: Electrodes | None, rows: Tensor, *augmented: Any) -> Batch:
    if electrodes is None:
        return batch
    return RecordedBatch(batch, electrodes.taking(lambda every: every[rows]), *augmented)


def _require_finite(loss: float, side: str, epoch: int) -> None:
    if not math.isfinite(loss):
        raise RunError(f"the {side} loss is {loss} in epoch {epoch}; lower the recipe's `rate`")
