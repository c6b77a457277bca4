"""What a task returns and the store keeps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Artefact:
    """Arrays, and facts that JSON can hold. Together they make one safetensors file: no pickles."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
