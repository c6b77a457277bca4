"""Cues on a trigger line, which may carry button presses too."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import groupby, pairwise
from operator import or_
from typing import TYPE_CHECKING

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.marks import Origin, plain_mark

if TYPE_CHECKING:
    from mne.io import BaseRaw

Step = tuple[int, int]
"""The sample at which the line takes a value, and that value."""

CODE_BITS = 2**16 - 1
"""BioSemi keeps the amplifier's state above these."""
LAG_SECONDS = 0.1
"""An annotation and a pulse of one class that lie this close are one cue."""


def with_triggers(
    recording: ob.Recording, raw: "BaseRaw", classes: Mapping[str, str], origin: Origin
) -> ob.Recording:
    """The recording's annotated events, joined by those that only the trigger line has."""
    if origin == "annotations":
        return recording
    if origin not in ("auto", "both"):
        recording = replace(recording, labels=[], cues=np.empty(0))
    assert recording.cues is not None
    annotated: dict[str, list[float]] = {}
    for mark, cue in zip(map(plain_mark, recording.labels), recording.cues, strict=True):
        annotated.setdefault(classes.get(mark, mark), []).append(cue)
    codes = {int(mark) for mark in classes if mark.isdecimal()} - {0}
    lines = _lines(raw, origin, recording.source)
    events = {name: events_on(line, codes) for name, line in lines.items()}
    cues_on = {
        name: cues for name in lines if (cues := tuple(one for one in events[name] if one[1] in codes))
    }
    if len(set(cues_on.values())) > 1:
        raise ob.InputError(
            f"{recording.source}: the trigger lines {' and '.join(cues_on)} each carry the classes' codes; "
            "name the one with the cues in `dataset.marks_from`"
        )
    pulses = sorted({step for own in events.values() for step in own})
    taken_off = sum(
        (button_bits_taken_off(lines[name], cues) for name, cues in cues_on.items()), Counter[str]()
    )
    recording = replace(recording, ignored=Counter(recording.ignored) + taken_off)
    reach = LAG_SECONDS * recording.rate
    new = [
        (cue, mark)
        for cue, mark in ((cue, str(code)) for cue, code in pulses)
        if all(abs(cue - other) > reach for other in annotated.get(classes.get(mark, mark), ()))
    ]
    for name in dict.fromkeys(classes.values()) if origin == "auto" else ():
        pulsed = [cue for cue, code in pulses if classes.get(str(code)) == name]
        only_pulsed, noted = [cue for cue, mark in new if classes.get(mark) == name], annotated.get(name)
        if only_pulsed and noted and min(pulsed) <= max(noted) + reach and min(noted) <= max(pulsed) + reach:
            raise ob.InputError(
                f"{recording.source}: the annotations have {len(noted)} cues of {name} and the trigger line "
                f"{len(pulsed)}, of which the one at {only_pulsed[0] / recording.rate:g} s is not annotated; "
                "set `dataset.marks_from` to annotations, trigger or both"
            )
    every = np.concatenate([np.asarray(recording.cues), [cue for cue, _ in new]])
    marks, order = [*recording.labels, *(mark for _, mark in new)], np.argsort(every, kind="stable")
    return replace(recording, labels=[marks[index] for index in order], cues=every[order])


def button_bits_taken_off(line: np.ndarray, cues: Iterable[Step]) -> Counter[str]:
    """The cues that were found under other bits, to be listed with the ignored marks."""
    return Counter(
        f"button bits of {value}, read as {code}"
        for cue, code in cues
        if (value := round(abs(line[cue])) & CODE_BITS) > code
    )


def _lines(raw: "BaseRaw", origin: Origin, source: str) -> dict[str, np.ndarray]:
    names = [name for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True) if kind == "stim"]
    # Neuromag stores each bit as a channel too, beside the one that sums them.
    names = [name for name in ("STI101", "STI 014") if name in names][:1] or names
    if origin not in ("auto", "trigger", "both"):
        if origin not in raw.ch_names:
            known = ["annotations", "trigger", "both", *raw.ch_names]
            raise ob.InputError(f"{source}: `dataset.marks_from` is {origin}; {ob.suggestion(origin, known)}")
        names = [origin]
    return {name: raw.get_data([name], verbose="error")[0] for name in names}


def events_on(line: np.ndarray, codes: Collection[int]) -> list[Step]:
    """Each event's sample and code. `codes` are those of the classes."""
    samples = np.flatnonzero(np.isfinite(line))
    values = np.abs(np.rint(line[samples])).astype(np.int64) & CODE_BITS
    changes = np.flatnonzero(np.diff(values, prepend=0))
    own = reduce(or_, codes, 0)  # the bits that the classes use
    steps = _settled(
        list(zip(samples[changes].tolist(), values[changes].tolist(), strict=True)), len(line), own
    )
    buttons = _button_bits([value for _, value in steps], codes, own)
    mostly_at_rest = np.count_nonzero(values) < len(values) / 2
    events = []
    for active, group in groupby(steps, key=lambda step: step[1] != 0):
        pulse = list(group)
        if active and len(pulse) == 1:
            events += pulse
        elif active:
            for bits in (~buttons, buttons):
                found = [step for step in _changes([(at, value & bits) for at, value in pulse]) if step[1]]
                events += _without_returns(found, codes) if mostly_at_rest else found
    return sorted(events)


def _changes(steps: list[Step]) -> list[Step]:
    return [next(same) for _, same in groupby(steps, key=lambda step: step[1])]


def _settled(steps: list[Step], end: int, own: int) -> list[Step]:
    """A port's bits do not all switch at once, so a code's first or last sample can lack some of them."""
    lengths = [0, *np.diff([*(at for at, _ in steps), end]), 0]
    values = [0, *(value for _, value in steps), 0]
    settled = []
    for index, (at, value) in enumerate(steps, 1):
        near = (index + 1, index - 1) if value & own and lengths[index] == 1 else ()
        whole = [values[other] for other in near if lengths[other] > 2 and values[other] & value == value]
        settled.append((at, [*whole, value][0]))
    return _changes(settled)


def _button_bits(values: list[int], codes: Collection[int], own: int) -> int:
    """The bits that no class uses, and that come and go independently of the classes' codes."""
    apart: Counter[int] = Counter()
    together: Counter[int] = Counter()
    for before, value, after in zip(values, values[1:], values[2:], strict=False):
        code, extra = value & own, value & ~own
        # On both sides, either the code is held and the other bits differ, or they are held without it.
        if code in codes and all(near & own == code or near == extra for near in (before, after)):
            apart.update(_bits(extra))
    for before, value in pairwise(values):
        if before and value and (before ^ value) & own:
            together.update(_bits((before ^ value) & ~own))
    # A press can fall on a cue's very sample, but seldom does. A bit of another code does so all the time.
    return sum(bit for bit, count in apart.items() if count > 2 * together[bit])


def _bits(value: int) -> list[int]:
    return [1 << place for place in range(value.bit_length()) if value >> place & 1]


def _without_returns(pulse: list[Step], codes: Collection[int]) -> list[Step]:
    """A pulse that falls back to its code, after something was added to it, is still one cue."""
    cues = [step for step in pulse if step[1] in codes]
    if len({code for _, code in cues}) != 1:
        return pulse
    returns = {step for before, step in pairwise(pulse) if step in cues[1:] and before[1] > step[1]}
    return [step for step in pulse if step not in returns]
