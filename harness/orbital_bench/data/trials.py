"""Preprocessed, labelled windows: what decoders train and are judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from orbital_bench.artefact import Artefact
from orbital_bench.data.channels import positions
from orbital_bench.data.inventory import Inventory
from orbital_bench.data.layout import Layout
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.errors import InputError

PER_TRIAL = ("x", "y", "day", "run", "onset", "signature")
NAMES = ("day", "run")
OTHER_UNIT = 30
"""Trials that differ in amplitude by this factor differ in their unit or their scaling."""
SILENT = 1e-5
"""A channel this far below the largest holds only rounding."""


@dataclass(frozen=True, eq=False)
class Trials:
    x: np.ndarray
    """float32, `(trials, channels, samples)`."""
    y: np.ndarray
    """int64 indices into `layout.classes`."""
    day: np.ndarray
    run: np.ndarray
    onset: np.ndarray
    """The window's first sample within its run."""
    signature: np.ndarray
    """A short unit vector by which a trial is recognised in another file, unit or format."""
    layout: Layout
    microvolts: float | None
    """Roughly how many microvolts one unit of `x` is."""
    preprocessing: Preprocessing | None = None
    """As it was applied. Release 0.1.0 stored neither this nor the inventory."""
    inventory: Inventory = field(default_factory=Inventory)
    origins: np.ndarray | None = None
    """Each trial's `Origin` in the recorded signal, where that was kept. It is stored apart."""
    calibrations: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By day, the matrix that one subject's calibration trials gave. `x` is already mixed by it."""
    calibration_signatures: np.ndarray | None = None
    """`(trials, channels, length)`: those trials' signatures as inputs, to be summed over the channels."""

    @property
    def deviation(self) -> float:
        """The typical amplitude of `x`, from a sample of the trials. Flat channels do not count."""
        deviations = self.x[:: 1 + len(self) // 100].std(axis=-1)
        live = deviations > SILENT * np.median(deviations.max(axis=1))
        return float(np.median(deviations[live])) if live.any() else 0.0

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: np.ndarray) -> Self:
        taken: dict[str, Any] = {name: getattr(self, name)[indices] for name in PER_TRIAL}
        return replace(self, **taken, origins=None if self.origins is None else self.origins[indices])

    def mixed(self, matrix: np.ndarray) -> Self:
        """With each trial multiplied by a matrix from the left: a fitted scale or alignment."""
        origins = None if self.origins is None else np.array([one.mixed(matrix) for one in self.origins])
        gains = np.diag(matrix)[np.diag(matrix) > 0]
        only_scales = self.microvolts and np.count_nonzero(matrix) == len(gains)
        microvolts = float(np.median(self.microvolts / gains)) if only_scales else None
        return replace(self, x=matrix.astype(self.x.dtype) @ self.x, origins=origins, microvolts=microvolts)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Trials of one layout, end to end."""
        if len(parts) == 1:
            return parts[0]
        scales = [part.microvolts for part in parts if part.microvolts is not None]
        applied = [part.preprocessing for part in parts]
        origins = [part.origins for part in parts if part.origins is not None]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in PER_TRIAL
        }
        return cls(
            **joined,
            layout=parts[0].layout,
            microvolts=float(np.median(scales)) if len(scales) == len(parts) else None,
            preprocessing=next((one for one in applied if one and one.start is None), applied[0]),
            inventory=Inventory.total([part.inventory for part in parts]),
            origins=np.concatenate(origins) if len(origins) == len(parts) else None,
        )

    def matched_to(self, layout: Layout, source: str = "the data") -> Self:
        """These trials with their channels and classes, matched by name, in a decoder's order."""
        own = self.layout
        if own == layout:
            return self
        if (own.rate, own.samples) != (layout.rate, layout.samples):
            raise InputError(
                f"{source}: trials have {own.samples} samples at {own.rate:g} Hz, but the decoder takes "
                f"{layout.samples} at {layout.rate:g} Hz; set `preprocessing.rate: {layout.rate:g}` and "
                f"`preprocessing.duration: {layout.samples / layout.rate:g}`, and crop any ready epochs "
                "that do not state their `start`"
            )
        if unknown := [name for name in own.classes if name not in layout.classes]:
            raise InputError(
                f"{source}: the decoder has no class {', '.join(unknown)}; it knows "
                f"{', '.join(layout.classes)}. Give the dataset's classes those names"
            )
        renumbered = np.array([layout.classes.index(name) for name in own.classes], dtype=np.int64)
        order, signatures = positions(layout.channels, own.channels, source), self.calibration_signatures
        origins = None if self.origins is None else np.array([one.of_channels(order) for one in self.origins])
        return replace(
            self,
            x=self.x.take(order, axis=1),
            y=renumbered[self.y],
            layout=layout,
            origins=origins,
            calibrations={day: matrix[np.ix_(order, order)] for day, matrix in self.calibrations.items()},
            calibration_signatures=None if signatures is None else signatures.take(order, axis=1),
        )

    def to_artefact(self) -> Artefact:
        arrays = {name: getattr(self, name) for name in (*PER_TRIAL, "calibration_signatures")}
        return Artefact(
            arrays={name: array for name, array in arrays.items() if name not in NAMES and array is not None},
            facts={
                **{name: getattr(self, name).tolist() for name in NAMES},
                "layout": self.layout.model_dump(mode="json"),
                "microvolts": self.microvolts,
                "preprocessing": self.preprocessing and self.preprocessing.model_dump(mode="json"),
                "inventory": self.inventory.model_dump(mode="json"),
                "calibrations": {day: matrix.tolist() for day, matrix in self.calibrations.items()},
            },
        )

    @classmethod
    def from_artefact(cls, artefact: Artefact) -> Self:
        applied = artefact.facts.get("preprocessing")
        return cls(
            **artefact.arrays,
            **{name: np.array(artefact.facts[name], dtype=str) for name in NAMES},
            layout=Layout.model_validate(artefact.facts["layout"]),
            microvolts=artefact.facts["microvolts"],
            preprocessing=applied and Preprocessing(**applied),
            inventory=Inventory(**artefact.facts.get("inventory", {})),
            calibrations={
                day: np.array(rows) for day, rows in artefact.facts.get("calibrations", {}).items()
            },
        )


def mismatch(one: Layout, other: Layout) -> str | None:
    """Why trials of two layouts cannot be pooled, with the remedy. Order alone is no obstacle."""
    if one.rate != other.rate:
        return f"are sampled at {one.rate:g} and {other.rate:g} Hz; set `preprocessing.rate` to resample both"
    if one.samples != other.samples:
        return f"have trials of {one.samples} and {other.samples} samples; cut them to one length"
    if odd := sorted(set(one.channels) ^ set(other.channels)):
        return f"do not both have channel {', '.join(odd)}; list the common ones under `dataset.channels`"
    if odd := sorted(set(one.classes) ^ set(other.classes)):
        return f"do not both have the class {', '.join(odd)}; give them the same classes"
    return None


def scale_mismatch(one: Trials, other: Trials) -> str | None:
    """Values that are taken as stored may be in volts in one file, and in microvolts in the next."""
    if one.preprocessing and one.preprocessing.scale == "stored":
        deviations = one.deviation, other.deviation
        if max(deviations) > OTHER_UNIT * min(deviations):
            return (
                f"have deviations of {deviations[0]:.2g} and {deviations[1]:.2g}, so their units differ; "
                "save them in one unit, or choose another `preprocessing.scale`"
            )
    return None
