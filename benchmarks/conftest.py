"""Every benchmark is a race: our time and the peer's, in one process, on one thread each."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

ROWS = []


def pytest_addoption(parser):
    parser.addoption("--trials", type=int, default=96, help="test trials that both sides confirm, out of 288")
    parser.addoption("--whole-study", action="store_true", help="time every subject and seed, not the first")
    parser.addoption("--study-out", help="keep the timed study in this new folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "headline: a row of the first table of docs/performance.md")


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@contextmanager
def peak_memory():
    """Yields a list whose item becomes the largest resident size of any new child, else of this process."""
    peak, done, me = [0], threading.Event(), psutil.Process()

    earlier = set(me.children(recursive=True))

    def watch():
        while not done.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                workers = set(me.children(recursive=True)) - earlier or {me}
                peak[0] = max(peak[0], *(process.memory_info().rss for process in workers))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
        peak[0] = peak[0] or me.memory_info().rss


@pytest.fixture
def race(benchmark):
    """`race(name, ours, peer_seconds, goal)` times `ours`, reports the ratio, and returns its result.

    `peer_seconds` may be a function of our result. A missed goal is reported, and fails nothing.
    """

    def run(name, ours, peer_seconds, goal=None, rounds=3, warm_up=1, note=""):
        with peak_memory() as peak:
            result = benchmark.pedantic(ours, rounds=rounds, warmup_rounds=warm_up)
        seconds = benchmark.stats.stats.median
        peer = peer_seconds(result) if callable(peer_seconds) else peer_seconds
        note = note(result) if callable(note) else note
        benchmark.extra_info.update(peer_seconds=peer, ratio=peer / seconds, peak_bytes=peak[0], note=note)
        ROWS.append((name, seconds, peer, goal, peak[0], note))
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    if not ROWS:
        return
    terminalreporter.section("ratios to the peer (simulated data, unless a row says real)")
    terminalreporter.line(f"{'work':62}{'ours, s':>10}{'peer, s':>11}{'ratio':>8}{'goal':>8}{'peak MB':>9}")
    for name, ours, peer, goal, peak, note in ROWS:
        missed = "MISSED  " if goal and peer / ours < goal else ""
        terminalreporter.line(
            f"{name:62}{ours:10.4g}{peer:11.4g}{peer / ours:8.1f}{goal or '':>8}{peak / 1e6:9.0f}"
            f"  {missed}{note}"
        )
