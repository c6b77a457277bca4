"""How kernels are compiled, cached and spread over threads."""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import torch
from torch import Tensor

# Without numba's runtime, slices cost no reference counting. In return a kernel cannot allocate.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
# Starting a thread takes about as long as one small trial.
_TRIALS_PER_THREAD = 8

# glibc returns freed memory to the system, and faulting a batch back in takes half as long as a kernel does.
# But it keeps blocks up to the largest size that it has seen freed, under 32 MiB (see `man mallopt`).
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call. It is compiled, and cached, as part of each."""
    return numba.njit(function, **_INNER_OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that leaves no call behind, so that its vectors stay in registers."""
    return numba.njit(function, forceinline=True, **_INNER_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """A function for Python to call, compiled once: beside its source, or else in the user's cache."""
    # numba watches only the function's own file, but it names the cache after the function.
    function.__qualname__ += "_" + _digest(function.__module__)
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # With nowhere to write, every process compiles for itself.
        compiled.enable_caching()
    return compiled


def over_trials(work: Callable[[int, int], None], trials: int) -> None:
    """Call `work(start, stop)` to cover all trials, on as many threads as torch is set to use."""
    threads = min(torch.get_num_threads(), trials // _TRIALS_PER_THREAD)
    if threads <= 1:
        return work(0, trials)
    edges = [trials * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(work, edges[1:-1], edges[2:])
        work(0, edges[1])
        list(others)


def for_trials(
    compiled: Any, batch: Sequence[Any], *shared: Any, scratch: Callable[[], tuple[Any, ...]] = tuple
) -> None:
    """Call `compiled(*batch, *shared, *scratch())`, each thread with its own trials and scratch.

    Tensors in `batch` arrive as contiguous arrays, so those that the kernel fills must be contiguous already.
    """
    rows = [as_array(each) if isinstance(each, Tensor) else each for each in batch]
    over_trials(
        lambda start, stop: compiled(*(each[start:stop] for each in rows), *shared, *scratch()), len(rows[0])
    )


def as_array(tensor: Tensor) -> Any:
    tensor = tensor.contiguous()
    # Forcing takes longer than a small kernel does.
    return tensor.numpy(force=tensor.requires_grad or not tensor.is_cpu or tensor.is_neg())


@cache
def _digest(module: str) -> str:
    """Of the modules whose compiled functions this one imports, and of those that they import."""
    found, waiting = {__name__}, [module]
    while waiting:
        values = vars(sys.modules[waiting.pop()]).values()
        compiled = {
            value.__module__
            for value in values
            if type(value).__module__.startswith("numba.core")
            and callable(value)
            and hasattr(value, "__wrapped__")
        }
        waiting += compiled - found
        found |= compiled
    sources = "".join(inspect.getsource(sys.modules[name]) for name in sorted(found))
    return hashlib.sha256(sources.encode()).hexdigest()[:12]
