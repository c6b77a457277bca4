"""The processor, and on a Jetson its power mode and clocks."""

from __future__ import annotations

import platform
import re
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path("/")
CLOCKS = {True: "fixed", False: "not fixed", None: "unreadable (jetson_clocks needs root)"}


def jetson_model() -> str | None:
    """The board's name, or None on any other computer."""
    model = _text(ROOT / "proc/device-tree/model").strip("\0 \n")
    is_jetson = "Jetson" in model or (ROOT / "etc/nv_tegra_release").exists()
    return (model or "Jetson") if is_jetson else None


def processor() -> str:
    if board := jetson_model():
        return f"{board} CPU"
    named = re.search(r"^(?:model name|Model)\s*: (.+)$", _text(ROOT / "proc/cpuinfo"), re.MULTILINE)
    return named[1].strip() if named else platform.processor() or platform.machine()


def jetson_state() -> dict[str, Any] | None:
    """The power mode, whether the clocks are fixed, and what the tools said. What is unknown is None."""
    if jetson_model() is None:
        return None
    mode, clocks = _output("nvpmodel", "-q"), _output("jetson_clocks", "--show")
    named = re.search(r"NV Power Mode: *(.*\S)", mode)
    lines = [line for line in clocks.splitlines() if re.match(r"(cpu\d+:|GPU|EMC) .*MinFreq=", line)]
    return {"power_mode": named[1] if named else None, "fixed_clocks": _fixed(lines), "clocks": lines}


def _fixed(lines: list[str]) -> bool | None:
    if {line[:3] for line in lines} != {"cpu", "GPU", "EMC"}:
        return None
    for line in lines:
        fields = dict(re.findall(r"(\w+)=(\S+)", line))
        # The memory controller keeps its range, and is pinned by an override.
        pinned = fields.get("FreqOverride") == "1" or fields["MinFreq"] == fields.get("MaxFreq")
        if not pinned and fields.get("Online") != "0":
            return False
    return True


def departures(state: dict[str, Any] | None, expected: dict[str, Any]) -> list[str]:
    """How a Jetson's state differs from a suite's `jetson` block. A state that is unknown counts."""
    if state is None:
        return []
    found = []
    if expected["power_mode"] not in (None, state["power_mode"]):
        mode = state["power_mode"] or "unreadable"
        found.append(f"the power mode was {mode}, not {expected['power_mode']}")
    if expected["fixed_clocks"] not in (None, state["fixed_clocks"]):
        found.append(f"the clocks were {CLOCKS[state['fixed_clocks']]}")
    return found


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
