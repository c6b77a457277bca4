import os
import subprocess
import sys
import time
from types import SimpleNamespace

import loky
import psutil
import pytest
import torch

from orbital_bench import InputError
from orbital_bench.study.execution import devices
from orbital_bench.study.execution.cluster import device_of
from orbital_bench.study.execution.workers import _die_with

GB = 1024**3
UNLIMITED_V1 = 2**63 - 4096


@pytest.mark.parametrize(
    ("groups", "limits", "free", "workers"),
    [
        (None, {}, 100, 16),
        (None, {}, 7, 3),
        (None, {}, 1, 1),
        ("0::/", {"memory.max": "max"}, 100, 16),
        ("0::/", {"memory.max": 8 * GB}, 100, 4),
        ("0::/", {"memory.max": 8 * GB}, 5, 2),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 6 * GB}, 100, 3),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 4 * GB}, 100, 2),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": UNLIMITED_V1}, 100, 16),
    ],
)
def test_default_workers_fit_the_cores_and_the_memory(groups, limits, free, workers, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(devices, "ROOT", tmp_path)
    monkeypatch.setattr(loky, "cpu_count", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free * GB))
    assert devices.worker_devices("cpu", None) == ["cpu"] * workers


def test_a_worker_dies_with_a_driver_that_getppid_still_names(monkeypatch):
    start = time.monotonic()
    with subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(0.3)"]) as driver:
        monkeypatch.setattr(os, "getppid", lambda: driver.pid)
        monkeypatch.setattr(os, "_exit", sys.exit)
        with pytest.raises(SystemExit):
            _die_with(driver.pid)
    assert time.monotonic() - start > 0.3


def test_default_workers_follow_affinity():
    me = psutil.Process()
    before = me.cpu_affinity()
    try:
        me.cpu_affinity(before[:1])
        assert devices.worker_devices("cpu", None) == ["cpu"]
    finally:
        me.cpu_affinity(before)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_a_gpu_that_is_counted_but_cannot_start_is_refused(two_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"sees a GPU, but cannot start CUDA .* update the driver"):
        devices.worker_devices("cuda", None)


def test_each_gpu_gets_a_worker(two_gpus):
    assert devices.worker_devices("cuda", None) == ["cuda:0", "cuda:1"]
    assert devices.worker_devices("cuda:1", 2) == ["cuda:1", "cuda:1"]
    with pytest.raises(InputError, match="torch finds cuda:0, cuda:1"):
        devices.worker_devices("cuda:2", None)


def test_a_clusters_workers_share_out_their_own_hosts_gpus(two_gpus):
    workers = ["tcp://b:1", "tcp://a:2", "tcp://a:1", "tcp://b:7", "tcp://b:9"]
    assert [device_of(worker, workers, "cuda")[-1] for worker in workers] == list("01010")
