"""Which of a recording's channels are EEG: one rule for every format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orbital_bench.data.channels import plain, positions
from orbital_bench.errors import InputError

Typing = Literal["absent", "inherited", "stated"]
"""What the type `eeg` is worth. MNE gives it to every channel of a format without types, and a file that
was converted from such a format inherits it."""

ROWS = "N|FP|AFP|AF|AFF|F|FFT|FFC|FT|FC|FTT|FCC|T|C|TTP|CCP|TP|CP|TPP|CPP|P|PPO|PO|POO|O|OI|I|CB"
SITE = rf"(?:(?:{ROWS})(?:Z|(?:[1-9]|1[0-2])H?)|[AM][12])"
"""A name of the 10-05 system, which takes in the older T3 to T6, the ears and the mastoids."""
ELECTRODE = re.compile(rf"(?:EEG)?{SITE}{{1,2}}|E\d{{1,3}}|[A-H](?:0?[1-9]|[12]\d|3[0-2])")
"""One site or two, as in C3A2, or a socket of an EGI or BioSemi cap."""
BESIDE_ELECTRODE = re.compile(r"EEG|RAW|POL|REF|LE|AR|CAR|AV[EG]?|[LR]M|[AM]12|[UΜ]V|(?:CH)?\d+")  # noqa: RUF001
"""The other words in a name such as `EEG C3-Ref`: a reference, a unit or an input's number."""
NUMBERED = re.compile(r"(?:EEG|EXG(?=[ _-]*CH))?[ _-]*(?:CH|CHAN|CHANNEL|ELECTRODE|ELEC)?[ _.#-]*\d+")
OTHER_SENSOR = re.compile(
    r"EOG|ECG|EKG|EMG|S[AP]O2|(?<![A-Z])(?:MARK|MRK|TRIG|STATUS|STI|EVENT|LABEL|CLASS|TARGET|COUNT|SAMPLE|TIME"
    r"|PACK|BATT|ACC|GYR|MAG|AUX|ANALOG|DIGITAL|MISC|RESP|PULSE|PLETH|PPG|GSR|EDA|TEMP(?!ORAL)|PHOT|AUDIO|EYE"
    r"|CHIN|IMPED|QUALITY|(?:CQ|[LR]OC|HR|[HV]EO|ERG|PLET|DC)(?![A-Z])|EXG\d)"
)
"""Never complete, so a name that is missing here is not thereby EEG. It overrules an inherited type."""


@dataclass(frozen=True)
class Channel:
    name: str
    type: str = "eeg"
    bad: bool = False
    placed: bool = False
    """Whether the file gives its position on the head."""

    @property
    def plain_name(self) -> str:
        """What channels are matched by."""
        return plain(self.name)


def select_channels(
    stored: Sequence[Channel],
    wanted: Sequence[str] | None,
    source: str,
    read: Callable[[list[int]], np.ndarray] | None = None,
    typing: Typing = "absent",
) -> tuple[list[int], dict[str, str]]:
    """The positions of the wanted channels, or else of the EEG; and why each other channel is left out.

    `read` gives the values of some channels. Without it they are judged by name and type alone.
    """
    names = [channel.name for channel in stored]
    if wanted:
        picks = positions(wanted, names, source)
        return picks, {name: "not listed" for index, name in enumerate(names) if index not in picks}
    reasons = _ruled_out(stored)
    if read and (rest := [index for index in range(len(stored)) if index not in reasons]):
        for index, reason in zip(rest, _unlike_eeg(read(rest)), strict=True):
            if reason == "few levels" or (reason and not _is_electrode(names[index])):
                reasons[index] = reason
    rest = [index for index in range(len(stored)) if index not in reasons]
    if typing == "inherited" and any(channel.type not in ("eeg", "stim") for channel in stored):
        typing = "stated"  # somebody has set the types
    known = [index for index in rest if typing == "stated" or _is_eeg(stored[index], names)]
    numbered = [
        index for index in rest if index not in known and NUMBERED.fullmatch(stored[index].plain_name)
    ]
    picks = known or numbered or (rest if typing == "inherited" else [])
    if not rest:
        raise InputError(f"{source}: no EEG channel; choose `dataset.channels` from {', '.join(names)}")
    unknown = [index for index in rest if index not in picks]
    if (known and numbered) or len(unknown) > len(picks):
        raise InputError(
            f"{source}: nothing tells whether {', '.join(names[index] for index in unknown)} hold EEG; "
            f"list the EEG channels under `dataset.channels`, from {', '.join(names)}"
        )
    reasons |= dict.fromkeys(unknown, "no electrode")
    return picks, {names[index]: reasons[index] for index in sorted(reasons)}


def _ruled_out(stored: Sequence[Channel]) -> dict[int, str]:
    first_words = [(_words(channel.plain_name) or [""])[0] for channel in stored]
    sockets = {word for word in first_words if re.fullmatch(r"E\d+", word)}
    # Sleep recordings call their eye channels E1 and E2. An EGI net goes on to E3.
    eyes = sockets if sockets <= {"E1", "E2"} and any(re.fullmatch(SITE, w) for w in first_words) else set()
    reasons = {}
    for index, channel in enumerate(stored):
        if channel.type != "eeg":
            reasons[index] = f"type {channel.type}"
        elif channel.bad:
            reasons[index] = "marked bad"
        elif first_words[index] in eyes or OTHER_SENSOR.search(channel.name.upper()):
            reasons[index] = "not EEG"
    return reasons


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.upper())


def _is_electrode(name: str) -> bool:
    words = [
        word for word in _words(name) if ELECTRODE.fullmatch(word) or not BESIDE_ELECTRODE.fullmatch(word)
    ]
    return bool(words) and all(map(ELECTRODE.fullmatch, words))


def _is_eeg(channel: Channel, names: Sequence[str]) -> bool:
    words = _words(channel.name)
    # Exporters write EEG before every name, so beside named electrodes it vouches for no other word.
    says_so = any(re.fullmatch(r"EEG\d*", word) for word in words) and (
        all(re.fullmatch(r"EEG\d*|SEC", word) or BESIDE_ELECTRODE.fullmatch(word) for word in words)
        or not any(map(_is_electrode, names))
    )
    return channel.placed or says_so or _is_electrode(channel.name)


def _unlike_eeg(signal: np.ndarray) -> list[str | None]:
    """For each channel, why its values cannot be EEG. A flat one may be a dead electrode, so it stays."""
    rises, falls, levels = np.zeros((3, signal.shape[-2]))
    for index in range(signal.shape[-2]):
        values = signal[..., index, :]
        rises[index] = np.count_nonzero(values[..., 1:] > values[..., :-1])
        falls[index] = np.count_nonzero(values[..., 1:] < values[..., :-1])
        some = values.ravel()[:: values.size // 10_000 + 1]
        levels[index] = len(np.unique(some[np.isfinite(some)]))
    changes = rises + falls
    # Compared with the liveliest channel, so that padding and coarse sampling, which all share, do not count.
    held = (changes < changes.max() / 10) | ((levels <= 16) & (levels < levels.max() / 8))
    varies = (changes > 0) | (levels > 1)
    one_way = (changes > 100) & (np.maximum(rises, falls) > 0.9 * changes)
    return [
        "few levels" if few else "counter" if counts else None
        for few, counts in zip(held & varies, one_way, strict=True)
    ]
