"""The order in which days or runs were recorded, where numbers or dates tell it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from orbital_bench.plugins.datasets.files.clock import Clock
from orbital_bench.plugins.datasets.files.finding import SUFFIXES, Found

Span = tuple[datetime, timedelta]
"""When a file began, and how long it lasts."""

ISO_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])"
    r"(?:[t_ -]?([01]\d|2[0-3])[-_:.h]?([0-5]\d)(?:[-_:.m]?([0-5]\d))?)?(?!\d)"
)
MONTH = re.compile(r"(?<![a-z])(jan|f[eé][bv]|m[aä]r|a[pv]r|ma[iy]|ju[nli]|aug|sep|o[ck]t|nov|d[eé][cz])")
OTHER_DATES = {4: ["%d%m"], 6: ["%d%m%y", "%m%d%y"], 8: ["%d%m%Y", "%m%d%Y"]}
"""By their count of digits, the dates that look like one number but do not sort like one."""


class Run(NamedTuple):
    file: Found
    day: str
    run: str


def in_recorded_order(
    runs: Sequence[Run], span: Callable[[Found], Span | None]
) -> list[tuple[Run, frozenset[Literal["day", "run"]]]]:
    """A subject's runs, each with what could not be ordered. That keeps the order in which it was given."""
    runs, days_known = _sorted(runs, "day", span)
    placed: dict[int, tuple[Run, frozenset[Literal["day", "run"]]]] = {}
    days = dict.fromkeys(one.day for one in runs)
    # Where whole days are held out, the order of a day's runs is not worth opening its files twice.
    run_span = span if len(days) == 1 else lambda file: None
    for day in days:
        places = [place for place, one in enumerate(runs) if one.day == day]
        own, runs_known = _sorted([runs[place] for place in places], "run", run_span)
        unordered: set[Literal["day", "run"]] = set() if days_known else {"day"}
        if not runs_known:
            unordered.add("run")
        placed |= {place: (one, frozenset(unordered)) for place, one in zip(places, own, strict=True)}
    return [placed[place] for place in sorted(placed)]


def _sorted(
    runs: Sequence[Run], field: str, span: Callable[[Found], Span | None]
) -> tuple[Sequence[Run], bool]:
    files: dict[str, list[Found]] = {}
    for one in runs:
        files.setdefault(getattr(one, field), []).append(one.file)
    names = by_name(list(files)) or by_clock({name: map(span, own) for name, own in files.items()})
    return (sorted(runs, key=lambda one: names.index(getattr(one, field))), True) if names else (runs, False)


def by_name(names: Sequence[str]) -> list[str] | None:
    """`day2` before `day10`, and 2024-01-31 before 2024-02-01. None for `train` and `test`, or `3Jan`."""
    dated: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        text = reduce(str.removesuffix, SUFFIXES, name.casefold())
        date = ISO_DATE.search(text)
        when = tuple(part or "" for part in date.group(1, 3, 4, 5, 6, 7)) if date else ()
        dated.setdefault(when, {})[name] = ISO_DATE.sub("", text)
    if () in dated and len(dated) > 1:
        return None
    ordered = []
    for when in sorted(dated):
        if (same_date := _by_numbers(dated[when])) is None:
            return None
        ordered += same_date
    return ordered


def _by_numbers(texts: Mapping[str, str]) -> list[str] | None:
    if len(texts) == 1:
        return list(texts)
    digits = {name: re.findall(r"\d+", text) for name, text in texts.items()}
    numbers = {name: list(map(int, own)) for name, own in digits.items()}
    ordered = sorted(texts, key=numbers.__getitem__)
    # No number may fall while another rises, as they do from 31-01-2024 to 01-02-2024.
    for early, late in pairwise(numbers[name] for name in ordered):
        if early == late or len(early) != len(late) or any(map(int.__gt__, early, late)):
            return None
    if any(map(_could_be_dates_out_of_order, zip(*(digits[name] for name in ordered), strict=True))):
        return None
    decimals = {name: list(map(float, re.findall(r"\d+(?:\.\d+)?", text))) for name, text in texts.items()}
    if sorted(texts, key=decimals.__getitem__) != ordered:  # 0.25 and 0.5, or sessions 1.9 and 1.10
        return None
    words = {tuple(re.split(r"\d+", text)) for text in texts.values()}
    if len(words) == 1:
        return ordered
    # Other words may follow a number that counts, as in `0train` and `1test`.
    counts, stems = [numbers[name][0] for name in ordered], {own[0] for own in words}
    counting = counts == list(range(counts[0], counts[0] + len(counts))) and counts[0] <= 1
    return ordered if len(stems) == 1 and counting and not any(map(MONTH.search, texts.values())) else None


def _could_be_dates_out_of_order(numbers: Sequence[str]) -> bool:
    for form in OTHER_DATES.get(len(numbers[0]), []):
        # A leap year, for the forms that have none.
        year, field = ("", "") if "y" in form.lower() else ("2000", "%Y")
        try:
            dates = [datetime.strptime(number + year, form + field) for number in numbers]
        except ValueError:
            continue
        if min(dates).year > 1968 and dates != sorted(dates):
            return True
    return False


def span_of(clock: Clock) -> Span | None:
    """Timestamps that count from a computer's start fall in 1970, and so give no order."""
    if not (began := clock.began or (clock.stamps is not None and clock.stamps[0])):
        return None
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=began), timedelta(seconds=clock.seconds[-1])


def by_clock(spans: Mapping[str, Iterable[Span | None]]) -> list[str] | None:
    """By when the files began, if each one says so and no two of them overlap, as exporters' dates do."""
    timed = []
    for name, own in spans.items():
        for span in own:
            # Without a date, writers put the start of 1970, 1985 or 2000, and anonymisers an earlier one.
            if span is None or span[0].year < 1990 or (span[0].month, span[0].day) == (1, 1):
                return None
            timed.append((span[0], span[0] + span[1], name))
    timed.sort()
    if any(late[0] < early[1] for early, late in pairwise(timed)):
        return None
    ordered = [name for name, _ in groupby(name for *_, name in timed)]
    return ordered if len(ordered) == len(spans) else None
