"""YAML as plain values that remember where they were written."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from orbital_bench.errors import InputError
from orbital_bench.suite.slips import WrittenFloat, scalar_slip, syntax_slip

MOST_BYTES = 256 * 1024
MOST_DEPTH = 32
MOST_VALUES = 50_000
"""Counted with every alias expanded."""
# A mapping that changes one of these keys describes another thing, whose options differ.
IDENTIFYING_KEYS = ("name", "by")
TAG = "tag:yaml.org,2002:"

Address = tuple[str | int, ...]


@dataclass
class Document:
    values: Any
    places: dict[Address, str] = field(default_factory=dict)

    def place_of(self, address: Address) -> str:
        """Where that value was written, or else the nearest one that holds it."""
        while address not in self.places:
            address = address[:-1]
        return self.places[address]


class _Constructor(SafeConstructor):
    def whole_number(self, node: ScalarNode) -> int | str:
        """Underscores that do not group thousands belong to a name, such as 2024_01_05."""
        is_name = "_" in node.value and not re.fullmatch(r"[-+]?[1-9]\d{0,2}(_\d{3})+", node.value)
        return node.value if is_name else self.construct_yaml_int(node)

    def decimal(self, node: ScalarNode) -> WrittenFloat:
        return WrittenFloat.of(self.construct_yaml_float(node), node.value)


_Constructor.add_constructor(f"{TAG}int", _Constructor.whole_number)
_Constructor.add_constructor(f"{TAG}float", _Constructor.decimal)
# A suite has no dates: what looks like one is a name, such as a recording day's.
_Constructor.add_constructor(f"{TAG}timestamp", SafeConstructor.construct_yaml_str)


def merge(old: Any, new: Any) -> Any:
    """Mappings merge key by key, and anything else replaces."""
    if not isinstance(new, dict):
        return new
    if isinstance(old, str) and "name" not in new:
        return {"name": old, **new}
    if not isinstance(old, dict) or any(
        isinstance(old.get(key), str) and new.get(key, old[key]) != old[key] for key in IDENTIFYING_KEYS
    ):
        return new
    return old | {key: merge(old.get(key), value) for key, value in new.items()}


def read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: a suite may have at most {MOST_BYTES // 1024} KiB")
    return parse(content, str(path))


def parse(content: bytes | str, source: str, numbered: bool = True, untyped: bool = False) -> Document:
    """Read YAML 1.2, in which `5e-5` is a number, `010` is ten and `no` is a word.

    `untyped` says that the value goes to a library or to the user's code as it is, as all under `options` do.
    """

    def place(line: int) -> str:
        return f"{source}:{line + 1}" if numbered else source

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, MOST_DEPTH
    yaml.composer.warn_double_anchors = False
    try:
        root = yaml.compose(content)
        # An empty document after `---` is a node without text.
        if root is None or (root.tag == f"{TAG}null" and not root.value):
            return Document(None, {(): source})
        places = {}
        for address, node, line in _nodes(root, source):
            places[address] = place(line)
            key = address[-1] if address else None
            if isinstance(node, MappingNode):
                _read_keys(node, place)
            elif isinstance(node, ScalarNode) and (
                slip := scalar_slip(node, key, untyped or "options" in address)
            ):
                raise InputError(f"{place(line)}: {slip}")
        return Document(yaml.constructor.construct_document(root), {**places, (): source})
    except MaxDepthExceededError as error:
        raise InputError(f"{source}: nested more than {MOST_DEPTH} deep") from error
    except MarkedYAMLError as error:
        line, cause = syntax_slip(error)
        raise InputError(f"{place(line)}: not valid YAML: {cause}") from error
    except YAMLError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source}: not UTF-8 text ({cause}); save it as UTF-8") from error
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        # What the parser lets escape for a tag or directive that does not fit its value.
        raise InputError(f"{source}: not valid YAML: {error}") from error


def _read_keys(mapping: MappingNode, place: Callable[[int], str]) -> None:
    """Each is written once, and `1.10`, `true` or `null` stays as it is written, being a name."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key.value, str):
            raise InputError(f"{place(key.start_mark.line)}: a key must be a word; quote a value with braces")
        if key.value in seen:
            raise InputError(f"{place(key.start_mark.line)}: duplicate key '{key.value}'; keep one")
        seen.add(key.value)
        if key.tag in (f"{TAG}float", f"{TAG}bool", f"{TAG}null"):
            key.tag = f"{TAG}str"


def _nodes(root: Node, source: str) -> Iterator[tuple[Address, Node, int]]:
    """Each with its address and its line, before those that it holds."""
    waiting: list[tuple[Address, Node, int]] = [((), root, 0)]
    for _ in range(MOST_VALUES):
        if not waiting:
            return
        address, node, line = waiting.pop()
        if len(address) > MOST_DEPTH:
            raise InputError(f"{source}: nested more than {MOST_DEPTH} deep")
        yield address, node, line
        if isinstance(node, SequenceNode):
            waiting += [((*address, at), item, item.start_mark.line) for at, item in enumerate(node.value)]
        elif isinstance(node, MappingNode):
            waiting += [((*address, key.value), item, key.start_mark.line) for key, item in node.value]
    raise InputError(f"{source}: more than {MOST_VALUES:,} values once its aliases are expanded")
