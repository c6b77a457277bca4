"""Power from a Jetson's input rails, from a GPU's energy counter, or from a processor's."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from orbital_bench.deploy.board import host

POLL_SECONDS = 0.1
# The rails that add up to a module's power. Any other is a part of one of these, and is never added.
MODULE_RAILS = (
    ("VDD_IN",),  # Orin Nano and Orin NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor, whose VIN also feeds the carrier board
)


class NoSensor(Exception):
    """Why power is not measured."""


@dataclass(frozen=True)
class Sensor:
    source: str
    read: Callable[[], list[float]]
    joules: Callable[[list[float], list[float], float], float]
    """The energy between two readings that lie so many seconds apart."""
    settings: dict[str, str] = field(default_factory=dict)


def sensor_for(gpu_uuid: str | None) -> Sensor:
    """The sensor that covers the device that computes. Raises `NoSensor`; one that reads zero is none."""
    try:
        sensor = _module_rails() if host.jetson_model() else _nvml(gpu_uuid) if gpu_uuid else _rapl()
        if not any(sensor.read()):
            raise NoSensor(f"{sensor.source} reads zero")
    except PermissionError as error:
        raise NoSensor(f"only root may read {error.filename}") from error
    except (OSError, ValueError) as error:
        raise NoSensor(f"the sensor cannot be read: {error}") from error
    return sensor


@contextmanager
def metered(sensor: Sensor) -> Iterator[Callable[[], float]]:
    """Yields a function that, after the block, gives its mean power in watts or raises `NoSensor`."""
    over = Event()

    def mean_watts() -> float:
        try:
            before, joules, last = sensor.read(), 0.0, False
            start = then = time.perf_counter()
            while not last:
                last = over.wait(POLL_SECONDS)
                after, now = sensor.read(), time.perf_counter()
                joules += sensor.joules(before, after, now - then)
                before, then = after, now
        except (OSError, ValueError) as error:
            raise NoSensor(f"{sensor.source} failed during a run: {error}") from error
        if joules <= 0:
            raise NoSensor(f"{sensor.source} counted no energy")
        return joules / (then - start)

    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(mean_watts).result
        finally:
            over.set()


def _number(path: Path) -> float:
    return float(path.read_text())


def _module_rails() -> Sensor:
    paths = sorted(host.ROOT.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label"))
    labels = {path.read_text().strip(): path for path in paths}
    rails = next((rails for rails in MODULE_RAILS if set(rails) <= set(labels)), None)
    if rails is None:
        raise NoSensor(f"this Jetson's power rails are not Orin's or Thor's: {', '.join(labels) or 'none'}")

    def watts(label: Path) -> float:
        channel = label.name.removeprefix("in").removesuffix("_label")
        millivolts, milliamps = (_number(label.with_name(f"{one}{channel}_input")) for one in ("in", "curr"))
        return millivolts * milliamps / 1e6

    refresh = [labels[rails[0]].with_name(name) for name in ("samples", "update_interval")]
    return Sensor(
        f"{' + '.join(rails)} (whole module)",
        lambda: [watts(labels[rail]) for rail in rails],
        lambda before, after, seconds: (sum(before) + sum(after)) / 2 * seconds,
        {path.name: path.read_text().strip() for path in refresh if path.exists()},
    )


def _nvml(gpu_uuid: str) -> Sensor:
    try:
        import pynvml
    except ImportError as error:
        raise NoSensor("NVML needs `pip install nvidia-ml-py`") from error

    def asked(function: Callable[..., int], *arguments: object) -> int:
        try:
            return function(*arguments)
        except pynvml.NVMLError as error:
            raise NoSensor(f"NVML gives no energy for this GPU: {error}") from error

    asked(pynvml.nvmlInit)
    # By UUID, because NVML and CUDA number the GPUs differently.
    handle = asked(pynvml.nvmlDeviceGetHandleByUUID, gpu_uuid)
    return Sensor(
        "NVML (GPU only)",
        lambda: [asked(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle) / 1e3],
        lambda before, after, seconds: after[0] - before[0],
    )


def _rapl() -> Sensor:
    """Packages only: their sub-zones are parts of them, and `psys` holds them all."""
    zones = sorted(host.ROOT.glob("sys/class/powercap/intel-rapl/intel-rapl:*"))
    packages = [zone for zone in zones if (zone / "name").read_text().startswith("package")]
    if not packages:
        raise NoSensor("this processor offers no RAPL energy counter")
    ranges = [_number(zone / "max_energy_range_uj") for zone in packages]
    return Sensor(
        "RAPL (processor packages)",
        lambda: [_number(zone / "energy_uj") for zone in packages],
        # A counter wraps at its range.
        lambda before, after, seconds: (
            sum((new - old) % wrap for old, new, wrap in zip(before, after, ranges, strict=True)) / 1e6
        ),
    )
