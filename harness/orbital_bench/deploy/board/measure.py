"""The one measuring loop, for every backend, here and on the board."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from itertools import cycle
from typing import Any

import numpy as np

from orbital_bench.deploy.board import host, power
from orbital_bench.deploy.board.engine import Engine, Platform
from orbital_bench.errors import RunError

# The sensors refresh about ten times a second, so a shorter run says little of its power.
SHORTEST_METERED_RUN = 2.0


def measure(
    engine: Engine,
    platform: Platform,
    trials: np.ndarray,
    worst: np.ndarray,
    runs: int,
    seconds: float,
    warm_up: float,
) -> dict[str, Any]:
    """Time an engine, and take its answers on the trials and on their worst inputs. Then close it.

    The result is raw, and JSON can hold it. No label is needed, so none has to travel to a board.
    """
    try:
        predictions, worst_predictions = _predict(engine, trials), _predict(engine, worst)
        states = [host.jetson_state()]
        timing = _timed_runs(engine, platform, trials, runs, seconds, warm_up)
        states.append(host.jetson_state())
    finally:
        engine.close()
    return {
        "platform": asdict(platform),
        "engine": engine.facts,
        **timing,
        "jetson": [state for state in states if state],
        "predictions": predictions,
        "worst_predictions": worst_predictions,
    }


def _predict(engine: Engine, trials: np.ndarray) -> list[int]:
    logits = np.stack([np.array(engine.infer(trial[None])) for trial in trials])
    if not np.isfinite(logits).all():
        raise RunError("the engine gives logits that are not finite; its precision is too low for this model")
    return logits.reshape(len(trials), -1).argmax(1).tolist()


def _timed_runs(
    engine: Engine, platform: Platform, trials: np.ndarray, runs: int, seconds: float, warm_up: float
) -> dict[str, Any]:
    sensor: power.Sensor | None = None
    unmetered = None
    try:
        sensor = power.sensor_for(platform.gpu_uuid)
    except power.NoSensor as reason:
        unmetered = str(reason)
    if sensor and seconds < SHORTEST_METERED_RUN:
        unmetered = f"runs under {SHORTEST_METERED_RUN:g} s are too short for {sensor.source}"
        sensor = None

    batches = list(trials[:, None])
    _repeat(engine.infer, batches, warm_up, array("f"))
    latencies, timed, watts = array("f"), [], []
    for _ in range(runs):
        with power.metered(sensor) if sensor else nullcontext() as mean_watts:
            timed.append(_repeat(engine.infer, batches, seconds, latencies))
        try:
            watts += [mean_watts()] if mean_watts else []
        except power.NoSensor as reason:
            sensor, unmetered = None, str(reason)
    p50, p99 = np.percentile(np.frombuffer(latencies, np.float32), [50, 99], overwrite_input=True).tolist()
    return {
        "runs": timed,
        "p50_seconds": p50,
        "p99_seconds": p99,
        "power": {"source": sensor.source, "settings": sensor.settings, "watts": watts} if sensor else None,
        "unmetered": unmetered,
    }


def _repeat(
    infer: Callable[[np.ndarray], object], batches: list[np.ndarray], seconds: float, latencies: array
) -> dict[str, float]:
    """Back to back, on the host's clock: what a caller waits, copies and synchronisation included."""
    clock, earlier = time.perf_counter, len(latencies)
    start = then = clock()
    for batch in cycle(batches):
        infer(batch)
        now = clock()
        latencies.append(now - then)
        then = now
        if now - start >= seconds:
            break
    return {"inferences": len(latencies) - earlier, "seconds": then - start}
