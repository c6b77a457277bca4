"""Attacks an entry's checkpoints again, to check its claims."""

from collections.abc import Iterator, Sequence

import numpy as np

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.size import count_macs, count_parameters
from orbital_bench.errors import RunError
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.cases import Case, plugin
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.outcomes import CONSTANT, Outcomes


def false_claims(entry: Entry, board: Board, rebuilt: Iterator[Case]) -> Iterator[str]:
    """Each claim of the entry that its checkpoints do not support. Claiming too little is allowed."""
    attacks, claims = [plugin(Attack, entry.attacks[column]) for column in board.attacks], entry.outcomes()
    if [attack.column() for attack in attacks] != list(board.attacks):
        raise RunError("the board lists an attack under another attack's name")
    for case in rebuilt:
        claimed = claims[case.cell.subject][case.cell.seed]
        for fault in (*_understated_sizes(entry, case.decoder), *_overstated(claimed, case, attacks)):
            yield f"subject {case.cell.subject}, seed {case.cell.seed}: {fault}"


def _understated_sizes(entry: Entry, decoder: Decoder) -> Iterator[str]:
    layout = decoder.layout
    # A quantised network is entered at the size of the one that it came from.
    nets = [decoder.net, *([decoder.model.build(layout)] if decoder.rebuilt_by else [])]
    if entry.parameters < (parameters := min(map(count_parameters, nets))):
        yield f"the checkpoint has {parameters:,} parameters, not {entry.parameters:,}"
    if entry.macs < (macs := min(count_macs(net, len(layout.channels), layout.samples) for net in nets)):
        yield f"the checkpoint takes {macs:,} MACs, not {entry.macs:,}"


def _overstated(claimed: Outcomes, case: Case, attacks: Sequence[Attack]) -> Iterator[str]:
    # Certified trials are not attacked. An outside model may bring false bounds, so all of its trials are.
    trusted = type(case.decoder.model).__module__.startswith("orbital_bench.")
    found = case.attacked(attacks, certify=trusted)
    pairs = {"be correct when clean": (claimed.clean, found.clean)}
    for column in (attack.column() for attack in attacks):
        pairs[f"survive {column}"] = claimed.survived[column], found.survived[column]
    if claimed.certified is not None:
        proved = (found if trusted else case.attacked(attacks[:1], certify=True, probe=False)).certified
        pairs["be certified"] = claimed.certified, np.zeros_like(found.clean) if proved is None else proved
    for claim, (said, true) in pairs.items():
        if len(false := np.flatnonzero(said & ~true)):
            yield f"trial {', '.join(map(str, false[:10]))} is said to {claim}, falsely"
    # Claiming too little must not remove a flag: changing one prediction would hide a constant decoder.
    if found.constant and not claimed.constant:
        yield f"a flag is missing: {CONSTANT}"
    if found.attack_flags and not claimed.attack_flags:
        yield f"a flag is missing: {found.attack_flags[0]}"
    elif claimed.reliable and not found.reliable:
        yield f"the union is said to be reliable, falsely: {'; '.join(found.attack_flags)}"
