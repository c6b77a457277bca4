"""The one decoder that a run recommends, across its models. It sees screening results, and no others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from orbital_bench.analysis.budget import Budget, Excess, count_in_words
from orbital_bench.analysis.selection import COUNTS_TIE, Tolerances, fewest_instructions, within
from orbital_bench.options import Options


class Recommendation(Options):
    model: str | None
    name: str | None
    """The variant, or None if nothing should ship."""
    why: str


@dataclass(frozen=True)
class Screened:
    model: str
    name: str
    clean: Fraction
    robust: Fraction
    parameters: int
    macs: int = 0
    electrodes: int = 0
    quantised: bool = False
    baseline: bool = False
    resized: bool = False
    flagged: bool = False
    dearer: str | None = None
    """If it measured slower, or took more energy, than its model's Full: by how much, in words."""
    instructions: float | None = None
    """A second, on the emulated microcontroller."""
    excess: Excess | None = None
    """None if it is inside the budget."""

    @property
    def label(self) -> str:
        return f"{self.model} {self.name}"

    @property
    def order(self) -> tuple[int | Fraction, ...]:
        """The smallest first. `TIES` words each step after the first."""
        return self.parameters, self.electrodes, not self.quantised, self.macs, -self.robust, -self.clean


TIES = (
    "reads fewer electrodes",
    "stores them in INT8",
    "takes fewer MACs",
    "is more robust",
    "is more accurate",
)
BY_BALANCED = ", by balanced accuracy"
UNFINISHED = Recommendation(
    model=None, name=None, why="Not every candidate has finished, and a choice among some would mislead."
)


def recommend(
    candidates: Sequence[Screened],
    tolerances: Tolerances,
    constant: Fraction,
    trials: str = "validation",
    balanced: bool = False,
    budget: Budget | None = None,
) -> Recommendation:
    """`constant` is what always giving one answer scores on those `trials`."""
    where = f"On {trials} trials{BY_BALANCED * balanced}"
    fitting = [one for one in candidates if not one.excess]
    why = list(_against_constant(candidates, fitting, constant, trials))
    if not fitting:
        why += [
            f"No candidate is inside the budget of {budget}.",
            _closest(candidates),
            *_uncounted(candidates),
        ]
        return Recommendation(model=None, name=None, why=" ".join(why))
    if budget and budget.limits:
        are = "is" if len(fitting) == 1 else "are"
        why.append(f"{len(fitting)} of {len(candidates)} candidates {are} inside the budget of {budget}.")
        why += _uncounted(candidates)

    unflagged = [one for one in fitting if not one.flagged]
    full = reference = max((one for one in candidates if one.baseline), key=lambda one: one.clean)
    if full.excess and unflagged:
        # Or a budget that costs more accuracy than the tolerance would leave nothing to choose from.
        reference = min(full, max(unflagged, key=lambda one: one.clean), key=lambda one: one.clean)
        lowered = f", so {reference.label} sets the bar for clean accuracy" * (reference is not full)
        why.append(f"{full.label} ({_percent(full.clean)} clean) {full.excess.words}{lowered}.")
    accurate = [one for one in unflagged if within(one.clean, reference.clean, tolerances.clean)]
    near = (
        f"at most {_points(tolerances.clean)} below the clean accuracy of {reference.label} "
        f"({_percent(reference.clean)})"
    )
    inside = " inside the budget" * (len(fitting) < len(candidates))
    if not accurate:
        why.append(f"{where}, every candidate{inside}{f' {near}' * bool(unflagged)} is flagged.")
        return Recommendation(model=None, name=None, why=" ".join(why))

    best = max(accurate, key=lambda one: one.robust)
    close = [one for one in accurate if within(one.robust, best.robust, tolerances.robust)]
    chosen, reasons = _cheapest(close, best, tolerances.robust)
    if len(accurate) == 1 and chosen is reference and len(unflagged) > 1:
        why.append(
            f"{where}, every other unflagged candidate{inside} is over {_points(tolerances.clean)} below the "
            f"clean accuracy of {chosen.label} ({_percent(chosen.clean)})."
        )
    elif len(accurate) == 1:
        bar = f" {near}" * (chosen is not reference)
        why.append(f"{where}, {chosen.label} is the only unflagged candidate{inside}{bar}.")
    else:
        leader = chosen if chosen.robust == best.robust else best
        others = sum(one.robust == best.robust for one in accurate) - 1
        leads = f"ties with {others} more as" if others else "is"
        why.append(
            f"{where}, {len(accurate)} unflagged candidates{inside} are {near}. "
            f"{leader.label} {leads} the most robust of them ({_percent(best.robust)})."
        )
        why += reasons
    if chosen.dearer:
        place = "where it was timed" if chosen.instructions else "on the device"
        why.append(f"{chosen.label} is no saving {place}: it {chosen.dearer}.")
    sturdiest = max((one for one in candidates if not one.flagged), key=lambda one: (one.robust, one.clean))
    if not within(best.robust, sturdiest.robust, tolerances.robust):
        lead = f"{_percent(sturdiest.robust)} against {_percent(chosen.robust)}"
        why.append(f"{sturdiest.label} is more robust ({lead}), but {_obstacle(sturdiest, reference)}.")
    return Recommendation(model=chosen.model, name=chosen.name, why=" ".join(why))


def _against_constant(
    candidates: Sequence[Screened], fitting: list[Screened], constant: Fraction, trials: str
) -> Iterator[str]:
    """Of the widest group of which it is true."""
    for group, inside in (candidates, ""), (fitting, " inside the budget"):
        unflagged = [one for one in group if not one.flagged]
        if group and (best := max(one.robust for one in unflagged or group)) <= constant:
            which = "unflagged " * (0 < len(unflagged) < len(group))
            yield (
                f"No {which}candidate{inside} beats a constant answer under the threat: on {trials} trials "
                f"the most robust keeps {_percent(best)}, and a constant {_percent(constant)}."
            )
            return


def _closest(candidates: Sequence[Screened]) -> str:
    excesses = {one: one.excess for one in candidates if one.excess}
    closest = min(excesses, key=lambda one: (excesses[one].factor, one.flagged, -one.robust))
    if math.isinf(excesses[closest].factor):
        return "None was counted on the microcontroller, and an unknown cost is not inside it."
    return f"The closest, {closest.label}{' (flagged)' * closest.flagged}, {excesses[closest].words}."


def _uncounted(candidates: Sequence[Screened]) -> Iterator[str]:
    """The first cause, with its remedy. A float decoder's comes first, since C takes no quantised one."""
    ordered = sorted(candidates, key=lambda one: one.quantised)
    if notes := [one.excess.note for one in ordered if one.excess and one.excess.note]:
        yield notes[0] + f" `not_emulated` in summary.json names {len(notes) - 1} more." * (len(notes) > 1)


def _obstacle(one: Screened, reference: Screened) -> str:
    if one.excess:
        return one.excess.words
    needed = math.ceil(100 * (reference.clean - one.clean)) / 100
    return f"not accurate enough ({_percent(one.clean)}); a `tolerances.clean` of {needed:g} admits it"


def _cheapest(close: list[Screened], best: Screened, tolerance: float) -> tuple[Screened, list[str]]:
    """Of those that are nearly as robust as `best`, and the reasons that decided."""
    close = sorted(close, key=lambda one: one.order)
    near = f"within {_points(tolerance)} of the most robust"
    if len(close) == 1:
        return close[0], [f"No other is within {_points(tolerance)} of that."]

    def own(one: Screened) -> str:
        return one.label + f" ({_percent(one.robust)})" * (one.robust < best.robust)

    if (fewest := fewest_instructions(close)) is not None:
        chosen, *rivals = fewest
        count = f"the fewest instructions a second ({count_in_words(chosen.instructions or 0)})"
        if not rivals:
            return chosen, [f"Of the {len(close)} candidates {near}, {own(chosen)} takes {count}."]
        ties = f"Of the {len(close)} candidates {near}, {len(fewest)} take {count}, to {COUNTS_TIE:.0%}."
        return chosen, [ties, *_smallest(chosen, rivals, str(len(fewest)), own(chosen))]

    # Compression that only slows a decoder down saves nothing, where one of full size would do.
    # One that was counted is meant for a microcontroller, and not for the machine that timed it.
    whole = {one.model for one in close if not one.resized}
    slower = [
        one for one in close if one.dearer and one.resized and one.model in whole and not one.instructions
    ]
    chosen, *rivals = (one for one in close if one not in slower)
    passed_over, reasons = [one for one in slower if one.order < chosen.order], []
    if passed_over:
        more = f", like {len(passed_over) - 1} more" * (len(passed_over) > 1)
        reasons.append(f"{passed_over[0].label} is passed over{more}: it {passed_over[0].dearer}.")
    if rivals:
        group = f"{len(rivals) + 1} {'other ' * bool(passed_over)}candidates {near}"
        reasons += _smallest(chosen, rivals, group, own(chosen))
    elif chosen.robust < best.robust:
        reasons.append(f"{own(chosen)} is the only other {near}.")
    return chosen, reasons


def _smallest(chosen: Screened, rivals: list[Screened], group: str, own: str) -> Iterator[str]:
    if rivals[-1].parameters == chosen.parameters:
        yield f"The {group} have {chosen.parameters:,} parameters each."
    else:
        yield f"Of the {group}, {own} has the fewest parameters ({chosen.parameters:,})."
    if (rival := rivals[0]).parameters == chosen.parameters:
        steps = zip(TIES, chosen.order[1:], rival.order[1:], strict=True)
        reason = next((words for words, mine, theirs in steps if mine != theirs), "comes first in the suite")
        yield f"{chosen.label} is chosen over {rival.label}, of the same size, because it {reason}."


def _percent(share: Fraction) -> str:
    return f"{float(share):.2%}"


def _points(tolerance: float) -> str:
    return f"{100 * tolerance:g} point{'s' * (tolerance != 0.01)}"
