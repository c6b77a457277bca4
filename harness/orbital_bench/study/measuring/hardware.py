"""A run's measurements: those of its own tasks, and those that `orbital-bench profile` added."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from orbital_bench.analysis.measurements import Emulation, Measurement, Shipped
from orbital_bench.artefact import Artefact
from orbital_bench.errors import InputError
from orbital_bench.files import write_text
from orbital_bench.options import Options, first_fault
from orbital_bench.study.folder import RunFolder

Stored = TypeVar("Stored", bound=Options)
Row = Measurement | Emulation


class Added(Options):
    origin: str
    measurement: Row


class Additions(Options):
    orbital_bench_hardware: Literal[1] = 1
    added: tuple[Added, ...] = ()


def measurements(run: RunFolder) -> tuple[Measurement, ...]:
    return tuple(one for one in _rows(run) if isinstance(one, Measurement))


def emulations(run: RunFolder) -> tuple[Emulation, ...]:
    return tuple(one for one in _rows(run) if isinstance(one, Emulation))


def not_emulated(run: RunFolder, rows: Sequence[Emulation]) -> dict[tuple[str, str], str]:
    """The notes of the run's own tasks, by model and variant, unless the first place has counted it since."""
    counted = {(one.model, one.name) for one in rows if one.place == rows[0].place}
    facts = (result.facts for result in _own(run))
    notes = {(one["model"], one["name"]): one["note"] for one in facts if "note" in one}
    return {variant: note for variant, note in notes.items() if variant not in counted}


def row_of(result: Artefact) -> Row | None:
    """None where a task left a note instead."""
    kind = Emulation if result.facts.get("emulated") else Measurement
    return None if "note" in result.facts else kind(**result.facts)


def _own(run: RunFolder) -> list[Artefact]:
    return [run.read(name) for name in run.manifest.tasks if name.startswith("profile/") and run.has(name)]


def _rows(run: RunFolder) -> tuple[Row, ...]:
    """An added one is left out while the run holds other weights, trials or another threat."""
    own = list(filter(None, map(row_of, _own(run))))
    origins = Origins(run)
    added = [one.measurement for one in _additions(run).added if one.origin == origins.of(one.measurement)]
    latest = {one.row: one for one in sorted((*own, *added), key=lambda one: one.recorded)}
    return tuple(latest[row] for row in dict.fromkeys(one.row for one in (*own, *added)))


def add(run: RunFolder, new: Sequence[Row]) -> None:
    origins = Origins(run)
    added = (*_additions(run).added, *(Added(origin=origins.of(one), measurement=one) for one in new))
    latest = {(one.origin, one.measurement.row): one for one in added}
    _file(run).parent.mkdir(exist_ok=True)
    write_text(_file(run), Additions(added=tuple(latest.values())).model_dump_json(indent=1))


class Origins:
    """Digests what an export was made from and tried on: the weights, the test trials and the threat.

    A task's key would not do: it changes with every release, and would cost an hour on the board.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._test = cache(lambda subject, seed: run.fold(subject, seed).test)

    def of(self, export: Shipped | Emulation) -> str | None:
        """None if the run has no such decoder."""
        name = "decoder", export.model, export.name, export.subject, export.seed
        if not self.run.has(*name):
            return None
        weights, test = self.run.read(*name).arrays, self._test(export.subject, export.seed)
        digest = hashlib.sha256(self.run.manifest.setting.threat.encode())
        for array in (*(weights[key] for key in sorted(weights)), test.x, test.y):
            digest.update(array.tobytes())
        return digest.hexdigest()


def read(kind: type[Stored], path: Path, what: str) -> Stored:
    try:
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {what}: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path} is not {what} that this release reads ({first_fault(error)})") from error


def _file(run: RunFolder) -> Path:
    return run.home / "hardware" / "added.json"


def _additions(run: RunFolder) -> Additions:
    return read(Additions, _file(run), "a list of measurements") if _file(run).exists() else Additions()
