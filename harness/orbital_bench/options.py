"""The base of everything that a suite can say."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
