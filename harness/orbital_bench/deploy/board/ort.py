"""ONNX Runtime, imported with its telemetry off."""

import os
from typing import Any

from orbital_bench.deploy.board.host import pip_advice
from orbital_bench.errors import InputError


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(f"ONNX Runtime is not installed; {pip_advice('onnxruntime')}") from error
    return onnxruntime
