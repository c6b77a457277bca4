"""What became of each trial."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from orbital_bench.artefact import Artefact
from orbital_bench.errors import refuse_newer

FORMAT = 1


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """Each array has one entry a trial. certified ≤ true robustness ≤ union, trial by trial."""

    labels: np.ndarray
    predictions: np.ndarray
    """The classes given to the clean trials."""
    survived: dict[str, np.ndarray]
    """For each attack: correct when clean, and not broken by it."""
    certified: np.ndarray | None = None
    """Proved robust. None where nothing could be proved, which is not the same as zero."""
    flags: tuple[str, ...] = ()
    """Reasons to distrust the result, each as `name: explanation`."""
    notes: tuple[str, ...] = ()
    """Departures from what the attacks' names suggest."""
    reliable: bool = True
    """False where the union may be far above the truth. Such a result is never ranked or selected."""
    attacks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The options, and so the budget, behind each entry of `survived`."""

    @property
    def clean(self) -> np.ndarray:
        return self.predictions == self.labels

    @property
    def union(self) -> np.ndarray:
        """Correct when clean, and broken by no attack."""
        return np.logical_and.reduce([self.clean, *self.survived.values()])

    @property
    def status(self) -> np.ndarray:
        """`wrong`, `broken`, `certified` or `undecided`."""
        certified = np.zeros_like(self.clean) if self.certified is None else self.certified
        return np.select([~self.clean, ~self.union, certified], ["wrong", "broken", "certified"], "undecided")

    def __repr__(self) -> str:
        shares = {"clean": self.clean, **self.survived, "union": self.union, "certified": self.certified}
        parts = [f"{name} {values.mean():.1%}" for name, values in shares.items() if values is not None]
        parts += [flag.partition(":")[0] for flag in self.flags] + ([] if self.reliable else ["unreliable"])
        return f"<Outcomes of {len(self.labels)} trials: {', '.join(parts)}>"

    def to_artefact(self) -> Artefact:
        arrays = {"labels": self.labels, "predictions": self.predictions}
        arrays |= {f"survived/{name}": values for name, values in self.survived.items()}
        if self.certified is not None:
            arrays["certified"] = self.certified
        facts = {"flags": list(self.flags), "notes": list(self.notes), "reliable": self.reliable}
        # Lists, because a store need not keep the order of keys.
        attacks = [[name, self.attacks.get(name, {})] for name in self.survived]
        return Artefact(arrays, {"format": FORMAT, "attacks": attacks, **facts})

    @classmethod
    def from_artefact(cls, artefact: Artefact) -> Self:
        arrays, facts = artefact.arrays, artefact.facts
        refuse_newer("a stored result", facts["format"], FORMAT)
        attacks = dict(facts["attacks"])
        return cls(
            labels=arrays["labels"],
            predictions=arrays["predictions"],
            survived={name: arrays[f"survived/{name}"] for name in attacks},
            certified=arrays.get("certified"),
            flags=tuple(facts["flags"]),
            notes=tuple(facts["notes"]),
            reliable=facts["reliable"],
            attacks=attacks,
        )
