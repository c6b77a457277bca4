"""What YAML or pydantic would read as something other than what was meant, and what to write instead."""

import re
from typing import Any, Self

from pydantic_core import ErrorDetails
from ruamel.yaml import ScalarNode
from ruamel.yaml.error import MarkedYAMLError

BACKSLASH = "in double quotes a backslash starts an escape; put a Windows path in single quotes, or use /"
DECIMAL_COMMA = "a number takes a decimal point and no comma"
SYNTAX_REMEDIES = {
    r"'\\t'": "a tab; indent with spaces",
    "escape": BACKSLASH,
    "'`'": "a Markdown fence; remove that line",
    "another document": "a second document starts at this `---`; remove it",
}


class WrittenFloat(float):
    """A number with a point or an exponent, which remembers how it was written."""

    text: str

    @classmethod
    def of(cls, value: float, text: str) -> Self:
        number = cls(value)
        number.text = text
        return number


def syntax_slip(error: MarkedYAMLError) -> tuple[int, str]:
    """The line, from zero, and the cause."""
    mark, problem = error.problem_mark or error.context_mark, str(error.problem)
    # The parser may stumble only on a later line.
    for number, line in enumerate((mark.buffer or "").splitlines()[: mark.line + 1]):
        if re.search(r"(^ *|[:,-])\N{NO-BREAK SPACE}", line):
            return number, "a no-break space, as copied from a web page; type a plain one"
    if remedy := next((text for sign, text in SYNTAX_REMEDIES.items() if re.search(sign, problem)), None):
        return mark.line, remedy
    if re.search(r"mapping values|undefined alias|'<scalar>'|'\{'", problem):
        problem += "; check the indentation, and put text that holds `: `, `{` or `*` in single quotes"
    return mark.line, problem


def scalar_slip(node: ScalarNode, key: str | int | None, untyped: bool) -> str | None:
    """`untyped` is for the arguments of a library or of the user's code, where no schema reads a word."""
    if node.style is None and node.value == "":
        if ":" in str(key):
            return f"'{key}' is one word; put a space after the colon"
        if str(key).isdecimal():
            return f"'{key}' has no value; {DECIMAL_COMMA}"
        return f"'{key}' has no value; give one, such as null or {{}}, or remove it"
    if node.style is None and untyped and re.fullmatch(r"None|(?i:yes|no|on|off)", node.value):
        return f"`{node.value}` would be passed on as a word; write true, false or null, or put it in quotes"
    escaped = node.style == '"' and node.end_mark.index - node.start_mark.index > len(node.value) + 2
    # A title may have several lines, and a lone "\t" is a separator.
    unprintable = not node.value.isprintable() and key != "title" and not node.value.isspace()
    return BACKSLASH if escaped and unprintable else None


def conversion_slip(given: Any, read: Any) -> str | None:
    """Where validation has turned a value into another."""
    if isinstance(given, bool) and type(read) in (int, float):
        return f"{str(given).lower()} is no number; give one, or put a name in quotes"
    if isinstance(given, WrittenFloat):
        if isinstance(read, str) and read != given.text:
            return f"{given.text} would be read as {read}; put it in quotes"
        if type(read) is int and re.fullmatch(r"\d{1,3}\.\d{3}", given.text):
            return f"{given.text} is ambiguous; write {read} or {given.text.replace('.', '')}"
    return None


def remedy_for(errors: list[ErrorDetails]) -> str | None:
    """For a value that fits none of its key's types."""
    given = errors[0]["input"]
    if not isinstance(given, str):
        wants_text = any(error["type"] == "string_type" for error in errors)
        return "put a name in quotes" if wants_text and isinstance(given, int | float) else None
    if given.casefold() == "none":
        return "for none, write null"
    if re.fullmatch(r"-?\d+,\d+", given):
        return f"{DECIMAL_COMMA}, and a list takes brackets"
    if re.fullmatch(r"[\d.]+([-–;, ]+[\d.]+)+", given):
        return "a list takes brackets and commas, and no range"
    return "type a plain minus sign" if re.match(r"[−–]\d", given) else None
