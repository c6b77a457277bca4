"""Runs the image attacks of torchattacks and AutoAttack on signed EEG.

Those libraries clamp to [0, 1], so they are shown the perturbation, not the signal: a grey image is the
clean trial, and black and white lie a few radii away. No unit or artefact can cost precision.
"""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

import orbital_bench as ob

if TYPE_CHECKING:
    from torch import Tensor, nn


# The threat's radius, in the image's unit. The rest of the box is room for attacks that search beyond it.
RADIUS = 1 / 8


class Adapter(ob.Attack):
    install: ClassVar[str]
    attack: str

    @model_validator(mode="after")
    def _installed(self) -> Self:
        if find_spec(self.libraries[0]) is None:
            raise ValueError(f"{self.libraries[0]} is not installed; run `{self.install}`")
        return self

    @abstractmethod
    def build(self, model: nn.Module, target: ob.Target, seed: int) -> Callable[[Tensor, Tensor], Tensor]:
        """The library's attack, from images and labels to images."""

    def bounded(self) -> bool:
        """Whether the attack is told the radius. One that is not has its result projected onto the ball."""
        return True

    def white_box(self) -> bool:
        return not ob.is_black_box(self.spec())

    def column(self) -> str:
        return f"{self.name}-{self.attack.lower()}"

    def run(self, target: ob.Target) -> None:
        # The libraries draw one random stream for a batch, which would tie a trial to its neighbours.
        target.one_by_one(self._run_one)

    def _run_one(self, target: ob.Target) -> None:
        import torch

        from orbital_bench.plugins.attacks.as_image import AsImage

        model, seed = AsImage(target, RADIUS).eval(), int(target.generators[0].integers(2**31))
        with ob.seeded(seed, target.x.device), torch.enable_grad():
            points = model.points(self.build(model, target, seed)(model.grey(), target.y).detach())
        target.propose(points if self.bounded() else target.ball.project(points))

    def _require_classes(self, target: ob.Target, least: int) -> None:
        if target.classes < least:
            raise ob.InputError(
                f"attack '{self.column()}': its DLR loss needs {least} classes, and the model has "
                f"{target.classes}; use the built-in apgd-dlr"
            )


class Torchattacks(Adapter):
    """Any attack of torchattacks."""

    name = "torchattacks"
    libraries = ("torchattacks",)
    install = "pip install --no-deps torchattacks"
    attack: str = "PGD"
    """The name of the class."""
    options: dict[str, bool | int | float | str] = {}  # noqa: RUF012
    """Its keyword arguments; `alpha` is in radii, 0.25 by default. The threat gives `eps` and `norm`."""

    def _defaults(self) -> dict[str, Any]:
        import torchattacks

        known = {name: value for name, value in vars(torchattacks).items() if inspect.isclass(value)}
        if self.attack not in known:
            raise ob.InputError(
                f"torchattacks has no attack '{self.attack}'; it has {', '.join(sorted(known))}"
            )
        defaults = {name: p.default for name, p in inspect.signature(known[self.attack]).parameters.items()}
        allowed = defaults.keys() - {"model", "eps", "norm", "seed", "n_classes"}
        if unknown := sorted(self.options.keys() - allowed):
            raise ob.InputError(
                f"torchattacks' {self.attack}: no option '{unknown[0]}'; try {', '.join(sorted(allowed))}"
            )
        return defaults

    def bounded(self) -> bool:
        return "eps" in self._defaults()

    def notes(self, classes: int) -> tuple[str, ...]:
        budget = {**self._defaults(), **self.options}
        # Its APGD and FAB default to a tenth of the originals' steps.
        return (f"{self.column()}: {budget['steps']} steps",) if "steps" in budget else ()

    def build(self, model: nn.Module, target: ob.Target, seed: int) -> Callable[[Tensor, Tensor], Tensor]:
        import torchattacks

        defaults, norm = self._defaults(), target.ball.norm
        if "eps" in defaults and "norm" not in defaults and self.attack.endswith("L2") != (norm == "l2"):
            raise ob.InputError(
                f"attack '{self.column()}' is not made for the threat's norm, {norm}; pick another"
            )
        if self.attack in ("APGDT", "AutoAttack") or self.options.get("loss") == "dlr":
            self._require_classes(target, 3 if self.attack == "APGD" else 4)
        given = {"eps": RADIUS, "norm": norm.capitalize(), "seed": seed, "n_classes": target.classes}
        given["alpha"] = float(self.options.get("alpha", 0.25)) * RADIUS
        given = {name: value for name, value in given.items() if name in defaults}
        return getattr(torchattacks, self.attack)(model, **{**self.options, **given})


class AutoAttack(Adapter):
    """One attack of AutoAttack."""

    name = "autoattack"
    libraries = ("pyautoattack",)
    install = "pip install pyautoattack==0.2.0"
    attack: Literal["apgd-ce", "apgd-dlr", "apgd-t", "fab", "fab-t", "square"] = "apgd-ce"
    """Its `standard` list is apgd-ce, apgd-t, fab-t and square."""
    steps: PositiveInt = 100
    """Iterations of APGD and FAB, for each restart and each target class."""
    restarts: PositiveInt = 1
    """Runs on each trial."""
    queries: PositiveInt = 5000
    """Square's budget."""

    def build(self, model: nn.Module, target: ob.Target, seed: int) -> Callable[[Tensor, Tensor], Tensor]:
        from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
        from pyautoattack.fab_pt import FABAttack_PT
        from pyautoattack.square import SquareAttack

        self._require_classes(target, {"apgd-dlr": 3, "apgd-t": 4}.get(self.attack, 2))
        norm = target.ball.norm.capitalize()
        shared = {"eps": RADIUS, "norm": norm, "seed": seed, "n_restarts": self.restarts}
        if self.attack == "square":
            return SquareAttack(model, n_queries=self.queries, resc_schedule=False, **shared).perturb
        if self.attack in ("apgd-ce", "apgd-dlr"):
            return APGDAttack(model, self.steps, loss=self.attack.removeprefix("apgd-"), **shared).perturb
        shared |= {"n_iter": self.steps, "n_target_classes": target.classes - 1}
        if self.attack == "apgd-t":
            return APGDAttack_targeted(model, **shared).perturb
        return FABAttack_PT(model, targeted=self.attack == "fab-t", **shared).perturb
