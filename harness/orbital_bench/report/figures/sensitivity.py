"""What decoders listen to: by frequency, by time, by electrode, and once a band is removed."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orbital_bench.analysis.table import stem
from orbital_bench.data.channels import plain
from orbital_bench.report.evidence import Evidence, ModelEvidence
from orbital_bench.report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PURPLE,
    VERMILION,
    Plot,
    canvas,
    legend,
    name_ticks,
    shortened,
)
from orbital_bench.robustness.leaning import Profile, SensitivitySummary

if TYPE_CHECKING:
    from mne import Info

LOOKS = {"black": "o", BLUE: "s", ORANGE: "^", GREEN: "v", VERMILION: "D", PURPLE: "P"}
"""A colour and a marker for each variant that is drawn."""
FEWEST_MAPPED = 5
"""A map of fewer electrodes would be nearly all interpolation."""
MOST_BARS, MOST_NAMED = 16, 24
MONTAGE = "colin27_1005"
WHOLE_CAPS = "biosemi128", "biosemi160", "biosemi256", "GSN-HydroCel-128", "GSN-HydroCel-129"
"""Their names, such as A1 and E1, mean other places on other caps, so all of them must be there."""

Variants = Mapping[str, SensitivitySummary]


def listening(evidence: Evidence, model: ModelEvidence, variants: Variants) -> Iterator[Plot]:
    """`variants` go by name, Full first."""
    drawn = dict(islice(variants.items(), len(LOOKS)))
    rest = f" The table has all {len(variants)} variants." * (len(drawn) < len(variants))
    plots = [_removals(evidence, model, drawn)] if drawn else []
    if any(one.at_inputs for one in drawn.values()):
        plots += [_profiles(evidence, model, drawn), _electrodes(evidence, model, drawn)]
    for plot in plots:
        yield replace(plot, caption=plot.caption + rest)


def _removals(evidence: Evidence, model: ModelEvidence, variants: Variants) -> Plot:
    figure, (axes,) = canvas(evidence, f"Accuracy without a band: {model.name}", 2.3 + 0.07 * len(variants))
    offsets = np.linspace(-0.4, 0.4, len(variants) + 2)[1:-1]
    entries: dict[str, object] = {}
    for (name, one), (colour, marker), offset in zip(variants.items(), LOOKS.items(), offsets, strict=False):
        removals = list(filter(None, (*one.bands, one.outside)))
        accuracy = 100 * np.array([one.clean, *(removal.accuracy for removal in removals)])
        places = np.arange(len(accuracy)) + offset
        axes.axhline(accuracy[0], color=colour, lw=0.4, alpha=0.5)
        axes.vlines(places, accuracy[0], accuracy, color=colour, lw=0.9)
        (entries[model.label(name)],) = axes.plot(places, accuracy, marker, color=colour, ms=3.5)
    majority = 100 * model.variants[next(iter(variants))].majority
    entries["Majority class"] = axes.axhline(majority, color=GREY, ls=":", lw=0.9)
    name_ticks(axes, ["nothing", *(removal.name for removal in removals)], room=56)
    axes.set(xlabel="Removed", ylabel="Accuracy (%)")
    legend(figure, entries)
    caption = "Each band is removed from the network's inputs, with no retraining."
    outside = " “Outside” is all that the filter leaves outside the suite's band." * bool(one.outside)
    return Plot(stem("bands", model.name), figure, caption + outside, stem("listening", model.name))


def _profiles(evidence: Evidence, model: ModelEvidence, variants: Variants) -> Plot:
    first, (where, nearest) = next(iter(variants.values())), _nearest(variants)
    at_inputs = {name: one.at_inputs for name, one in variants.items() if one.at_inputs}
    spectra = {"at the network's input": at_inputs, where: nearest}
    height = 0.4 + 1.3 * (len(spectra) + 1) + 0.07 * len(variants)
    title = f"Sensitivity by frequency and time: {model.name}"
    figure, (*frequencies, time) = canvas(evidence, title, height, nrows=len(spectra) + 1)
    colours = dict(zip(variants, LOOKS, strict=False))
    entries: dict[str, object] = {}
    for name, profile in nearest.items():
        entries[model.label(name)] = _density(time, profile.seconds, profile.by_time, colours[name])
    (low, high), profiles = first.band or (None, None), [*at_inputs.values(), *nearest.values()]
    reaches = [_reach(one.hertz, one.by_frequency, 0.99) for one in profiles]
    top = min(max(1.25 * (high or 0), *reaches), max(one.hertz[-1] for one in profiles))
    for axes, (place, by_name) in zip(frequencies, spectra.items(), strict=True):
        for name, profile in by_name.items():
            _density(axes, profile.hertz, profile.by_frequency, colours[name])
        if first.band:
            entries["The suite's band"] = axes.axvspan(
                low or 0, high or top, color=PALE, alpha=0.5, lw=0, zorder=0
            )
        axes.set(
            xlabel=f"Frequency (Hz), {place}", ylabel="% per Hz", xlim=(-0.01 * top, top), ylim=(0, None)
        )
    if nearest != at_inputs:
        window = np.add(first.start or 0, (0, first.duration))
        # A slow filter's span is many times the window, and nearly empty.
        ends = [_reach(one.seconds, one.by_time, end) for one in nearest.values() for end in (0.005, 0.995)]
        time.set_xlim(
            min(*ends, window[0]) - 0.1 * first.duration, max(*ends, window[1]) + 0.1 * first.duration
        )
        for edge in window:
            entries["The window"] = time.axvline(edge, color=GREY, ls=":", lw=0.9)
    origin = "the window's start" if first.start is None else "the cue"
    time.set(xlabel=f"Time after {origin} (s), {where}", ylabel="% per second", ylim=(0, None))
    figure.align_ylabels()
    legend(figure, entries)
    caption = (
        "Where the energy of the margin's gradient lies, averaged over test trials. At the network's input "
        "it shows what the network amplifies, also where the filter leaves little signal."
    )
    through = " At the electrodes it is per microvolt, through the front end." * (nearest != at_inputs)
    return Plot(stem("listening", model.name), figure, caption + through)


def _nearest(variants: Variants) -> tuple[str, dict[str, Profile]]:
    """The profiles at the electrodes, or else those at the inputs."""
    if found := {name: one.at_electrodes for name, one in variants.items() if one.at_electrodes}:
        return "at the electrodes", found
    return "at the network's input", {name: one.at_inputs for name, one in variants.items() if one.at_inputs}


def _density(axes: Axes, edges: Sequence[float], shares: Sequence[float], colour: str) -> object:
    return axes.stairs(100 * np.divide(shares, np.diff(edges)), edges, baseline=None, color=colour, lw=0.9)


def _reach(edges: Sequence[float], shares: Sequence[float], share: float) -> float:
    """The first edge below which this share lies."""
    return edges[1 + int(np.searchsorted(np.cumsum(shares), share))]


def _electrodes(evidence: Evidence, model: ModelEvidence, variants: Variants) -> Plot:
    channels, (where, profiles) = next(iter(variants.values())).channels, _nearest(variants)
    shares = {name: 100 * np.array(profile.by_channel) for name, profile in profiles.items()}
    title, caption = (
        f"Sensitivity by channel: {model.name}",
        f"Each channel's share of the sensitivity {where}.",
    )
    if placed := _placed(channels):
        figure, remark = _maps(evidence, model, title, channels, shares, *placed)
    else:
        colours = dict(zip(variants, LOOKS, strict=False))
        figure, remark = _bars(evidence, model, title, channels, shares, colours)
    return Plot(stem("channels", model.name), figure, f"{caption} {remark}")


def _placed(channels: Sequence[str]) -> tuple[list[int], "Info"] | None:
    """The channels that a standard montage places, and their positions, if that is nearly all of them."""
    if len(channels) < FEWEST_MAPPED:
        return None
    import mne

    names = list(map(plain, channels))
    caps = map(mne.channels.make_standard_montage, WHOLE_CAPS if len(names) >= 128 else ())
    whole = next((cap for cap in caps if sorted(map(plain, cap.ch_names)) == sorted(names)), None)
    montage = whole or mne.channels.make_standard_montage(MONTAGE)
    positions = {plain(name): tuple(place) for name, place in montage.get_positions()["ch_pos"].items()}
    known = [index for index, name in enumerate(names) if name in positions]
    # A few names may match by accident, and two may be one place, as T3 and T7 are.
    distinct = len({positions[names[index]] for index in known})
    if distinct < max(FEWEST_MAPPED, 0.75 * len(names), len(known)):
        return None
    # Electrodes along one line span no area to colour.
    seen_from_above = np.array([positions[names[index]][:2] for index in known])
    length, breadth = np.linalg.svdvals(seen_from_above - seen_from_above.mean(0))
    if breadth < 0.1 * length:
        return None
    info = mne.create_info([names[index] for index in known], 1.0, "eeg")
    return known, info.set_montage(montage, match_case=False, verbose="error")


def _maps(
    evidence: Evidence,
    model: ModelEvidence,
    title: str,
    channels: Sequence[str],
    shares: Mapping[str, np.ndarray],
    known: list[int],
    info: "Info",
) -> tuple[Figure, str]:
    from mne.viz import plot_topomap

    columns = min(len(shares), 2)
    rows = math.ceil(len(shares) / columns)
    figure, grid = canvas(evidence, title, 0.5 + rows * 2.9 / columns**0.75, nrows=rows, ncols=columns)
    top = max(values[known].max() for values in shares.values())
    named = columns == 1 and len(known) <= MOST_NAMED
    for axes, (name, values) in zip(grid, shares.items(), strict=False):
        image, _ = plot_topomap(
            values[known],
            info,
            axes=axes,
            names=[plain(channels[index]) for index in known] if named else None,
            cmap="Oranges",
            vlim=(0, top),
            contours=0,
            extrapolate="local",
            image_interp="linear",
            show=False,
        )
        axes.set_title(textwrap.fill(model.label(name), 24))
        for text in axes.texts:
            text.set(fontsize=5.5, va="bottom", bbox={"fc": "white", "alpha": 0.7, "lw": 0, "pad": 0.5})
    for unused in grid[len(shares) :]:
        unused.set_axis_off()
    figure.colorbar(image, ax=grid, location="bottom", shrink=0.6, aspect=30, label="Share (%)")
    remark = "Positions are those of a standard montage, and colours between electrodes are interpolated."
    if unknown := [index for index in range(len(channels)) if index not in known]:
        most = max(values[unknown].sum() for values in shares.values())
        names = ", ".join(channels[index] for index in unknown)
        remark += f" Not drawn, for lack of a position: {names}, with up to {most:.1f}% in all."
    return figure, remark


def _bars(
    evidence: Evidence,
    model: ModelEvidence,
    title: str,
    channels: Sequence[str],
    shares: Mapping[str, np.ndarray],
    colours: Mapping[str, str],
) -> tuple[Figure, str]:
    shown = np.sort(np.argsort(-np.max(list(shares.values()), axis=0), kind="stable")[:MOST_BARS])
    height = 0.9 + 0.07 * len(shares) + len(shown) * (0.09 + 0.05 * len(shares))
    figure, (axes,) = canvas(evidence, title, height)
    rows, width = np.arange(len(shown)), 0.8 / len(shares)
    entries = {
        model.label(name): axes.barh(
            rows - 0.4 + (number + 0.5) * width, values[shown], width, color=colours[name]
        )
        for number, (name, values) in enumerate(shares.items())
    }
    axes.set_yticks(rows, [shortened(channels[index], 16) for index in shown])
    axes.set(xlabel="Share (%)", ylim=(len(shown) - 0.5, -0.5))
    legend(figure, entries)
    remark = f"A scalp map needs {FEWEST_MAPPED} electrodes or more, not in one line, with standard names."
    return figure, f"These are the highest {MOST_BARS} of {len(channels)}. " * (
        len(shown) < len(channels)
    ) + remark
