"""How long and how fast a network is trained."""

from typing import Literal

from pydantic import ConfigDict, Field

from orbital_bench.options import Options


class Recipe(Options):
    """AdamW. The defaults train a base EEGNet."""

    model_config = ConfigDict(serialize_by_alias=True)

    learning_rate: float = Field(1e-3, gt=0, alias="rate")
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(0, ge=0)
    batch: int = Field(32, ge=1)
    epochs: int = Field(300, ge=1)
    patience: int | None = Field(300, ge=1)
    """Stop after this many epochs without a lower validation loss, and restore the epoch with the lowest.
    `null` trains for all the epochs and keeps the last, without reading the validation trials.
    On weak signals, EEGNet's validation loss can rise for sixty epochs before it falls."""


class RecoveryRecipe(Recipe):
    """The defaults are the paper's."""

    learning_rate: float = Field(5e-5, gt=0, alias="rate")
    schedule: Literal["cosine", "constant"] = "constant"
    epochs: int = Field(30, ge=1)
    patience: int | None = Field(10, ge=1)
    anchor: float = Field(1, ge=0)
    """The weight of the summed squared distance to the weights that recovery starts from."""
