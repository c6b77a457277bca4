"""Machines other than an x86 Linux host and an Orin Nano."""

import os
import sys
import sysconfig
from types import SimpleNamespace

import pytest

import orbital_bench as ob
from orbital_bench.deploy.board import host, power
from orbital_bench.plugins.backends.onnxruntime.plugin import OnnxRuntime
from tests.deploy.cases import graph
from tests.deploy.conftest import HWMON

THOR_CLOCKS = """\
cpu0:  Governor=schedutil MinFreq=2601000 MaxFreq=2601000 CurrentFreq=2601000 IdleStates: WFI=0 cc7=0
gpu-gpc-0 MinFreq=1575000000 MaxFreq=1575000000 CurrentFreq=1575000000
gpu-nvd-0 MinFreq=315000000 MaxFreq=1692000000 CurrentFreq=315000000
EMC MinFreq=665600000 MaxFreq=4266000000 CurrentFreq=4266000000 FreqOverride=1"""
ARM = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n\n" * 2


@pytest.mark.parametrize("rails", [("VDD_GPU_SOC", "VDD_CPU_CV"), ("VDD_GPU", "VDD_CPU_SOC_MSS")])
def test_a_module_without_vdd_in_adds_its_rails_and_none_twice(jetson, machine, rails):
    machine(HWMON, in1_label=rails[0], in1_input=20000, curr1_input=500)
    machine(HWMON, in2_label=rails[1], in2_input=20000, curr2_input=100)
    with pytest.raises(power.NoSensor, match=f"not Orin's or Thor's: {rails[0]}, {rails[1]}"):
        power.sensor_for(None)
    machine(HWMON, in3_label="VIN_SYS_5V0", in3_input=5000, curr3_input=1000)
    machine(HWMON.replace("0040", "0041"), in2_label="VDDQ_VDD2_1V8AO", in2_input=5000, curr2_input=400)
    sensor = power.sensor_for(None)
    assert sensor.joules(sensor.read(), sensor.read(), 2) == 2 * (10 + 2 + 5)
    assert sensor.source == f"{rails[0]} + {rails[1]} + VIN_SYS_5V0 (whole module)"


def test_thors_clocks_are_read(jetson):
    jetson(clocks=THOR_CLOCKS)
    assert host.jetson_state()["fixed_clocks"] is True
    jetson(clocks=THOR_CLOCKS.replace("gpc-0 MinFreq=1575", "gpc-0 MinFreq=315"))
    assert host.jetson_state()["fixed_clocks"] is False


@pytest.mark.parametrize(
    ("listed", "name"),
    [
        ("Model name:   Neoverse-V2\n  BIOS Model name:  Other\nModel:  1", "Neoverse-V2"),
        ("  Model name:  Cortex-A55\n  Model name:  Cortex-A76", "Cortex-A55, Cortex-A76"),
        ("Model name:  -", "ARM implementer 0x41 part 0xd4f"),
    ],
)
def test_an_arm_processor_is_named(machine, monkeypatch, listed, name):
    machine("proc", cpuinfo=ARM)
    folder = machine("bin", lscpu=f"#!/bin/sh\necho '{listed}'")
    (folder / "lscpu").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    assert host.processor() == name


def test_an_externally_managed_python_is_told_to_make_an_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", None)
    with pytest.raises(ob.InputError, match="run `pip install cuda-bindings`"):
        ob.cuda_runtime()
    (tmp_path / "EXTERNALLY-MANAGED").touch()
    with pytest.raises(ob.InputError, match=r"--system-site-packages .* install cuda-bindings"):
        ob.cuda_runtime()


@pytest.fixture
def sessions(monkeypatch):
    """ONNX Runtime claims its TensorRT provider, and computes on the CPU. Gives each session's providers."""
    ort, asked = ob.import_onnxruntime(), []

    class Session(ort.InferenceSession):
        def __init__(self, model, options, providers, **rest):
            asked.extend(providers)
            if not sys.modules["tensorrt"].__version__.startswith("10."):
                raise RuntimeError("libnvinfer.so.10: cannot open shared object file")
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
            super().__init__(model, options, ["CPUExecutionProvider"])

        def get_providers(self):
            return [asked[-1][0]]

    graph("shallow", "fp16")
    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    monkeypatch.setattr(ob, "gpu", lambda: ("a GPU", "GPU-0"))
    return asked


def test_the_tensorrt_provider_needs_version_10_and_gets_no_flag_that_narrows(sessions, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="11.2.1.2"))
    with pytest.raises(ob.InputError, match=r"links to TensorRT 10 .* this is 11\.2.* `tensorrt` backend"):
        OnnxRuntime(provider="tensorrt").platform()
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="10.16.1.11"))
    OnnxRuntime(provider="tensorrt").load(graph("shallow", "fp16"))
    assert sessions[-1] == ("TensorrtExecutionProvider", {})
