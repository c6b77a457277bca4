"""Time and the driver's memory, at ten times the subjects, ten times the trials, and both."""

import json
import shutil
import subprocess
import sys

import pytest

SUITE = {
    "seeds": [1],
    "models": {"eegnet": {"training": {"epochs": 3}, "widths": [50]}},
    "recovery": {"objectives": ["trades"], "epochs": 1},
    "attacks": [{"name": "pgd", "steps": 5, "restarts": 1}],
    "screening": {"steps": 2},
    "certify": False,
    "report": {"diagnostics": False},
}
DRIVER = """
import resource, sys
import orbital_bench as ob
ob.run(sys.argv[1], sys.argv[2], quiet=True)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.parametrize(("subjects", "runs"), [(2, 1), (20, 1), (2, 10), (20, 10)])
def test_growth(subjects, runs, benchmark, tmp_path, capsys):
    dataset = {"subjects": list(range(1, subjects + 1)), "runs": runs, "trials": 48}
    (tmp_path / "suite.yaml").write_text(json.dumps(SUITE | {"dataset": dataset}))

    def drivers_peak_megabytes():
        command = [sys.executable, "-c", DRIVER, tmp_path / "suite.yaml", tmp_path / "run"]
        return int(subprocess.check_output(command)) * 1024 / 1e6

    first = benchmark.pedantic(drivers_peak_megabytes, rounds=1)
    cached = drivers_peak_megabytes()
    benchmark.extra_info.update(driver_megabytes=first, cached_driver_megabytes=cached)
    shutil.rmtree(tmp_path / "run")
    with capsys.disabled():
        print(
            f"\n{subjects} simulated subjects of {96 * runs} trials: {benchmark.stats.stats.median:.0f} s; "
            f"the driver peaked at {first:.0f} MB, and at {cached:.0f} MB when all was cached"
        )
