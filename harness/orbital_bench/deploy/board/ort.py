"""ONNX Runtime, imported with its telemetry off."""

import os
from typing import Any

from orbital_bench.errors import InputError


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError("ONNX Runtime is not installed; run `pip install onnxruntime`") from error
    return onnxruntime
