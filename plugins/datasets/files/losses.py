"""Where samples were lost, by a sample counter or by timestamps.

A loss delays every later timestamp. Jitter does not: after a late packet, the following ones catch up.
"""

from collections.abc import Callable

import numpy as np

RESTART_SECONDS = 1.0
"""A clock that falls back by more than this was restarted."""
CATCH_UP_SECONDS = 5.0
"""Timestamps that are on time again within this were only delayed."""
LEVEL_SECONDS = 2.0
"""The span over which jitter is averaged out."""


def lost_by_counter(counter: np.ndarray) -> np.ndarray | None:
    """How many samples are missing before each row. None if the values do not count.

    Counters wrap, may rise in twos (Cyton with Daisy), and may number packets of several rows (Ganglion).
    """
    rows = np.flatnonzero(np.diff(counter)) + 1
    if len(rows) < 2 or not np.isfinite(counter).all():
        return None
    before, after, low, high = counter[rows - 1], counter[rows], counter.min(), counter.max()
    step = np.median(after - before)
    if step <= 0 or np.mean(after - before == step) < 0.6:
        return None
    cycle = high - low + step
    skipped = np.where(after > before, after - before - step, (after - before - step) % cycle) / step
    # After 0, a Ganglion always goes on at 101.
    if len(from_low := after[before == low]) > 2:
        skipped[(before == low) & (after == np.median(from_low))] = 0
    if np.count_nonzero(after < before) == 1 and np.log2(cycle) % 1:  # a restart, and no wrap
        skipped[after < before] = 1
    lost = np.zeros(len(counter), dtype=np.int64)
    lost[rows] = np.ceil(skipped * np.median(np.diff(rows)))
    return lost


def lost_by_stamps(
    stamps: np.ndarray, numbers: np.ndarray, counted: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The samples missing before each row, the timestamps without jitter, and the time between samples.

    `numbers` count the samples, with those that a counter has shown to be lost before the rows `counted`.
    A delay under `least` seconds is no loss.
    """
    steps = np.diff(stamps, prepend=stamps[0])
    restarts = steps < -RESTART_SECONDS
    onward = np.cumsum(np.where(restarts, 0, steps))
    # Timestamps in whole milliseconds follow a slow clock in steps of one, which at 1 kHz are a sample long.
    rounding = 0.00125 if np.abs(stamps * 1000 - np.rint(stamps * 1000)).max() < 0.01 else 0
    period, least = _rough_period(onward, numbers, rounding), max(least, rounding)
    for _ in range(2):
        breaks = _lasting_delays(onward - numbers * period, period, least) | restarts
        period, levels = _fit(onward, numbers, breaks | counted, period)
    # With those taken out, lesser losses show beside them.
    breaks |= _lasting_delays(onward - numbers * period - levels, period, least)
    period, levels = _fit(stamps - stamps[0], numbers, breaks | counted, period)
    lost = np.where(breaks, np.clip(np.rint(np.diff(levels, prepend=0) / period), 1, 2**40), 0).astype(
        np.int64
    )

    from scipy.ndimage import median_filter

    due = stamps[0] + numbers * period + levels
    return lost, due + median_filter(stamps - due, _rows(LEVEL_SECONDS, period, due) | 1), period


def _fit(
    stamps: np.ndarray, numbers: np.ndarray, breaks: np.ndarray, period: float
) -> tuple[float, np.ndarray]:
    """Parallel lines through the stretches between the breaks: their slope, and each row's intercept."""
    from scipy.ndimage import median

    stretch = np.cumsum(breaks) - breaks[0]
    late = stamps - numbers * period
    off = np.abs(late - median(late, stretch, np.arange(stretch[-1] + 1))[stretch])
    # Rows that a stall held up would tilt the lines. They keep a little weight, for a stretch with no others.
    weights = np.where(off <= 5 * np.median(off) + period, 1, 1e-9)
    mean_number, mean_late = (
        (np.bincount(stretch, weights * values) / np.bincount(stretch, weights))[stretch]
        for values in (numbers, late)
    )
    x = numbers - mean_number
    tilt = float(weights * x @ (late - mean_late) / (weights * x @ x or 1))
    tilt = tilt if period + tilt > 0 else 0
    return period + tilt, mean_late - tilt * mean_number


def _rough_period(stamps: np.ndarray, numbers: np.ndarray, rounding: float) -> float:
    """One difference will not do: at 256 Hz, timestamps in milliseconds mostly differ by that of 250 Hz."""
    steps = np.diff(stamps) / np.diff(numbers)
    usual = np.median(steps)
    if usual > 0 and np.quantile(steps, 0.01) > 0.6 * usual:  # so steady that each long step is a loss
        return float(steps[steps < usual + max(usual / 2, rounding)].mean())
    # The rows of a packet share a time. Only a packet's last row is compared, with one half a second later.
    mean = steps[steps <= np.quantile(steps, 0.999, method="higher")].mean()
    ends = np.flatnonzero(steps > mean / 2)
    if mean > 0 and len(ends) > 1:
        lag = int(np.clip(0.5 / mean * len(ends) / len(steps), 1, len(ends) // 2))
        early, later = ends[:-lag], ends[lag:]
        mean = np.median((stamps[later] - stamps[early]) / (numbers[later] - numbers[early]))
    return float(mean if mean > 0 else stamps.max() / numbers[-1])


def _lasting_delays(late: np.ndarray, period: float, least: float) -> np.ndarray:
    """The rows from which on all are later than before. `late` is each row's time less its due time."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d, percentile_filter

    def ahead(values: np.ndarray, seconds: float, smooth: Callable[..., np.ndarray]) -> np.ndarray:
        size = _rows(seconds, period, values)
        return smooth(values, size=size, origin=-(size // 2), mode="nearest")

    def low(values: np.ndarray, **window: object) -> np.ndarray:
        return percentile_filter(values, 10, **window)

    floor = ahead(late, CATCH_UP_SECONDS, minimum_filter1d)
    jump = floor[1:] - late[:-1]
    shift = ahead(late, LEVEL_SECONDS, low)[1:] - ahead(late[::-1], LEVEL_SECONDS, low)[::-1][:-1]
    # Jitter shifts the level down as often as up, and losses only up. So the falls measure the jitter.
    noise = -np.median(falls) if len(falls := shift[shift <= 0]) else 0.0
    plain = jump > max(period / 2, 2 * np.quantile(late - floor, 0.99))
    # Within the jitter only the largest jump nearby counts, and not at the ends, where no level is known.
    near, end = _rows(LEVEL_SECONDS, period, late), _rows(0.5, period, late)
    largest = (jump > period / 2) & (jump == maximum_filter1d(jump, 2 * near + 1))
    largest[:end] = largest[-end:] = False
    return np.concatenate([[False], (shift > max(least, period / 2 + 8 * noise)) & (plain | largest)])


def _rows(seconds: float, period: float, values: np.ndarray) -> int:
    return int(np.clip(seconds / period, 1, max(len(values) // 2, 1)))
