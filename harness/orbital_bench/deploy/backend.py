"""A runtime that executes an exported decoder, so that the harness can time it and check its answers."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from orbital_bench.extension.plugin import Plugin

if TYPE_CHECKING:
    from orbital_bench.deploy.board.engine import Engine, Graph, Platform, Precision


class Backend(Plugin):
    """A backend only computes. Timing, power and accuracy are measured by one loop for all."""

    kind = "backend"
    portable: ClassVar[str | None] = None
    """A module that runs this backend on a board, with Python 3.10 and numpy but no torch or pydantic.

    It defines `platform(**options)` and `load(graph, **options)`, and `profile --bundle` ships it. Of the
    public API, a board has the errors and the names that docs/api.md marks as portable.
    """

    def usual_precisions(self) -> tuple[Precision, ...]:
        """What is measured where a suite names none."""
        return ("fp32",)

    def takes_groups(self) -> bool:
        """If not, `load` gets an equal graph without grouped convolutions."""
        return True

    @abstractmethod
    def platform(self) -> Platform:
        """The device, the runtime and its precisions. Raises `InputError` with the remedy if it is absent."""

    @abstractmethod
    def load(self, graph: Graph) -> Engine:
        """An engine for one trial at a time, in exactly the graph's precision, or an error."""
