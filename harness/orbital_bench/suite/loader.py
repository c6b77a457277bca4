"""From a path or a packaged name, through `extends` and `--set`, to a checked suite."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orbital_bench.analysis.scores import Variant, named_from
from orbital_bench.errors import InputError
from orbital_bench.options import Options, suggestion
from orbital_bench.suite.document import IDENTIFYING_KEYS, Address, Document, merge, parse, read_file
from orbital_bench.suite.schema import Suite
from orbital_bench.suite.slips import conversion_slip, remedy_for
from orbital_bench.suite.variants import variants_of

MOST_EXTENDS = 16
WANTED = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("dict_type", "model_type"), "a mapping of keys to values"),
    "string_type": "text",
    "tuple_type": "a list, such as [1, 2]",
}
"""By pydantic's type of error, in a suite's words."""

Overrides = Iterable[str] | Mapping[str, Any]
Loaded = TypeVar("Loaded", bound=Options)


def packaged() -> dict[str, Path]:
    folder = Path(str(files("orbital_bench.suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_suite(suite: str | Path, overrides: Overrides = ()) -> Suite:
    """`overrides` are `KEY=VALUE` strings, or a mapping from dotted keys to values."""
    document = _read_with_parents(_locate(suite, Path()), ())
    loaded = validated(Suite, document, overrides)
    variants: list[Variant] = []
    try:
        for model in loaded.models:
            variants += [one.variant for one in variants_of(loaded, model).values()]
        for model, study in loaded.models.items():
            for comparison in study.comparisons:
                comparison.check(named_from(model, variants))
    except InputError as error:
        raise InputError(f"{document.place_of(('models', model))}: models.{model}: {error}") from error
    loaded.report.check(loaded.threat, variants)
    if loaded.budget:
        targets = loaded.profiling.targets if loaded.profiling else ()
        loaded.budget.require_counting(
            loaded.preprocessing.causal and any(one.emulated for target in targets for one in target.chain()),
            "Add `{backend: cortex-m}` to `profiling.targets`, with `preprocessing: {causal: true}`",
        )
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
            steps = key.strip().split(".")
            if not text.strip():
                raise InputError(f"--set {override}: '{steps[-1]}' has no value; give one, such as null")
            value = parse(text, f"--set {override}", numbered=False, untyped="options" in steps)
            _override(document, key, value)
    try:
        loaded = options.model_validate(document.values)
    except ValidationError as error:
        raise InputError(_explain(document, error.errors())) from error
    for address, given, read in _side_by_side((), document.values, loaded):
        if slip := conversion_slip(given, read):
            raise InputError(f"{document.place_of(address)}: {_dotted(address)}: {slip}")
    return loaded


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
    values = _without_dropped(inherited.values, merge(inherited.values, document.values))
    return Document(values, inherited.places | document.places)


def _without_dropped(old: Any, new: Any, droppable: bool = False) -> Any:
    """`null` drops a model or a variant that was there. On any other it is a slip, reported later."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {
        key: _without_dropped(old.get(key), value, key in ("models", "variants"))
        for key, value in new.items()
        if not (droppable and value is None and key in old)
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

    document.values = _without_dropped(document.values, replaced(document.values))
    document.places |= {(*address, *inner): place for inner in value.places}


def _index_in(items: list[Any], step: str, place: str) -> int:
    """A list item is reached by its position or its plugin's name, as in `attacks.pgd.steps`."""
    names = [str(item.get("name") if isinstance(item, dict) else item) for item in items]
    if step.isdecimal() and int(step) < len(items):
        return int(step)
    if step not in names:
        raise InputError(f"{place}: the list has no item '{step}'; {suggestion(step, names)}")
    return names.index(step)


def _side_by_side(address: Address, given: Any, read: Any) -> Iterator[tuple[Address, Any, Any]]:
    """Each single value as it was given, and as it was validated."""
    if isinstance(given, dict) and isinstance(read, BaseModel | dict):
        aliases = {name: one.alias for name, one in getattr(type(read), "model_fields", {}).items()}
        fields = {aliases.get(name) or name: value for name, value in dict(read).items()}
        for key, value in given.items():
            yield from _side_by_side((*address, str(key)), value, fields.get(str(key)))
    elif isinstance(read, list | tuple):
        items = given if isinstance(given, list | tuple) else [given]
        for index, pair in enumerate(zip(items, read, strict=False)):
            yield from _side_by_side((*address, index), *pair)
    else:
        yield address, given, read


def _explain(document: Document, errors: list[ErrorDetails]) -> str:
    # A key that takes several types has an error for each. The one that got furthest in is the relevant one.
    start = _address(errors[0])
    inside = [error for error in errors if _address(error)[: len(start)] == start]
    error = max(inside, key=lambda error: len(_address(error))) if start != errors[0]["loc"] else errors[0]
    address, cause = _address(error), error["msg"].removeprefix("Value error, ")
    if error["type"] == "unknown_key":
        place = document.place_of((*address, error["ctx"]["key"]))
        return ": ".join(filter(None, [place, _dotted(address), cause]))
    alike = [one for one in errors if _address(one) == address]
    if all(one["type"] in WANTED for one in alike):
        cause = f"Input should be {' or '.join(dict.fromkeys(WANTED[one['type']] for one in alike))}"
    if error["type"] != "value_error" and isinstance(given := error["input"], str | int | float | None):
        cause += f", not {getattr(given, 'text', repr(given))}"
        cause = "; ".join(filter(None, [cause, remedy_for(alike)]))
    return ": ".join(filter(None, [document.place_of(address), _dotted(address), cause]))


def _address(error: ErrorDetails) -> Address:
    """Without the names that pydantic gives to the members of a union."""
    member = re.compile(r"(constrained-)?(int|float|str|bool)|.*\[.*\]")
    return tuple(step for step in error["loc"] if not member.fullmatch(str(step)))


def _dotted(address: Address) -> str:
    return ".".join(map(str, address))
