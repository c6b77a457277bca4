"""Seeds come from names, never from order, so that scheduling cannot change a result."""

import hashlib
import json


def seed_from(*names: str | int) -> int:
    """A 63-bit seed that depends on every name, and on nothing else."""
    digest = hashlib.sha256(json.dumps(names).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1
