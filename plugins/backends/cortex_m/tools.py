"""Arm's GCC and QEMU."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import orbital_bench as ob

GCC, SIZE, QEMU = "arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm"
INSTALL = (
    "on Debian or Ubuntu, run `sudo apt-get install --no-install-recommends gcc-arm-none-eabi "
    "libnewlib-arm-none-eabi qemu-system-arm`; elsewhere, put the Arm GNU Toolchain and QEMU on PATH"
)
LONGEST = 1800
"""Seconds for one command, so that a program that never ends cannot hold a run for ever."""


@dataclass(frozen=True)
class Core:
    name: str
    cpu: str
    fpu: str
    machine: str
    ram: int
    """The address of the machine's 16 MB."""

    @property
    def flags(self) -> list[str]:
        return [f"-mcpu={self.cpu}", f"-mfpu={self.fpu}", "-mthumb", "-mfloat-abi=hard"]


CORES = {
    "m4f": Core("Cortex-M4F", "cortex-m4", "fpv4-sp-d16", "mps2-an386", 0x21000000),
    "m7": Core("Cortex-M7", "cortex-m7", "fpv5-d16", "mps2-an500", 0x60000000),
}


def versions(core: Core) -> str:
    """Raises `InputError` with the remedy unless the tools can build and run for this core."""
    if missing := [tool for tool in (GCC, SIZE, QEMU) if not shutil.which(tool)]:
        raise ob.InputError(f"the cortex-m backend needs {', '.join(missing)}; {INSTALL}")
    try:
        libm = Path(call(GCC, *core.flags, "-print-file-name=libm.a").strip())
        machines = call(QEMU, "-machine", "help").split()
        gcc, qemu = call(GCC, "-dumpversion").strip(), re.findall(r"\d+\.\d+", call(QEMU, "--version"))[0]
    except ob.RunError as error:
        raise ob.InputError(f"{error}; {INSTALL}") from error
    if not libm.is_absolute():
        raise ob.InputError(f"{GCC} has no C library; {INSTALL}")
    if core.machine not in machines:
        raise ob.InputError(f"QEMU {qemu} lacks the machine {core.machine}; install QEMU 5.2 or later")
    return f"GCC {gcc}, QEMU {qemu}"


def call(*command: str, folder: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=LONGEST,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ob.RunError(f"{command[0]} did not finish: {error}") from error
    if done.returncode:
        raise ob.RunError(f"{command[0]} ended with status {done.returncode}: {done.stderr.strip()[-2000:]}")
    return done.stdout
