"""YAML as plain values that remember where they were written."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from orbital_bench.errors import InputError

MOST_BYTES = 256 * 1024
MOST_DEPTH = 32
MOST_VALUES = 50_000
"""Counted with every alias expanded."""
# A mapping that changes one of these keys describes another thing, whose options differ.
IDENTIFYING_KEYS = ("name", "by")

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
    """A suite has no dates: what looks like one is a name, such as a recording day's."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def merge(old: Any, new: Any) -> Any:
    """Mappings merge key by key, and anything else replaces."""
    if not isinstance(new, dict):
        return new
    if isinstance(old, str) and "name" not in new:
        return {"name": old, **new}
    if not isinstance(old, dict) or any(
        key in old and new.get(key, old[key]) != old[key] for key in IDENTIFYING_KEYS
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


def parse(content: bytes | str, source: str, numbered: bool = True) -> Document:
    """Read YAML 1.2, in which `5e-5` is a number, `010` is ten and `no` is a word."""

    def place(line: int) -> str:
        return f"{source}:{line + 1}" if numbered else source

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, MOST_DEPTH
    try:
        root = yaml.compose(content)
        if root is None:
            return Document(None, {(): source})
        places = {address: place(line) for address, line in _lines(root, source).items()}
        return Document(yaml.constructor.construct_document(root), {**places, (): source})
    except MaxDepthExceededError as error:
        raise InputError(f"{source}: nested more than {MOST_DEPTH} deep") from error
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = "a tab; indent with spaces" if "'\\t'" in str(error.problem) else error.problem
        if "\N{NO-BREAK SPACE}" in (mark.get_snippet(max_length=MOST_BYTES) or ""):
            cause = "a no-break space, as copied from a web page; type a plain one"
        raise InputError(f"{place(mark.line)}: not valid YAML: {cause}") from error
    except YAMLError as error:
        raise InputError(
            f"{source}: not UTF-8 text ({str(error).splitlines()[0]}); save it as UTF-8"
        ) from error
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        # What the parser lets escape for a tag or directive that does not fit its value.
        raise InputError(f"{source}: not valid YAML: {error}") from error


def _lines(root: Node, source: str) -> dict[Address, int]:
    lines: dict[Address, int] = {}
    waiting: list[tuple[Address, Node, int]] = [((), root, 0)]
    for _ in range(MOST_VALUES):
        if not waiting:
            return lines
        address, node, line = waiting.pop()
        lines[address] = line
        if len(address) > MOST_DEPTH:
            raise InputError(f"{source}: nested more than {MOST_DEPTH} deep")
        if isinstance(node, SequenceNode):
            waiting += [
                ((*address, index), item, item.start_mark.line) for index, item in enumerate(node.value)
            ]
        elif isinstance(node, MappingNode):
            for key, item in node.value:
                if not isinstance(key.value, str):
                    raise InputError(
                        f"{source}:{key.start_mark.line + 1}: a key must be a word; quote a value with braces"
                    )
                waiting.append(((*address, key.value), item, key.start_mark.line))
    raise InputError(f"{source}: more than {MOST_VALUES:,} values once its aliases are expanded")
