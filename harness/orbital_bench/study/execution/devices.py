"""How many workers a run gets, and the device of each."""

import re

import loky
import psutil

from orbital_bench.errors import InputError

WORKER_BYTES = 2 * 1024**3


def worker_devices(device: str, jobs: int | None) -> list[str]:
    """By default, one to each GPU, or to each core that affinity, container limits and memory allow."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs {jobs}: give at least 1")
    if device == "cpu":
        return [device] * (
            jobs or max(1, min(loky.cpu_count(), psutil.virtual_memory().available // WORKER_BYTES))
        )
    if not re.fullmatch(r"cuda(:\d+)?", device):
        raise InputError(f"--device {device}: give cpu, cuda (every GPU) or one such as cuda:0")

    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    chosen = [gpu for gpu in present if device in ("cuda", gpu)]
    if not chosen:
        raise InputError(f"--device {device}: torch finds {', '.join(present) or 'no GPU'}; use --device cpu")
    return [chosen[index % len(chosen)] for index in range(jobs or len(chosen))]
