"""From a path or a packaged name, through `extends` and `--set`, to a checked suite."""

import copy
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orbital_bench.errors import InputError
from orbital_bench.options import Options, suggestion
from orbital_bench.suite.document import IDENTIFYING_KEYS, Address, Document, merge, parse, read_file
from orbital_bench.suite.schema import Suite
from orbital_bench.suite.variants import variants_of

MOST_EXTENDS = 16

Overrides = Iterable[str] | Mapping[str, Any]
Loaded = TypeVar("Loaded", bound=Options)


def packaged() -> dict[str, Path]:
    folder = Path(str(files("orbital_bench.suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_suite(suite: str | Path, overrides: Overrides = ()) -> Suite:
    """`overrides` are `KEY=VALUE` strings, or a mapping from dotted keys to values."""
    document = _read_with_parents(_locate(suite, Path()), ())
    loaded = validated(Suite, document, overrides)
    for model in loaded.models:
        try:
            variants_of(loaded, model)
        except InputError as error:
            raise InputError(f"{document.place_of(('models', model))}: models.{model}: {error}") from error
    return loaded


def validated(options: type[Loaded], document: Document, overrides: Overrides = ()) -> Loaded:
    """The document after the overrides, or its first fault with the place where that was written."""
    document = Document(merge(_written_defaults(options), document.values), dict(document.places))
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            _override(document, key, Document(value, {(): f"override {key}"}))
    else:
        for override in overrides:
            key, equals, text = override.partition("=")
            if not equals:
                raise InputError(f"--set {override}: write KEY=VALUE, such as threat.eps=0.01")
            _override(document, key, parse(text, f"--set {override}", numbered=False))
    try:
        return options.model_validate(document.values)
    except ValidationError as error:
        raise InputError(_explain(document, error.errors()[0])) from error


def _locate(suite: str | Path, folder: Path, place: str = "") -> Path:
    if (folder / suite).is_file():
        return folder / suite
    known, name = packaged(), str(suite).removesuffix(".yaml")
    if name not in known:
        raise InputError(
            f"{place}'{suite}' is neither a file nor a packaged suite; {suggestion(Path(name).name, known)}"
        )
    return known[name]


def _read_with_parents(path: Path, children: tuple[Path, ...]) -> Document:
    document = read_file(path)
    if not isinstance(document.values, dict):
        raise InputError(f"{path}: a suite is a mapping of keys such as `extends`, `dataset` and `models`")
    if "extends" not in document.values:
        return document
    place = f"{document.place_of(('extends',))}: extends: "
    name = document.values.pop("extends")
    if not isinstance(name, str):
        raise InputError(f"{place}give one path, or the name of a packaged suite")
    chain = (*children, path.resolve())
    parent = _locate(name, path.parent, place)
    if parent.resolve() in chain:
        raise InputError(f"{place}a cycle: {' → '.join(file.name for file in (*chain, parent))}")
    if len(chain) > MOST_EXTENDS:
        raise InputError(f"{place}more than {MOST_EXTENDS} suites extend each other")
    inherited = _read_with_parents(parent, chain)
    values = _without_dropped_models(inherited.values, merge(inherited.values, document.values))
    return Document(values, inherited.places | document.places)


def _without_dropped_models(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """`null` drops a model that was there. On any other it is a slip, which the schema reports."""
    before, after = old.get("models"), new.get("models")
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return new
    return new | {
        "models": {name: one for name, one in after.items() if one is not None or name not in before}
    }


def _written_defaults(options: type[Options]) -> dict[str, Any]:
    """Those that name plugins, so that `attacks.pgd.steps` works where no file lists an attack."""
    return {
        name: _written_defaults(cast(type[Options], field.annotation))
        if field.default == {}
        else field.default
        for name, field in options.model_fields.items()
        if field.validate_default
    }


def _override(document: Document, key: str, value: Document) -> None:
    place, steps = value.places[()], key.strip().split(".")
    address: list[str | int] = []

    def replaced(old: Any) -> Any:
        if len(address) == len(steps):
            return merge(old, copy.deepcopy(value.values))
        step = steps[len(address)]
        if isinstance(old, list):
            index = _index_in(old, step, place)
            address.append(index)
            return [*old[:index], replaced(old[index]), *old[index + 1 :]]
        address.append(step)
        document.places.setdefault(tuple(address), place)
        holder = old if isinstance(old, dict) else {"name": old} if isinstance(old, str) else {}
        if step in IDENTIFYING_KEYS and len(address) == len(steps):
            return merge(holder, {step: value.values})
        return holder | {step: replaced(holder.get(step))}

    document.values = _without_dropped_models(document.values, replaced(document.values))
    document.places |= {(*address, *inner): place for inner in value.places}


def _index_in(items: list[Any], step: str, place: str) -> int:
    """A list item is reached by its position or its plugin's name, as in `attacks.pgd.steps`."""
    names = [str(item.get("name") if isinstance(item, dict) else item) for item in items]
    if step.isdecimal() and int(step) < len(items):
        return int(step)
    if step not in names:
        raise InputError(f"{place}: the list has no item '{step}'; {suggestion(step, names)}")
    return names.index(step)


def _explain(document: Document, error: ErrorDetails) -> str:
    address: Address = error["loc"]
    cause = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, such as [1, 2]")
    if error["type"] == "unknown_key":
        place = document.place_of((*address, error["ctx"]["key"]))
    else:
        place = document.place_of(address)
        if error["type"] != "value_error" and isinstance(error["input"], str | int | float | None):
            cause += f", not {error['input']!r}"
    return ": ".join(filter(None, [place, ".".join(map(str, address)), cause]))
