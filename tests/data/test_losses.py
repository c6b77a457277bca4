"""Lost samples are found from timestamps or a counter, and jitter is not taken for them."""

import numpy as np
import pytest

from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.files.clock import clock_of

RATE, COUNT = 256, 12 * 1300


def exact(true, random):
    return true


def rounded(true, random):
    return true.round(3)


def jittered(true, random):
    return true + random.normal(0, 0.002, len(true))


def in_packets(true, random):
    """Twelve samples get the time at which their packet arrives."""
    return np.repeat(np.maximum.accumulate(true[11::12] + random.exponential(0.008, len(true) // 12)), 12)


def in_bursts(true, random):
    """A serial buffer hands on 120 samples at a time."""
    return np.repeat(true[119::120] + random.uniform(0, 0.02, len(true) // 120), 120)


def stalled(true, random):
    """The computer hangs for two seconds, and then gets all that it missed."""
    return np.where((true > true[5000]) & (true < true[5512]), true[5512], true).round(3)


LEAST_LOSS = {exact: 1, rounded: 1, stalled: 2, jittered: 12, in_packets: 24, in_bursts: 120}


def times(clock, seed):
    random = np.random.default_rng(seed)
    return clock(1.7e9 + np.arange(COUNT) / (RATE * random.uniform(0.998, 1.002)), random)


def losses(clock):
    return {int(row) + 1: int(step) - 1 for row, step in enumerate(np.diff(clock.places)) if step > 1}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clock", LEAST_LOSS)
def test_jitter_is_no_loss_and_leaves_the_rate(clock, seed):
    found = clock_of(COUNT, times(clock, seed), None, [], "a")
    assert (found.rate, losses(found)) == (RATE, {})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clock", LEAST_LOSS)
def test_a_loss_is_found_at_its_place(clock, seed):
    short, long = LEAST_LOSS[clock], 1200
    stamps = np.delete(times(clock, seed), np.r_[2400 : 2400 + short, 9600 : 9600 + long])
    found = clock_of(len(stamps), stamps, None, [], "a")
    assert found.rate == RATE
    assert losses(found) == pytest.approx({2400: short, 9600 - short: long}, abs=short / 10)


def test_frequent_losses_do_not_pass_for_a_slower_rate():
    kept = np.flatnonzero(np.random.default_rng(0).random(COUNT) > 6 / 256)
    found = clock_of(len(kept), times(rounded, 0)[kept], None, [], "a")
    assert found.rate == RATE
    assert np.array_equal(found.places, kept - kept[0])


@pytest.mark.parametrize(("true", "nominal"), [(999.8, 1000), (800, 800), (499.7, 500), (2000, 2000)])
def test_rounding_to_milliseconds_is_no_loss_at_a_high_rate(true, nominal):
    found = clock_of(COUNT, (1.7e9 + np.arange(COUNT) / true).round(3), None, [], "a")
    assert (found.rate, losses(found)) == (nominal, {})


def test_a_night_takes_no_memory_and_a_restart_is_a_gap():
    stamps = np.arange(3000) / 250 + np.repeat([0, 30_000, -8], 1000)
    assert losses(clock_of(3000, stamps, None, [], "a")) == {1000: 60 * 250, 2000: 1}


COUNTERS = {
    "cyton": np.arange(2000) % 256,
    "daisy": np.arange(0, 4000, 2) % 256,
    "ganglion": np.tile([0, *np.repeat(np.arange(101, 201), 2)], 10)[:2000],
    "muse": np.arange(2000) // 6 + 700,
    "rising": np.arange(2000),
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_shows_losses(name):
    counter = COUNTERS[name] * 1.0
    assert losses(clock_of(2000, None, counter, [250], "a")) == {}
    assert losses(clock_of(1988, None, np.delete(counter, np.r_[252:264]), [250], "a")) == {252: 12}


def test_timestamps_show_a_loss_of_a_whole_cycle_of_the_counter():
    kept = np.delete(np.arange(COUNT), np.r_[1000:1003, 9000:9256])
    found = clock_of(len(kept), times(jittered, 0)[kept], kept % 256.0, [RATE], "a")
    assert losses(found) == {1000: 3, 8997: 256}


def test_a_rate_that_the_timestamps_do_not_settle_is_asked_for():
    stamps = np.arange(5000) / 253.3
    with pytest.raises(InputError, match=r"253\.3 samples a second, which is no usual rate.*dataset\.rate"):
        clock_of(5000, stamps, None, [], "a")
    assert clock_of(5000, stamps, None, [256], "a").rate == 256
    with pytest.raises(InputError, match=r"256\.0 samples a second, not the 250 stated"):
        clock_of(5000, np.arange(5000) / 256, None, [250], "a")
    with pytest.raises(InputError, match=r"no timestamps; set `dataset\.rate`"):
        clock_of(5000, None, None, [], "a")
