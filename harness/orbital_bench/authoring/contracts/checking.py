"""Runs a plugin's contract, and says what came of it."""

import json
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from inspect import getsourcefile
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError

from orbital_bench.authoring.contracts.clauses import Absent, Breach, require
from orbital_bench.errors import InputError, RunError
from orbital_bench.extension.plugin import Plugin
from orbital_bench.options import first_fault


@dataclass(frozen=True)
class Report:
    kind: str
    name: str
    status: Literal["passed", "failed", "not checked"]
    held: tuple[str, ...]
    """The clauses that held, in order."""
    reason: str
    """Why it failed, or could not be checked."""


def check_plugin(
    plugin: type[Plugin], options: Mapping[str, Any] | None = None, *, data: str | Path | None = None
) -> Report:
    """Try a plugin against its kind's contract.

    A required option defaults to the first of its field's `examples`. `data` is where a dataset's files are.
    Nothing is downloaded.
    """
    held: list[str] = []
    try:
        with torch.random.fork_rng(devices=[]):
            for clause in _clauses(_made(plugin, options or {}), None if data is None else Path(data)):
                held.append(clause)
    except Absent as error:
        return Report(plugin.kind, plugin.name, "not checked", tuple(held), str(error))
    except (Exception, SystemExit) as error:
        return Report(plugin.kind, plugin.name, "failed", tuple(held), _reason(error, plugin))
    return Report(plugin.kind, plugin.name, "passed", tuple(held), "")


def _made(plugin: type[Plugin], options: Mapping[str, Any]) -> Plugin:
    required = {name: field for name, field in plugin.model_fields.items() if field.is_required()}
    examples = {name: field.examples[0] for name, field in required.items() if field.examples}
    try:
        return plugin.model_validate({**examples, **options})
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "missing":
            example = f"{{name: {plugin.name}, {fault['loc'][0]}: ...}}"
            raise Absent(f"it needs options; give them as '{example}'") from error
        raise Absent(first_fault(error)) from error


def _clauses(plugin: Plugin, root: Path | None) -> Iterator[str]:
    stored = json.loads(json.dumps(plugin.spec()))
    del stored["name"]
    require(type(plugin).model_validate(stored) == plugin, "its options do not survive being stored as JSON")
    contract = import_module(f"{__package__}.{plugin.kind}").contract
    return contract(plugin, root) if plugin.kind == "dataset" else contract(plugin)


def _reason(error: BaseException, plugin: type[Plugin]) -> str:
    """The harness wraps what an attack raises, so the cause may lie deeper."""
    while isinstance(error, RunError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, Breach | RunError | InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == getsourcefile(plugin)]
    return f"it crashed{f' in line {own[-1].lineno} of {own[-1].filename}' if own else ''}: {error!r}"
