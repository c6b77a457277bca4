"""braindecode's own models."""

import warnings
from typing import Any

from torch import nn


def construct(class_name: str, **options: Any) -> nn.Module:
    """A new braindecode model, without the warnings that its own defaults raise."""
    with warnings.catch_warnings(action="ignore"):
        from braindecode import models
        from mne import use_log_level

        # MNE also logs them, on standard output.
        with use_log_level("error"):
            return getattr(models, class_name)(**options)
