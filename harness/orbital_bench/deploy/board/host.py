"""The processor, and on a Jetson its power mode and clocks."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path("/")
# Orin has one `GPU` line. Thor has a `gpu-gpc-0` for the cores that compute, and a `gpu-nvd-0` for video.
CLOCK_LINE = re.compile(r"(cpu\d+:|GPU|gpu-gpc-\d+|EMC) .*MinFreq=")
CLOCKS = {True: "fixed", False: "not fixed", None: "unreadable (jetson_clocks needs root)"}


def jetson_model() -> str | None:
    """The board's name, or None on any other computer."""
    model = _text(ROOT / "proc/device-tree/model").strip("\0 \n")
    is_jetson = "Jetson" in model or (ROOT / "etc/nv_tegra_release").exists()
    return (model or "Jetson") if is_jetson else None


def processor() -> str:
    if board := jetson_model():
        return f"{board} CPU"
    return ", ".join(dict.fromkeys(_processor_names())) or platform.processor() or platform.machine()


def _processor_names() -> list[str]:
    if sys.platform == "win32":
        import winreg

        place = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
            return [winreg.QueryValueEx(key, "ProcessorNameString")[0].strip()]
        return []
    if sys.platform == "darwin":
        return _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string").splitlines()
    info = _text(ROOT / "proc/cpuinfo")
    # On most ARM machines it holds only part numbers, which lscpu can name.
    return (
        _values("model name|Model", info)[:1]
        or _values("Model name", _output("lscpu"))
        or [
            f"ARM implementer {maker} part {part}"
            for maker, part in zip(_values("CPU implementer", info), _values("CPU part", info), strict=False)
        ]
    )


def _values(key: str, text: str) -> list[str]:
    """Of the lines `key: value`. lscpu gives a dash for what it does not know."""
    found = re.findall(rf"^ *(?:{key})[ \t]*:[ \t]*(.*\S)", text, re.MULTILINE)
    return [value for value in found if value != "-"]


def pip_advice(requirement: str) -> str:
    """How to install a package for this Python. JetPack 7's refuses pip outside a virtual environment."""
    if sys.prefix != sys.base_prefix or not Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        return f"run `pip install {requirement}`"
    return (
        f"run `python3 -m venv --system-site-packages env && env/bin/pip install {requirement}`, "
        "and then use env/bin/python"
    )


def jetson_state() -> dict[str, Any] | None:
    """The power mode, whether the clocks are fixed, and what the tools said. What is unknown is None."""
    if jetson_model() is None:
        return None
    mode, clocks = _output("nvpmodel", "-q"), _output("jetson_clocks", "--show")
    named = re.search(r"NV Power Mode: *(.*\S)", mode)
    lines = [line for line in clocks.splitlines() if CLOCK_LINE.match(line)]
    return {"power_mode": named[1] if named else None, "fixed_clocks": _fixed(lines), "clocks": lines}


def _fixed(lines: list[str]) -> bool | None:
    if {line[:3].lower() for line in lines} != {"cpu", "gpu", "emc"}:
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
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _output(*command: str) -> str:
    try:
        untranslated = {**os.environ, "LC_ALL": "C"}
        done = subprocess.run(command, capture_output=True, timeout=30, check=False, env=untranslated)
        return done.stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return ""
