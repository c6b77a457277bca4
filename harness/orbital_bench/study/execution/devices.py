"""How many workers a run gets, and the device of each."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import loky
import psutil

from orbital_bench.errors import InputError

WORKER_BYTES = 2 * 1024**3
ROOT = Path("/")
MEMORY_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file that holds a control group's limit, by controller: version 2 names none."""


def worker_devices(device: str, jobs: int | None) -> list[str]:
    """By default, one to each GPU, or to each core that affinity, container limits and memory allow."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs {jobs}: give at least 1")
    if device == "cpu":
        return [device] * (jobs or max(1, min(loky.cpu_count(), usable_memory() // WORKER_BYTES)))
    if not re.fullmatch(r"cuda(:\d+)?", device):
        raise InputError(f"--device {device}: give cpu, cuda (every GPU) or one such as cuda:0")

    import torch

    # The count comes from NVML, which also sees a GPU whose driver is too old for this build of torch.
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if present and not torch.cuda.is_available():
        raise InputError(
            f"--device {device}: torch {torch.__version__} sees a GPU, but cannot start CUDA "
            f"{torch.version.cuda} on it; update the driver, install a torch for the driver's CUDA, "
            "or use --device cpu"
        )
    chosen = [gpu for gpu in present if device in ("cuda", gpu)]
    if not chosen:
        raise InputError(f"--device {device}: torch finds {', '.join(present) or 'no GPU'}; use --device cpu")
    return [chosen[index % len(chosen)] for index in range(jobs or len(chosen))]


def usable_memory() -> int:
    """In bytes. In a container or a batch job, psutil sees the whole host."""
    return min([psutil.virtual_memory().available, *_control_group_limits()])


def _control_group_limits() -> Iterator[int]:
    """Of this process's group, and of each above it."""
    groups = ROOT / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in MEMORY_LIMITS else ():
            file = ROOT / "sys/fs/cgroup" / controller / folder / MEMORY_LIMITS[controller]
            if file.exists() and (limit := file.read_text().strip()) != "max":
                yield int(limit)
