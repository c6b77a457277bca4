"""How long and how fast a network is trained."""

import operator
from typing import Literal

from pydantic import ConfigDict, Field, JsonValue, field_validator

from orbital_bench.data.layout import Layout
from orbital_bench.decoder.model import Model
from orbital_bench.errors import InputError
from orbital_bench.options import Options

# Those of braindecode's that leave a trial's class alone, and need no positions of electrodes.
Transform = Literal[
    "AmplitudeScale",
    "BandstopFilter",
    "ChannelsDropout",
    "FTSurrogate",
    "FrequencyShift",
    "SignFlip",
    "SmoothTimeMask",
    "TimeReverse",
]


class Recipe(Options):
    """AdamW. The defaults train a base EEGNet."""

    model_config = ConfigDict(serialize_by_alias=True, coerce_numbers_to_str=True)

    learning_rate: float = Field(1e-3, gt=0, alias="rate")
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(0, ge=0)
    batch: int = Field(32, ge=1)
    epochs: int = Field(300, ge=1)
    patience: int | None = Field(300, ge=1)
    """Stop after this many epochs without a lower validation loss, and restore the epoch with the lowest.
    `null` trains for all the epochs and keeps the last, without reading the validation trials.
    On weak signals, EEGNet's validation loss can rise for sixty epochs before it falls."""
    balance: bool | None = Field(None, exclude_if=lambda given: given is None)
    """Give the classes equal weight, in training and in the validation loss.
    By default, where one has over 1.5 times another's training trials."""
    mirror: tuple[tuple[str, str], ...] = Field((), exclude_if=operator.not_)
    """Pairs of classes that become each other when left and right electrodes change places, as in
    `[[left_hand, right_hand], [feet, feet]]`. Half their trials are mirrored, and none of other classes."""
    symmetric: bool = Field(False, exclude_if=operator.not_)
    """Keep the network exactly symmetric under `mirror`, by tying its spatial filters in mirrored pairs."""
    sparsity: float = Field(0, ge=0, exclude_if=operator.not_)
    """The weight of a penalty on how many electrodes each spatial filter spreads over."""
    segments: int = Field(0, ge=0, exclude_if=operator.not_)
    """Rebuild half the trials from this many stretches of time, each from another trial of their class."""
    shift: float = Field(0, ge=0, exclude_if=operator.not_)
    """Rotate each trial in time by up to this many seconds, either way."""
    transforms: dict[Transform, dict[str, JsonValue]] = Field(default_factory=dict, exclude_if=operator.not_)
    """braindecode's augmentations, each with its options. `probability` is 0.5 unless it is given."""
    noise: float = Field(0, ge=0, exclude_if=operator.not_)
    """The deviation of added Gaussian noise, in typical deviations of each channel's training trials."""

    @field_validator("mirror")
    @classmethod
    def _one_partner_each(cls, pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        names = [name for pair in pairs for name in dict.fromkeys(pair)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the class '{twice[0]}' is in two pairs; give it one mirror image")
        return pairs

    @property
    def augments(self) -> bool:
        return any((self.mirror, self.segments, self.shift, self.transforms, self.noise))

    def check_model(self, model: Model, quantised: bool) -> None:
        """Refuse the keys that need to know more of the architecture than it tells."""
        for key, method in {"symmetric": "mirrored", "sparsity": "spatial_filters"}.items():
            if getattr(self, key) and quantised:
                raise InputError(
                    f"`{key}` cannot follow quantisation, which rebuilds the layers; leave it out"
                )
            if getattr(self, key) and getattr(type(model), method) is getattr(Model, method):
                raise InputError(
                    f"`{key}` needs a model that defines `{method}`, such as 'shallow'. "
                    f"'{model.name}' does not, so leave the key out"
                )

    def check_against(self, layout: Layout) -> None:
        """Refuse augmentations that these trials have no room for."""
        if self.shift and not 0 < 2 * round(self.shift * layout.rate) < layout.samples:
            raise InputError(
                f"`shift` is in seconds: give from one sample ({1 / layout.rate:.2g}) to under half a trial "
                f"({layout.samples / layout.rate / 2:g}), not {self.shift:g}"
            )
        if self.segments > layout.samples:
            raise InputError(f"`segments` is {self.segments}, but a trial has {layout.samples} samples")


class RecoveryRecipe(Recipe):
    """The defaults are the paper's."""

    learning_rate: float = Field(5e-5, gt=0, alias="rate")
    schedule: Literal["cosine", "constant"] = "constant"
    epochs: int = Field(30, ge=1)
    patience: int | None = Field(10, ge=1)
    anchor: float = Field(1, ge=0)
    """The weight of the summed squared distance to the weights that recovery starts from."""
