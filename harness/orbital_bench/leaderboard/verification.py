"""Attacks an entry's checkpoints again, to check its claims."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.size import count_macs, count_parameters
from orbital_bench.errors import RunError
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.cases import Case, plugin
from orbital_bench.leaderboard.counting import Recount
from orbital_bench.leaderboard.entry import Entry, Result
from orbital_bench.leaderboard.records import digest
from orbital_bench.leaderboard.rounding import rounded_otherwise
from orbital_bench.leaderboard.submission import without_local_paths
from orbital_bench.leaderboard.verdicts import Verification
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.outcomes import CONSTANT, Outcomes

CERTIFIED = "be certified"


class Audit:
    """Claiming too little is allowed. A claim that fails here is excused only if rounding decides it.

    An excuse gains the entry nothing: the verification holds what was found, and the worse outcome counts.
    """

    def __init__(self, entry: Entry, board: Board) -> None:
        self.entry, self.recount = entry, Recount(entry.costs)
        self.attacks = [plugin(Attack, entry.attacks[column]) for column in board.attacks]
        if [attack.column() for attack in self.attacks] != list(board.attacks):
            raise RunError("the board lists an attack under another attack's name")
        self.excused: list[str] = []
        self.found: dict[str, dict[str, Result]] = defaultdict(dict)

    def false_claims(self, rebuilt: Iterator[Case]) -> list[str]:
        """Those about the first decoder that has any."""
        claims = self.entry.outcomes()
        for case in rebuilt:
            claimed = claims[case.cell.subject][case.cell.seed]
            sizes = *_understated_sizes(self.entry, case.decoder), *self.recount.understated(case)
            if faults := [*_misnamed(self.entry, case.decoder), *sizes, *self._overstated(claimed, case)]:
                return [_at(case, fault) for fault in faults]
        return []

    def verification(self) -> Verification:
        return Verification(entry_sha256=digest(self.entry), found=self.found, costs=self.recount.largest)

    def _overstated(self, claimed: Outcomes, case: Case) -> Iterator[str]:
        found = _outcomes(case, self.attacks, claimed)
        # Claiming too little must not remove a flag: changing one prediction would hide a constant decoder.
        if found.constant and not claimed.constant:
            yield f"a flag is missing: {CONSTANT}"
        said, true = _claims(claimed, self.attacks), _claims(found, self.attacks)
        disputed, flag = {claim: said[claim] & ~true[claim] for claim in said}, _missing_flag(claimed, found)
        if not flag and not np.any(list(disputed.values())):
            return
        false, flag_stands = self._after_rounding_otherwise(claimed, case, disputed, bool(flag))
        # A proof allows for rounding, so nothing excuses a certified trial that is wrong or broken.
        false[CERTIFIED] |= replace(found, certified=claimed.certified).falsely_certified
        for claim in said:
            if false[claim].any():
                yield f"{_trials_are(false[claim])} said to {claim}, falsely"
            elif disputed[claim].any():
                self.excused.append(_at(case, f"{_trials_are(disputed[claim])} said to {claim}"))
        if flag and flag_stands:
            yield flag
        elif flag:
            self.excused.append(_at(case, f"it lacks the flag {'; '.join(found.attack_flags)}"))
        result = Result.of(found, len(self.entry.conditions.classes), case.checkpoint)
        self.found[case.cell.subject][str(case.cell.seed)] = result

    def _after_rounding_otherwise(
        self, claimed: Outcomes, case: Case, disputed: dict[str, np.ndarray], flag: bool
    ) -> tuple[dict[str, np.ndarray], bool]:
        """The claims that no other rounding makes true, and whether every one raises the missing flag."""
        false = {claim: trials.copy() for claim, trials in disputed.items()}
        for other in rounded_otherwise(case, aligned=bool(self.entry.conditions.preprocessing.alignment)):
            # A flag is about all trials.
            if not len(trials := np.flatnonzero(np.any(list(false.values()), axis=0) | flag)):
                break
            again = _outcomes(other, self.attacks, claimed, trials, probe=flag)
            for claim, true in _claims(again, self.attacks).items():
                false[claim][trials[true]] = False
            flag = flag and bool(_missing_flag(claimed, again))
        return false, flag


def _outcomes(
    case: Case,
    attacks: Sequence[Attack],
    claimed: Outcomes,
    trials: np.ndarray | None = None,
    probe: bool = True,
) -> Outcomes:
    # Certified trials are not attacked. An outside model may bring false bounds, so all of its trials are.
    trusted = type(case.decoder.model).__module__.startswith("orbital_bench.")
    found = case.attacked(attacks, trials, certify=trusted, probe=probe)
    if trusted or claimed.certified is None:
        return found
    return replace(found, certified=case.attacked(attacks[:1], trials, certify=True, probe=False).certified)


def _claims(outcomes: Outcomes, attacks: Sequence[Attack]) -> dict[str, np.ndarray]:
    """The trials of which each thing is said."""
    return {
        "be correct when clean": outcomes.clean,
        **{f"survive {attack.column()}": outcomes.survived[attack.column()] for attack in attacks},
        CERTIFIED: np.zeros_like(outcomes.clean) if outcomes.certified is None else outcomes.certified,
    }


def _missing_flag(claimed: Outcomes, found: Outcomes) -> str | None:
    if found.attack_flags and not claimed.attack_flags:
        return f"a flag is missing: {found.attack_flags[0]}"
    if claimed.reliable and not found.reliable:
        return f"the union is said to be reliable, falsely: {'; '.join(found.attack_flags)}"
    return None


def _misnamed(entry: Entry, decoder: Decoder) -> Iterator[str]:
    """Only the architecture's words are compared, since pruning may leave each decoder other widths."""
    said = entry.provenance.get("architecture")
    said = said if isinstance(said, dict) else {"name": said} if said else {}
    for key, true in without_local_paths(decoder.model.spec()).items():
        if isinstance(true, str) and said.get(key, true) != true:
            yield f"the checkpoint's architecture has the {key} {true}, not {said[key]}"


def _understated_sizes(entry: Entry, decoder: Decoder) -> Iterator[str]:
    layout = decoder.layout
    # A quantised network is entered at the size of the one that it came from.
    nets = [decoder.net, *([decoder.model.build(layout)] if decoder.rebuilt_by else [])]
    if entry.parameters < (parameters := min(map(count_parameters, nets))):
        yield f"the checkpoint has {parameters:,} parameters, not {entry.parameters:,}"
    if entry.macs < (macs := min(count_macs(net, len(layout.channels), layout.samples) for net in nets)):
        yield f"the checkpoint takes {macs:,} MACs, not {entry.macs:,}"
    if entry.electrodes and entry.electrodes < len(layout.channels):
        yield f"the checkpoint reads {len(layout.channels)} electrodes, not {entry.electrodes}"


def _trials_are(marked: np.ndarray) -> str:
    listed = ", ".join(map(str, np.flatnonzero(marked)[:10]))
    return f"trial {listed} is" if marked.sum() == 1 else f"trials {listed} are"


def _at(case: Case, text: str) -> str:
    return f"subject {case.cell.subject}, seed {case.cell.seed}: {text}"
