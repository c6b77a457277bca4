"""A run from named columns of samples, as in a table or a stream: which are EEG, and which hold marks."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.marks import plain_mark
from orbital_bench.plugins.datasets.files.request import Request
from orbital_bench.plugins.datasets.files.triggers import CODE_BITS, button_bits_taken_off, events_on

Marks = list[tuple[float, str]]
"""Each event's sample in the run, and its plain mark."""

ROLES = {
    "time": r"\w*timestamp\w*|((lsl|unix|local|device|elapsed|sample|date)?(times?|ts)|t|seconds)"
    r"(s|secs?|seconds|ms|[uμ]s|ns|unix|lsl|\d+hz)?",
    "counter": r"(eeg)?(sample|packet|package)s?(index|idx|id|n|no|num|number|count|counter)?(channel)?"
    r"|(eeg)?counter|index",
    "marker": r"(event|stim|class)?(mark|marker|mrk|trig|trigger|trg|sti|stim|stimulus|event|label|class"
    r"|target|annotation|status|cue|code|condition|tag|trialtype)s?"
    r"(channel|id|code|type|name|label|value|valueint)?\d*",
    "misc": r"other\d*|notused\d*|",
}
"""The usual names of the columns that are no signal, in lower case and without punctuation."""
MICROVOLTS = {"v": 1e6, "volt": 1e6, "mv": 1e3, "millivolt": 1e3, "nv": 1e-3, "nanovolt": 1e-3}


def role(name: str) -> str:
    """The type of the channel of this name, or `eeg` if the name does not tell."""
    bare = re.sub(r"[\W_]", "", name.casefold())
    return next((kind for kind, names in ROLES.items() if re.fullmatch(names, bare)), "eeg")


def run_of(
    stored: Sequence[ob.Channel],
    units: Sequence[str],
    values: Callable[[int], np.ndarray],
    clock: Clock,
    request: Request,
    source: str,
) -> ob.Recording:
    """The EEG, with its gaps and without marks. `values` gives a column by its position."""

    @lru_cache(maxsize=1)  # mostly, the channels that are judged are those that are kept
    def read(*picks: int) -> np.ndarray:
        ob.refuse_oversize(len(picks) * len(clock.places), source)
        return np.stack([values(index) for index in picks], dtype=np.float64)

    stored = [replace(one, type="marker") if one.name == request.marks_from else one for one in stored]
    picks, left_out = ob.select_channels(stored, request.channels, source, lambda picks: read(*picks))
    for channel in (stored[index] for index in picks):
        if channel.type in ("time", "counter", "marker"):
            raise ob.InputError(
                f"{source}: {channel.name} is its {channel.type} column; leave it out of `dataset.channels`"
            )
    signal = read(*picks)
    factors = [MICROVOLTS.get(units[index].casefold().removesuffix("s"), 1.0) for index in picks]
    # Volts are left to be told from microvolts by amplitude, since headers often confuse the two.
    if request.unit == "auto" and set(factors) not in ({1.0}, {1e6}):
        signal *= np.array(factors)[:, None]
    signal = clock.spread(signal, source)
    return ob.Recording(
        source=source,
        signal=signal,
        channels=tuple(stored[index].name for index in picks),
        rate=clock.rate,
        labels=[],
        cues=np.empty(0),
        gaps=ob.find_gaps(signal),
        left_out=left_out,
    )


def marks_in(column: np.ndarray, clock: Clock, request: Request, where: str) -> tuple[Marks, Counter[str]]:
    """The events in a marker column, of numbers or of text, and a count of the button presses among them."""
    zero_is_a_class, buttons = "0" in request.classes, Counter[str]()
    line = np.nan_to_num(column) if column.dtype.kind in "iuf" else None
    if line is not None and zero_is_a_class and np.mean(column == 0) > 0.9:
        raise ob.InputError(
            f"{where} is 0 between events, so 0 cannot mark a class; correct `dataset.classes`"
        )
    if line is not None and not zero_is_a_class and _is_a_trigger_line(line):
        codes = {int(mark) for mark in request.classes if mark.isdecimal()}
        steps = events_on(line, codes)
        buttons = button_bits_taken_off(line, [step for step in steps if step[1] in codes])
        events = [(row, str(code)) for row, code in steps]
    else:
        changes = np.flatnonzero(np.concatenate([[True], column[1:] != column[:-1]]) & (column == column))
        events = [(row, plain_mark(column[row])) for row in changes.tolist()]
        events = [(row, mark) for row, mark in events if mark and (mark != "0" or zero_is_a_class)]
    # A mark on the first row after a gap may be any age: it was held, or moved to the nearest sample.
    after_gap = np.diff(clock.places, prepend=-1) > 1
    return [(float(clock.places[row] - after_gap[row]), mark) for row, mark in events], buttons


def _is_a_trigger_line(line: np.ndarray) -> bool:
    return bool(line.min() == 0 and line.max() <= CODE_BITS and (line % 1 == 0).all())


def marked(
    run: ob.Recording, sources: Mapping[str, tuple[Marks, Counter[str]]], request: Request
) -> ob.Recording:
    """With the marks of the one column or stream that carries the classes'."""
    classes = request.classes
    cues_in = {
        name: cues
        for name, (marks, _) in sources.items()
        if (cues := tuple((cue, classes[mark]) for cue, mark in marks if mark in classes))
    }
    if len(set(cues_in.values())) > 1:
        raise ob.InputError(
            f"{run.source}: {' and '.join(cues_in)} each carry the classes' marks; "
            "name the one with the cues in `dataset.marks_from`"
        )
    chosen = [sources[name] for name in list(cues_in)[:1] or sources]
    marks = sorted((event for marks, _ in chosen for event in marks), key=lambda event: event[0])
    events = [(cue, mark) for cue, mark in marks if not ob.marks_a_gap(mark)]
    return replace(
        run,
        labels=[mark for _, mark in events],
        cues=np.array([cue for cue, _ in events]),
        gaps=ob.find_gaps(run.signal, [(mark, cue, 0) for cue, mark in marks]),
        ignored=sum((buttons for _, buttons in chosen), Counter[str]()),
    )


def named_source(request: Request, names: Sequence[str], source: str) -> str | None:
    """The column or stream that `marks_from` names, if it names one."""
    if (name := request.marks_from) in names:
        return name
    if name not in ("auto", "annotations", "trigger", "both"):
        raise ob.InputError(f"{source}: `dataset.marks_from` is {name}; {ob.suggestion(name, names)}")
    return None
