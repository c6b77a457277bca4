"""Where a layer's values can be, all over the ball."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from orbital_bench.plugins.models.chain_bounds.forms import Forms, Selection
from orbital_bench.plugins.models.verification.convolution import Array
from orbital_bench.plugins.models.verification.rounding import FIXED_ROUNDINGS, TINY, gamma

CEILING = 1e12
"""Nothing is proved if a weight or a value may be larger, so that no product of three overflows float32."""


@dataclass(frozen=True)
class Ranges:
    """Each value is `centre`, plus the sum of the `forms`, plus at most `slack`.

    `spread` bounds that sum, and the forms' norms. Without forms, this is interval arithmetic. Arrays are
    (features, times), where a feature is one row of one map.
    """

    centre: Array
    spread: Array
    slack: Array
    forms: tuple[Forms, ...] = ()

    @property
    def reach(self) -> Array:
        return self.spread + self.slack

    @property
    def size(self) -> Array:
        return np.abs(self.centre) + self.reach

    def intervals(self) -> Self:
        return replace(self, forms=())

    def tightened(self) -> Self:
        """With the spread that the forms give."""
        if not self.forms:
            return self
        features, times = self.centre.shape
        itself = Selection(np.arange(features)[None], np.zeros(1, int), 1, times)
        spread = sum(forms.reaches(itself, np.ones((1, 1, 1, 1)))[0] for forms in self.forms)
        slack = self.slack + gamma(FIXED_ROUNDINGS) * self.spread
        return replace(self, spread=np.minimum(self.spread, spread), slack=slack)

    def with_slack_as_forms(self) -> Self:
        """Slack can cancel in later layers only if they know where it came from."""
        slack = self.slack if self.forms else self.reach
        forms = (*self.forms, Forms.independent(slack, slack.shape[1]))
        return replace(self, spread=self.reach, slack=np.zeros_like(slack), forms=forms)

    def scaled(self, scale: Array, shift: Array, error: Array) -> Self:
        """After `scale · value + shift`, give or take `error`."""
        spread, forms = np.abs(scale) * self.spread, tuple(forms.scaled(scale) for forms in self.forms)
        return type(self)(
            scale * self.centre + shift, spread, np.abs(scale) * self.slack + error + TINY, forms
        )
