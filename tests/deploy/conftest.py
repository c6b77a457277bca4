import importlib.util
import os
import sys
from pathlib import Path

import pytest

from orbital_bench.deploy.board import host

STAND_INS = Path(__file__).with_name("stand_ins")


@pytest.fixture(scope="session")
def tools():
    """NVIDIA's bindings and a board's Python, as .ci/deploy-tools.sh installs them."""
    folder = os.environ.get("ORBITAL_BENCH_TEST_TOOLS")
    if not folder:
        pytest.skip("ORBITAL_BENCH_TEST_TOOLS does not name a folder made by .ci/deploy-tools.sh")
    return Path(folder).resolve()


@pytest.fixture(params=["10", "11"])
def trt(request, monkeypatch):
    monkeypatch.setenv("STAND_IN_TENSORRT", request.param)
    for name in ("cuda", "cuda.bindings", "cuda.bindings.runtime", "tensorrt"):
        path = STAND_INS.joinpath(*name.split("."))
        spec = importlib.util.spec_from_file_location(
            name, path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        )
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
    # Like the real namespace package. `inspect` would remember a file, and then fail on the real one.
    sys.modules["cuda"].__file__ = None
    return module


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An empty root, and a function that puts files in it."""
    root = tmp_path / "root"
    monkeypatch.setattr(host, "ROOT", root)

    def put(folder, **files):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            # In one step, since a meter may be reading.
            (root / "draft").write_text(f"{content}\n")
            (root / "draft").replace(root / folder / name)
        return root / folder

    return put


HWMON = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3"
FIXED_CLOCKS = """\
SOC family:tegra234  Machine:NVIDIA Jetson Orin Nano
cpu0:  Online=1 Governor=schedutil MinFreq=1728000 MaxFreq=1728000 CurrentFreq=1728000 IdleStates: WFI=0 c7=0
cpu1:  Online=0 Governor=schedutil MinFreq=729600 MaxFreq=1728000 CurrentFreq=729600
GPU MinFreq=1020000000 MaxFreq=1020000000 CurrentFreq=1020000000
EMC MinFreq=204000000 MaxFreq=3199000000 CurrentFreq=3199000000 FreqOverride=1"""


@pytest.fixture
def jetson(machine, monkeypatch):
    """A board that draws 5 V × 2.8 A, and a function that sets what its two tools print."""
    machine("proc/device-tree", model="NVIDIA Jetson Orin Nano Super\0")
    machine(HWMON, in1_label="VDD_SOC", in1_input=5000, curr1_input=300, in7_label="sum of shunt voltages")
    machine(HWMON, in2_label="VDD_IN", in2_input=5000, curr2_input=2800, samples=512, update_interval=430)

    def configure(mode="MAXN_SUPER", clocks=FIXED_CLOCKS):
        printed = {"nvpmodel": f"NV Power Mode: {mode}\n2", "jetson_clocks": clocks}
        folder = machine(
            "bin", **{name: f"#!/bin/sh\ncat <<END\n{text}\nEND" for name, text in printed.items()}
        )
        for name in printed:
            (folder / name).chmod(0o755)
        return folder

    monkeypatch.setenv("PATH", str(configure()), prepend=os.pathsep)
    return configure
