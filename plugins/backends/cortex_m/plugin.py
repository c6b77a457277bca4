"""The `cortex-m` backend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import orbital_bench as ob
from orbital_bench.plugins.backends.cortex_m import tools
from orbital_bench.plugins.backends.cortex_m.firmware import Image


class CortexM(ob.Emulator):
    """The whole decoder as C, built by Arm's GCC and run under QEMU, which counts its instructions."""

    name = "cortex-m"

    core: Literal["m4f", "m7"] = "m4f"

    def platform(self) -> ob.Platform:
        core = tools.CORES[self.core]
        return ob.Platform(core.name, tools.versions(core), ("fp32",))

    @contextmanager
    def build(self, program: ob.CProgram) -> Iterator[ob.Firmware]:
        with TemporaryDirectory(prefix="cortex-m-") as folder:
            yield Image(program, tools.CORES[self.core], Path(folder))
