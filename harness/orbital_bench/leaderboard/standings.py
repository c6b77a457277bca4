"""Every number on the leaderboard, computed from the entries' outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from operator import attrgetter

import numpy as np

from orbital_bench.analysis.scores import Scores, mean
from orbital_bench.analysis.statistics import PairedTest, bootstrap_interval, holm, paired_test
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.packing import unpack_bits
from orbital_bench.leaderboard.records import digest
from orbital_bench.leaderboard.verdicts import Challenge, Verdict, Verifier
from orbital_bench.robustness.outcomes import Outcomes

BLACK_BOX = ("square", "noise", "transfer")
BLACK_BOX_WINS = "black-box-wins: an attack without gradients broke a trial that all others left"
SHARED_CHECKPOINT = "one-model: several seeds of a subject have the same checkpoint"
FALSE_CERTIFICATE = "false-certificate: a challenge broke a trial that the entry calls certified"


@dataclass(frozen=True)
class Lowering:
    """What one challenge took from an entry: the trials that no attack before it had broken."""

    credit: str
    attack: str
    verifier: str
    trials: int


@dataclass
class Standing:
    """Accuracies are listed by subject, in the board's order."""

    name: str
    entry: Entry
    clean: list[Fraction]
    union: list[Fraction]
    certified: list[Fraction] | None
    attacks: dict[str, Fraction]
    interval: tuple[float, float]
    majority: Fraction
    flags: tuple[str, ...]
    verifiers: list[str]
    lowerings: list[Lowering]
    rank: int | None = None
    tests: dict[str, tuple[PairedTest, float]] = field(default_factory=dict)
    """Against the leader and the baseline, each with Holm's p over the board's entries."""


@dataclass(frozen=True)
class Standings:
    name: str
    board: Board
    rows: list[Standing]
    """The ranked entries from the best, then the flagged ones."""
    references: dict[str, Standing]
    """The leader and the baseline, where the board has them."""


class Findings:
    """A board's verdicts, by what they are about."""

    def __init__(self, verdicts: Iterable[tuple[Verdict, Verifier]]) -> None:
        self.verifiers: dict[str, list[str]] = defaultdict(list)
        self.challenges: list[tuple[Challenge, str]] = []
        self.breaks: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for verdict, verifier in verdicts:
            if verdict.verification:
                self.verifiers[verdict.verification.entry_sha256].append(verifier.name)
            if verdict.challenge:
                for one in verdict.challenge.breaks:
                    self.breaks[one.subject, one.checkpoint].append((len(self.challenges), one.broken))
                self.challenges.append((verdict.challenge, verifier.name))

    def lowered(self, entry: Entry) -> tuple[dict[str, dict[int, Outcomes]], list[Lowering]]:
        """The entry's outcomes, in which the challenges together are one more attack."""
        outcomes, taken = entry.outcomes(), defaultdict[int, int](int)
        for subject, by_seed in outcomes.items():
            for seed, one in by_seed.items():
                standing = one.union
                for index, bits in self.breaks.get(
                    (subject, entry.results[subject][str(seed)].checkpoint), ()
                ):
                    broken = unpack_bits(bits, len(standing))
                    taken[index] += int((standing & broken).sum())
                    standing = standing & ~broken
                by_seed[seed] = _with_survivors(one, standing)
        lowerings = [
            Lowering(challenge.credit, challenge.attack, verifier, trials)
            for index, trials in sorted(taken.items())
            for challenge, verifier in [self.challenges[index]]
            if trials
        ]
        return outcomes, lowerings


def standings_of(folder: Folder) -> list[Standings]:
    """Real data first. Faulty files are left out, and listed in `folder.problems`."""
    boards = sorted(folder.boards().items(), key=lambda item: item[1].conditions.simulated)
    return [_board_standings(folder, name, board) for name, board in boards]


def _board_standings(folder: Folder, name: str, board: Board) -> Standings:
    findings = Findings(folder.verdicts(name, board))
    rows = [_standing(stem, entry, board, findings) for stem, entry in folder.entries(name, board)]
    rows.sort(key=lambda row: (bool(row.flags), -mean(row.union), -mean(row.clean), row.entry.parameters))
    ranks: dict[Fraction, int] = {}
    for place, row in enumerate((row for row in rows if not row.flags), start=1):
        row.rank = ranks.setdefault(mean(row.union), place)
    roles = {
        "leader": next((row for row in rows if row.rank), None),
        "baseline": next((row for row in rows if row.name == board.baseline), None),
    }
    references = {role: row for role, row in roles.items() if row}
    for role, reference in references.items():
        _test_against(role, reference, rows)
    return Standings(name, board, rows, references)


def _standing(name: str, entry: Entry, board: Board, findings: Findings) -> Standing:
    outcomes, lowerings = findings.lowered(entry)
    scores = Scores({subject: outcomes[subject] for subject in board.conditions.labels})
    union = scores.by_subject(attrgetter("union"))
    certified = all(one.certified is not None for one in scores.all())
    return Standing(
        name=name,
        entry=entry,
        clean=scores.by_subject(attrgetter("clean")),
        union=union,
        certified=scores.by_subject(attrgetter("certified")) if certified else None,
        attacks={attack: scores.survival(attack) for attack in scores.attacks() if attack in entry.attacks},
        interval=bootstrap_interval(union),
        majority=scores.majority_rate(),
        flags=tuple(dict.fromkeys([*scores.flags(), *_evident_flags(entry, scores)])),
        verifiers=findings.verifiers.get(digest(entry), []),
        lowerings=lowerings,
    )


def _with_survivors(outcomes: Outcomes, standing: np.ndarray) -> Outcomes:
    # No entry can have an attack with an empty name.
    outcomes = replace(outcomes, survived={**outcomes.survived, "": standing})
    if outcomes.certified is None or not (outcomes.certified & ~standing).any():
        return outcomes
    return replace(outcomes, certified=None, flags=(*outcomes.flags, FALSE_CERTIFICATE))


def _evident_flags(entry: Entry, scores: Scores) -> Iterator[str]:
    """The flags that follow from the outcomes alone, and so cannot be dropped."""
    if any(len({one.checkpoint for one in seeds.values()}) < len(seeds) for seeds in entry.results.values()):
        yield SHARED_CHECKPOINT
    # Two universal perturbations of equal strength break different trials.
    if entry.conditions.threat.universal:
        return
    blind = {column for column, spec in entry.attacks.items() if spec.get("name") in BLACK_BOX}
    for one in scores.all():
        if _survivors(one, entry.attacks.keys() - blind).sum() > _survivors(one, entry.attacks).sum():
            yield BLACK_BOX_WINS


def _survivors(outcomes: Outcomes, attacks: Iterable[str]) -> np.ndarray:
    columns = [outcomes.survived[attack] for attack in attacks if attack in outcomes.survived]
    return np.logical_and.reduce([outcomes.clean, *columns])


def _test_against(role: str, reference: Standing, rows: Sequence[Standing]) -> None:
    others = [row for row in rows if row is not reference]
    tests = [paired_test(row.union, reference.union) for row in others]
    for row, test, adjusted in zip(others, tests, holm([test.p for test in tests]), strict=True):
        row.tests[role] = test, adjusted
