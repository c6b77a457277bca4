"""The CUDA runtime, through NVIDIA's `cuda-bindings`."""

from __future__ import annotations

import uuid
from importlib import import_module
from typing import Any

from orbital_bench.deploy.board.host import jetson_model, pip_advice
from orbital_bench.errors import InputError, RunError


def cuda_runtime() -> Any:
    try:
        return import_module("cuda.bindings.runtime")
    except ImportError as error:
        raise InputError(
            f"the CUDA bindings are not installed; {pip_advice('cuda-bindings')}. "
            "Beside CUDA 12, as on JetPack 6, ask for 'cuda-bindings<13'"
        ) from error


def cuda_checked(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, and then its value if it has one."""
    if result[0] != 0:
        raise RunError(f"CUDA reports {result[0].name}")
    return result[1] if len(result) > 1 else None


def gpu() -> tuple[str, str]:
    """The name and the UUID of the first GPU in CUDA_VISIBLE_DEVICES, which is the one that backends use."""
    try:
        properties = cuda_checked(cuda_runtime().cudaGetDeviceProperties(0))
    except RuntimeError as error:  # The bindings raise their own when a library is missing.
        raise InputError(f"no NVIDIA GPU can be used ({error}); check the driver") from error
    name = jetson_model() or properties.name.decode()
    return name, f"GPU-{uuid.UUID(bytes=bytes(properties.uuid.bytes))}"
