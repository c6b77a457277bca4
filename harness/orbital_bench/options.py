"""The base of everything that a suite can say."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    known = list(known)
    close = difflib.get_close_matches(typed, known, n=1)
    return (f"did you mean '{close[0]}'? " if close else "") + f"known: {', '.join(known) or 'none'}"


def first_fault(error: ValidationError) -> str:
    """The key and the cause, for values that have no file and line."""
    fault = error.errors()[0]
    parts = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, parts))


class Options(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    context = {"key": key, "remedy": suggestion(str(key), known)}
                    raise PydanticCustomError("unknown_key", "unknown key '{key}'; {remedy}", context)
        return given
