"""Every number on the leaderboard, computed from the entries' outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from operator import attrgetter
from statistics import mean

import numpy as np

from orbital_bench.analysis.scores import Scores
from orbital_bench.analysis.statistics import Interval, PairedTest, holm, paired_test, t_interval
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.entry import Costs, Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.packing import unpack_bits
from orbital_bench.leaderboard.records import Spec, digest
from orbital_bench.leaderboard.verdicts import Verdict, Verification, Verifier
from orbital_bench.robustness.balanced import are_unequal
from orbital_bench.robustness.black_box import is_black_box, wins
from orbital_bench.robustness.outcomes import RADIUS_SEARCH, Outcomes

SHARED_CHECKPOINT = "one-model: several seeds of a subject have the same checkpoint"
ENTERED_TWICE = "entered-twice: its decoders are those of the entry"
FALSE_CERTIFICATE = "false-certificate: a challenge broke a trial that the entry calls certified"


@dataclass(frozen=True)
class Lowering:
    """What one challenge took from an entry: the trials by which it lowered the union."""

    credit: str
    attack: str
    verifier: str
    trials: int = 0


@dataclass
class Standing:
    """Accuracies are listed by subject, in the board's order. With unequal classes they are balanced."""

    name: str
    entry: Entry
    clean: list[Fraction]
    union: list[Fraction]
    certified: list[Fraction] | None
    attacks: dict[str, Fraction]
    interval: Interval | None
    scores: Scores
    flags: tuple[str, ...]
    eligible: bool
    """Whether it is ranked. It must pass a run's checks, and have a separate checkpoint for each seed."""
    verifiers: list[str]
    lowerings: list[Lowering]
    rounded_away: int
    """By how many trials the verifiers' rounding lowered the union."""
    costs: Costs | None
    """The larger of its own counts and its verifiers'."""
    recounted: bool
    twin: str | None = None
    """The entry that is ranked in its place, since they have the same decoders."""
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
    constant: Scores
    """Of always answering each subject's most frequent class, which no attack can change."""

    @property
    def balanced(self) -> bool:
        return self.constant.balanced

    @property
    def on_device(self) -> bool:
        """Whether its decoders could run live, and so have device costs."""
        return self.board.conditions.preprocessing.causal


class Findings:
    """A board's verdicts: verifications by the entry's digest, and breaks by subject and checkpoint."""

    def __init__(self, verdicts: Iterable[tuple[Verdict, Verifier]]) -> None:
        self.verifications: dict[str, list[tuple[str, Verification]]] = defaultdict(list)
        self.challenges: list[Lowering] = []
        self.breaks: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for verdict, verifier in verdicts:
            if verification := verdict.verification:
                self.verifications[verification.entry_sha256].append((verifier.name, verification))
            if challenge := verdict.challenge:
                for one in challenge.breaks:
                    self.breaks[one.subject, one.checkpoint].append((len(self.challenges), one.broken))
                self.challenges.append(Lowering(challenge.credit, challenge.attack, verifier.name))

    def verified(self, entry: Entry) -> dict[str, dict[int, Outcomes]]:
        """The entry's outcomes, less what a verifier's processor rounded the other way."""
        outcomes = entry.outcomes()
        for _, verification in self.verifications.get(digest(entry), ()):
            for subject, by_seed in outcomes.items():
                for seed, own in by_seed.items():
                    if found := verification.found.get(subject, {}).get(str(seed)):
                        by_seed[seed] = _worse(own, found.outcomes(own.labels, entry.conditions))
        return outcomes

    def lowered(self, entry: Entry) -> tuple[dict[str, dict[int, Outcomes]], list[Lowering]]:
        """The verified outcomes, in which each challenge is one more attack."""
        outcomes, taken = self.verified(entry), defaultdict[int, int](int)
        for subject, by_seed in outcomes.items():
            for seed, one in by_seed.items():
                survived = one.survived.items()
                attacks = [(name, entry.attacks[name], one.clean & ~kept) for name, kept in survived]
                checkpoint = entry.results[subject][str(seed)].checkpoint
                for index, bits in self.breaks.get((subject, checkpoint), ()):
                    name = self.challenges[index].attack
                    broken = one.clean & unpack_bits(bits, len(one.clean))
                    attacks.append((name, {"name": name}, broken))
                    before = by_seed[seed]
                    # The line break keeps this name apart from those of the entry's own attacks.
                    by_seed[seed] = before.with_breaks(f"challenge\n{len(attacks)}", broken)
                    taken[index] += int(before.union.sum() - by_seed[seed].union.sum())
                by_seed[seed] = _with_implied_flags(by_seed[seed], attacks)
        return outcomes, [replace(self.challenges[i], trials=taken[i]) for i in sorted(taken) if taken[i]]


def standings_of(folder: Folder) -> list[Standings]:
    """Real data first. Faulty files are left out, and listed in `folder.problems`."""
    boards = sorted(folder.boards().items(), key=lambda item: item[1].conditions.simulated)
    return [_board_standings(folder, name, board) for name, board in boards]


def _board_standings(folder: Folder, name: str, board: Board) -> Standings:
    findings = Findings(folder.verdicts(name, board))
    constant = _constant(board)
    rows = [_standing(stem, entry, constant, findings) for stem, entry in folder.entries(name, board)]
    _bar_twins(rows)
    rows.sort(key=lambda row: (not row.eligible, -mean(row.union), -mean(row.clean), row.entry.parameters))
    ranks: dict[Fraction, int] = {}
    for place, row in enumerate((row for row in rows if row.eligible), start=1):
        row.rank = ranks.setdefault(mean(row.union), place)
    roles = {
        "leader": next((row for row in rows if row.rank), None),
        "baseline": next((row for row in rows if row.name == board.baseline), None),
    }
    references = {role: row for role, row in roles.items() if row}
    for role, reference in references.items():
        _test_against(role, reference, rows)
    return Standings(name, board, rows, references, constant)


def _constant(board: Board) -> Scores:
    def answering(labels: np.ndarray) -> Outcomes:
        answers = np.full_like(labels, np.bincount(labels).argmax())
        return Outcomes(labels=labels, predictions=answers, survived={}, certified=answers == labels)

    labels = {subject: board.conditions.labels_of(subject) for subject in board.conditions.labels}
    # A board keeps no training labels.
    unequal = are_unequal(map(np.bincount, labels.values()))
    return Scores({subject: {board.seeds[0]: answering(own)} for subject, own in labels.items()}, unequal)


def _bar_twins(rows: Sequence[Standing]) -> None:
    """Of entries with the same decoders, the one that claims least is ranked."""
    first: dict[frozenset[str], str] = {}
    for row in sorted(rows, key=lambda row: (mean(row.union), not row.verifiers)):
        if (twin := first.setdefault(row.entry.checkpoints, row.name)) != row.name:
            row.twin, row.eligible, row.flags = twin, False, (*row.flags, f"{ENTERED_TWICE} {twin}")


def _standing(name: str, entry: Entry, constant: Scores, findings: Findings) -> Standing:
    outcomes, lowerings = findings.lowered(entry)
    scores = replace(constant, outcomes={subject: outcomes[subject] for subject in constant.outcomes})
    verifications = findings.verifications.get(digest(entry), [])
    recounts = [verification.costs for _, verification in verifications if verification.costs]
    lost = _survivors(Scores(entry.outcomes())) - _survivors(scores) if verifications else 0
    union = scores.subject_scores(attrgetter("union"))
    certified = all(one.certified is not None for one in scores.all())
    shared = any(len({one.checkpoint for one in by.values()}) < len(by) for by in entry.results.values())
    interval = t_interval(union)
    return Standing(
        name=name,
        entry=entry,
        clean=scores.subject_scores(attrgetter("clean")),
        union=union,
        certified=scores.subject_scores(attrgetter("certified")) if certified else None,
        attacks={attack: scores.survival(attack) for attack in scores.attacks() if attack in entry.attacks},
        interval=interval and (max(0.0, interval[0]), min(1.0, interval[1])),
        scores=scores,
        flags=(*scores.flags(), *[SHARED_CHECKPOINT] * shared),
        eligible=scores.eligible() and not shared,
        verifiers=[verifier for verifier, _ in verifications],
        lowerings=lowerings,
        rounded_away=lost and lost - sum(one.trials for one in lowerings),
        costs=entry.costs and reduce(Costs.at_least, recounts, entry.costs),
        recounted=bool(recounts),
    )


def _survivors(scores: Scores) -> int:
    return sum(int(one.union.sum()) for one in scores.all())


def _worse(own: Outcomes, found: Outcomes) -> Outcomes:
    predictions = np.where(own.clean, found.predictions, own.predictions)

    def survivors(attack: str) -> np.ndarray:
        both = [one.survived.get(attack, one.clean) & (predictions == own.labels) for one in (own, found)]
        # Two processors fit two universal perturbations, and only one can be sent.
        return min(both, key=np.count_nonzero) if own.universal else both[0] & both[1]

    return replace(
        own,
        predictions=predictions,
        survived={attack: survivors(attack) for attack in own.survived},
        certified=None
        if own.certified is None or found.certified is None
        else own.certified & found.certified,
        attack_flags=(*own.attack_flags, *found.attack_flags),
        reliable=own.reliable and found.reliable,
    )


def _with_implied_flags(outcomes: Outcomes, attacks: Sequence[tuple[str, Spec, np.ndarray]]) -> Outcomes:
    """Add the flags that the outcomes themselves imply, so that an entry cannot leave them out."""
    # The search's column keeps every attack's breaks, a blind one's too.
    white = [broken for name, spec, broken in attacks if not is_black_box(spec) and name != RADIUS_SEARCH]
    black = [(name, broken) for name, spec, broken in attacks if is_black_box(spec)]
    found, refuted = list(wins(white, black, outcomes.universal)), bool(outcomes.falsely_certified.any())
    return replace(
        outcomes,
        certified=None if refuted else outcomes.certified,
        attack_flags=(*outcomes.attack_flags, *(win.flag for win in found), *[FALSE_CERTIFICATE] * refuted),
        reliable=outcomes.reliable and all(win.stray for win in found) and not refuted,
    )


def _test_against(role: str, reference: Standing, rows: Sequence[Standing]) -> None:
    others = [row for row in rows if row is not reference]
    tests = [paired_test(row.union, reference.union) for row in others]
    for row, test, adjusted in zip(others, tests, holm([test.p for test in tests]), strict=True):
        row.tests[role] = test, adjusted
