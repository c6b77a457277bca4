"""A run's measurements: those of its own tasks, and those that `orbital-bench profile` added."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from orbital_bench.analysis.measurements import Measurement, Shipped
from orbital_bench.errors import InputError
from orbital_bench.files import write_text
from orbital_bench.options import Options
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.task import task_name

Stored = TypeVar("Stored", bound=Options)


class Added(Options):
    origin: str
    measurement: Measurement


class Additions(Options):
    orbital_bench_hardware: Literal[1] = 1
    added: tuple[Added, ...] = ()


def measurements(run: RunFolder) -> tuple[Measurement, ...]:
    """An added one is left out while the run holds another decoder, or threat, than it was taken with."""
    names = [name for name in run.manifest.tasks if name.startswith("profile/") and run.has(name)]
    own = [Measurement(**run.read(name).facts) for name in names]
    added = [one.measurement for one in _additions(run).added if one.origin == origin(run, one.measurement)]
    latest = {one.row: one for one in sorted((*own, *added), key=lambda one: one.recorded)}
    return tuple(latest[row] for row in dict.fromkeys(one.row for one in (*own, *added)))


def add(run: RunFolder, new: list[Measurement]) -> None:
    added = (*_additions(run).added, *(Added(origin=origin(run, one), measurement=one) for one in new))
    latest = {(one.origin, one.measurement.row): one for one in added}
    _file(run).parent.mkdir(exist_ok=True)
    write_text(_file(run), Additions(added=tuple(latest.values())).model_dump_json(indent=1))


def origin(run: RunFolder, export: Shipped) -> str:
    """The decoder that the run now has under this export's name, and the threat that it now has."""
    key = run.manifest.tasks.get(task_name("decoder", export.model, export.name, export.subject, export.seed))
    return f"{key} {run.manifest.setting.threat}"


def read(kind: type[Stored], path: Path, what: str) -> Stored:
    try:
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {what}: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path} is not {what} that this release reads ({cause})") from error


def _file(run: RunFolder) -> Path:
    return run.path / "hardware" / "added.json"


def _additions(run: RunFolder) -> Additions:
    return read(Additions, _file(run), "a list of measurements") if _file(run).exists() else Additions()
