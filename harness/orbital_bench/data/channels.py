"""Channels match by name, whatever their case, padding or order."""

import re
from collections.abc import Sequence

from orbital_bench.errors import InputError


def plain(name: str) -> str:
    """`Fc3.`, ` FC3` and `EEG FC3-Ref` are all `FC3`."""
    padded = name.upper().strip(" .\0")
    return re.sub(r"^EEG[ :_-]+|-REF$", "", padded).strip(" .")


def positions(wanted: Sequence[str], present: Sequence[str], source: str) -> list[int]:
    """Where each wanted channel lies among those present."""
    found: dict[str, list[int]] = {}
    for index, name in enumerate(present):
        found.setdefault(plain(name), []).append(index)
    if missing := [name for name in wanted if plain(name) not in found]:
        raise InputError(
            f"{source}: no channel {', '.join(missing)}; it has {', '.join(present)}. "
            "List channels that every recording has under `dataset.channels`"
        )
    for name in wanted:
        if len(twins := found[plain(name)]) > 1:
            names = " and ".join(repr(present[index]) for index in twins)
            raise InputError(f"{source}: the channels {names} have the same name; rename one")
    indices = [found[plain(name)][0] for name in wanted]
    if len(set(indices)) < len(indices):
        raise InputError(f"{source}: a channel is asked for twice in {', '.join(wanted)}; list each once")
    return indices
