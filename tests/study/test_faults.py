import errno
import json
import os
import random
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import orbital_bench as ob
from orbital_bench.errors import RunError
from orbital_bench.extension.registry import load_file
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.store import Store
from tests.study.conftest import COMMAND, HERE, arguments, outcomes, run_toys, to_run


def stored(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("store/*.safetensors")}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


def hear_ctrl_c():
    """A shell makes its background jobs ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_twenty_kills_lose_nothing(reference, tmp_path):
    chance, kept = random.Random(0), {}
    for _ in range(20):
        driver = subprocess.Popen(
            arguments(tmp_path, "--jobs", "1"),
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )
        # Half of the kills land while it starts, and half among finishing tasks.
        target = min(len(stored(reference)), len(kept) + chance.choice([0, chance.randint(1, 4)]))
        wait_until(lambda target=target: len(stored(tmp_path)) >= target)
        time.sleep(chance.uniform(0, 0.05 if target > len(kept) else 1.5))
        children = psutil.Process(driver.pid).children(recursive=True)
        assert not any(
            process.net_connections() for process in [psutil.Process(driver.pid), *alive(children)]
        )
        how = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
        (os.killpg if how == signal.SIGINT else os.kill)(driver.pid, how)
        driver.communicate(timeout=60)
        assert driver.returncode != 0
        wait_until(lambda children=children: not alive(children), 30)
        assert kept.items() <= stored(tmp_path).items()
        kept = stored(tmp_path)
    run_toys(tmp_path, "--jobs", "1")
    assert kept.items() <= stored(tmp_path).items()
    assert outcomes(tmp_path) == outcomes(reference)


@pytest.mark.parametrize(("how", "cause"), [("raise", "the plugin's own fault"), ("die", "out of memory")])
def test_a_failed_task_spares_the_others(how, cause, reference, finished, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()
    extra = [
        "--set",
        f"recovery.objectives.clean={{name: faulty, how: {how}, fuse: '{fuse}'}}",
        "--jobs",
        "1",
    ]
    failed = run_toys(finished, *extra, code=1)
    result = json.loads((finished / "unfinished-rerun/summary.json").read_text())
    assert outcomes(finished) == outcomes(reference)
    assert cause in failed.stderr
    assert "Traceback" in next(finished.glob("logs/*.log")).read_text()
    assert '<a href="../logs/' in (finished / "unfinished-rerun/report.html").read_text("utf-8")
    assert result["incomplete"] == ["perceptron Full-faulty"]
    assert {"Full-faulty", "S25-faulty"} & {variant["name"] for variant in result["variants"]} == {
        "S25-faulty"
    }
    assert to_run(finished, *extra) == {
        "decoder/perceptron/Full-faulty/1/1",
        "screen/perceptron/Full-faulty/1/1",
        "confirm/perceptron/Full-faulty/1/1",
    }


def test_a_rerun_killed_in_training_leaves_the_finished_run_and_resumes(finished):
    def results():
        return {path: path.read_bytes() for path in finished.glob("[!.]*.*")} | stored(finished)

    before, extra = results(), ("--set", "seeds=[3]", "--set", "dataset.subjects=[1]", "--jobs", "1")
    waiting, count = to_run(finished, *extra), len(stored(finished))
    driver = subprocess.Popen(arguments(finished, *extra), stderr=subprocess.DEVNULL)
    wait_until(lambda: len(stored(finished)) >= count + 4)
    driver.kill()
    assert driver.wait() == -signal.SIGKILL
    subprocess.run([COMMAND, "cache", finished, "--prune"], check=True)
    assert before.items() <= results().items()
    assert "decoder/perceptron/Full/1/3" in waiting - to_run(finished, *extra)


def test_a_full_disk_fails_the_task_with_its_cause(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def write(*_):
        monkeypatch.setattr(Path, "write_bytes", full)
        full()

    monkeypatch.setattr(Store, "write", write)
    load_file(HERE / "toys.py")
    with pytest.raises(RunError, match=r"(?s)not all their logs.*trials/1: .*No space left"):
        ob.run(HERE / "toys.yaml", tmp_path, jobs=1)
    assert not RunFolder(tmp_path).store.stored_keys()


def test_a_disk_that_refuses_a_workers_file_leaves_no_draft(tmp_path):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = arguments(tmp_path, "--jobs", "1")
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_files_only)
    assert done.returncode == 1
    assert "trials/1: OSError: [Errno 27] File too large" in done.stderr
    assert not list(tmp_path.glob("store/*"))


def test_a_malformed_scheduler_address_is_refused(tmp_path):
    refused = run_toys(tmp_path, "--scheduler", "nonsense://x", code=2).stderr
    assert "check the address" in refused
    assert "Traceback" not in refused


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    dask, address = str(Path(COMMAND).with_name("dask")), f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    worker = [dask, "worker", address, *local, "--no-nanny", "--nthreads", "2", "--memory-limit", "0"]
    commands = [[dask, "scheduler", "--port", str(port), *local], worker, worker]
    processes = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands]
    try:
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_outcomes_though_a_worker_dies(reference, cluster, tmp_path):
    address, workers = cluster
    plugin, out = tmp_path / "toys.py", tmp_path / "run"
    plugin.write_text((HERE / "toys.py").read_text())
    driver = subprocess.Popen(arguments(out, "--scheduler", address, plugin=plugin))
    wait_until(lambda: len(stored(out)) > 30 or driver.poll() is not None, 300)
    workers[0].kill()
    assert driver.wait(300) == 0
    assert outcomes(out) == outcomes(reference)

    refused = run_toys(tmp_path / "gpu", "--scheduler", address, "--device", "cuda:99", plugin=plugin, code=2)
    assert "torch finds" in refused.stderr

    # The worker still holds the file as it was.
    plugin.write_text(plugin.read_text().replace("Dropout(0.1)", "Dropout(0.2)"))
    assert "other code" in run_toys(out, "--scheduler", address, plugin=plugin, code=2).stderr
