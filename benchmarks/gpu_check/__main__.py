"""Check a GPU against the CPU on simulated trials, in under eight minutes, and print a block for a report.

Exit codes: 0 if all agrees, 1 if anything failed or did not finish, 2 if the device cannot be used.
"""

import argparse
import json
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import orbital_bench as ob
from orbital_bench.study.execution.devices import worker_devices

LIMIT = 465
STAGES = (
    (("reference",), 150),
    (("training", "attacks", "electrodes", "onnxruntime", "onnxruntime-tensorrt", "tensorrt"), 360),
    (("speed",), LIMIT),
)
"""The parts that run side by side, and the second by which they are stopped. Timing has the GPU to itself."""
LIBRARIES = "orbital-bench", "torch", "onnxruntime", "onnxruntime-gpu", "tensorrt", "tensorrt-cu13"
PART = sys.executable, "-m", "benchmarks.gpu_check.parts"


def run_part(name, device, folder, seconds):
    """Its rows. It has a process of its own, since a CUDA error or a crash spoils all that follows there."""
    rows, log = folder / f"{name}.jsonl", folder / f"{name}.log"
    rows.touch()
    print(f"Checking {name}", file=sys.stderr)
    try:
        with log.open("wb") as output:
            command = [*PART, name, device, str(folder)]
            code = subprocess.run(command, stdout=output, stderr=output, timeout=seconds).returncode
        fault = code and f"its process ended with {code}"
    except subprocess.TimeoutExpired:
        fault = f"stopped after {seconds:.0f} s"
    found = [json.loads(line) for line in rows.read_text(encoding="utf-8").splitlines()]
    found += [["FAILED", "the rest", fault]] if fault else []
    if any(verdict == "FAILED" for verdict, *_ in found):
        print(f"The log of {name}:\n{log.read_text('utf-8', 'replace')[-4000:]}", file=sys.stderr)
    return [(verdict, f"{name}: {what}", detail) for verdict, what, detail in found]


def run_stages(device, folder, start):
    """A rehearsal takes one part at a time, and as long as it needs."""
    rehearsal, rows = device == "cpu", []
    for names, deadline in STAGES:
        seconds = None if rehearsal else start + deadline - time.monotonic()
        with ThreadPoolExecutor(1 if rehearsal else len(names)) as threads:
            parts = [threads.submit(run_part, name, device, folder, seconds) for name in names]
        rows += [row for part in parts for row in part.result()]
    return rows


def machine(device):
    if device == "cpu":
        yield "REHEARSAL ON THE CPU, at a small size. No GPU was used, and nothing here is a GPU's figure."
    else:
        import torch

        cuda, cudnn = torch.version.cuda, torch.backends.cudnn.version()
        yield f"GPU: {torch.cuda.get_device_name()}, CUDA {cuda}, cuDNN {cudnn}"
    yield f"Host: {ob.processor()}, {platform.platform()}, Python {platform.python_version()}"
    found = ((name, next(iter(distributions(name=name)), None)) for name in LIBRARIES)
    yield ", ".join(f"{name} {one.version}" for name, one in found if one)


def main(arguments=None):
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="try the check itself, on the CPU")
    device = "cpu" if parser.parse_args(arguments).rehearse else "cuda"
    try:
        worker_devices(device, 1)
    except ob.InputError as error:
        cause = str(error).partition(": ")[2].partition(";")[0]
        parser.error(f"{cause}. To try the check without a GPU: make gpu-check ARGS=--rehearse")
    lines = ["```text", "orbital-bench gpu-check, on simulated trials", *machine(device), ""]
    with TemporaryDirectory() as folder:
        rows = run_stages(device, Path(folder), start)
    lines += [f"{verdict:8}{what}: {detail}" for verdict, what, detail in rows]
    counts = {one: sum(verdict == one for verdict, *_ in rows) for one in ("ok", "FAILED", "skipped")}
    total = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    print(*lines, "", f"{total}, in {time.monotonic() - start:.0f} s", "```", sep="\n")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main())
