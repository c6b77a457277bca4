import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from orbital_bench import InputError
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.store import read_artefact
from tests.study.conftest import HERE, arguments, outcomes, run_toys, to_run


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_the_summary_follows_from_the_per_trial_outcomes(reference):
    trials = pd.read_csv(reference / "outcomes.csv")
    means = (
        trials.groupby(["variant", "subject"])[["clean", "pgd", "fab", "union"]]
        .mean()
        .groupby("variant")
        .mean()
    )
    result = summary(reference)
    assert result["simulated"]
    assert (trials.union == (trials.clean & trials.pgd & trials.fab)).all()
    for variant in result["variants"]:
        reported = [variant["clean"], *variant["attacks"].values(), variant["union"]]
        assert reported == pytest.approx(means.loc[variant["name"]].tolist())
        assert 0 < variant["union"] < variant["clean"]
        assert 0 < variant["certified"] <= variant["union"]
    assert result["comparisons"][0]["difference"] == pytest.approx(
        means.union["S25-TRADES"] - means.union["Full"]
    )
    assert result["variants"][0]["macs"] == 192 * 8 + 8 * 2


def test_a_cached_run_and_help_import_no_torch(finished):
    for command in (arguments(finished), [arguments(finished)[0], "--help"]):
        done = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "click" in imported
        assert not imported & {"torch", "mne", "numba"}


def test_outcomes_do_not_depend_on_workers_or_order(reference, tmp_path):
    run_toys(tmp_path, "--jobs", "2", "--set", "seeds=[2]", "--set", "dataset.subjects=[2, 1]")
    mine, theirs = (pd.read_csv(out / "outcomes.csv") for out in (tmp_path, reference))
    order = ["variant", "subject", "trial"]
    mine, theirs = (table[table.seed == 2].sort_values(order, ignore_index=True) for table in (mine, theirs))
    pd.testing.assert_frame_equal(mine, theirs)


def test_shuffled_test_labels_change_no_weight_and_not_the_constraint_point(reference, tmp_path):
    run_toys(tmp_path, "--jobs", "1", "--set", "dataset.shuffle_test_labels=true")
    honest, shuffled = RunFolder(reference), RunFolder(tmp_path)
    for name in filter(lambda name: name.startswith("decoder/"), honest.manifest.tasks):
        np.testing.assert_equal(vars(shuffled.read(name)), vars(honest.read(name)))
    assert summary(tmp_path)["points"][0] == summary(reference)["points"][0]
    assert summary(reference)["points"][0]["name"] is not None
    assert summary(tmp_path)["points"][1]["name"] is None


def stages(names):
    return {name.partition("/")[0] for name in names}


def test_a_changed_suite_recomputes_only_what_changed(reference):
    assert not to_run(reference)
    assert stages(to_run(reference, "--set", "attacks.pgd.steps=9")) == {"confirm"}
    added = to_run(reference, "--set", "dataset.subjects=[1, 2, 3]")
    assert added and all("3" in name.split("/") for name in added)
    retrained = {
        name.split("/")[2] for name in to_run(reference, "--set", "threat.eps=0.1") if "decoder/" in name
    }
    assert retrained == {"Full-TRADES", "S25-TRADES", "S50-TRADES", "S25-random-TRADES"}


ATTACK = """
import orbital_bench as ob
class Nudge(ob.Attack):
    name = "nudge"
    def run(self, target):
        target.propose(target.random_start())
@ob.hookimpl
def register_attacks(register):
    register(Nudge)
"""


def test_editing_a_plugin_invalidates_its_results_and_only_those(finished, tmp_path):
    plugin = tmp_path / "nudge.py"
    plugin.write_text(ATTACK)
    extra = ("--plugin", str(plugin), "--set", "screening=nudge", "--jobs", "1")
    run_toys(finished, *extra)
    assert not to_run(finished, *extra, plugin=shutil.copy(HERE / "toys.py", tmp_path / "moved.py"))
    plugin.write_text(ATTACK.replace("random_start()", "x"))
    assert stages(to_run(finished, *extra)) == {"screen"}


def test_damaged_results_are_recomputed(reference, finished):
    run = RunFolder(finished)
    names = ["decoder/perceptron/S25-TRADES/1/1", "confirm/perceptron/Full/2/2"]
    cut, altered = (run.store.path(run.manifest.tasks[name]) for name in names)
    cut.write_bytes(cut.read_bytes()[:-10])
    altered.write_bytes(altered.read_bytes()[:-1] + b"\x07")
    assert to_run(finished) == set(names)
    run_toys(finished, "--jobs", "1")
    assert outcomes(finished) == outcomes(reference)


def test_bad_data_stops_the_run_before_any_training(tmp_path):
    done = run_toys(tmp_path, "--set", "split.test=[7]", "--jobs", "1", code=2)
    assert "has no day 7" in done.stderr
    assert "Traceback" not in done.stderr
    assert "decoder/perceptron/Full/1/1" in to_run(tmp_path)


def test_files_that_are_not_ours_stay(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    assert "choose another --out" in run_toys(tmp_path, code=2).stderr
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_a_second_run_on_one_folder_is_refused(finished):
    with RunFolder(finished).locked():
        assert "another command is writing" in run_toys(finished, code=2).stderr


def test_newer_formats_are_refused(finished):
    path = finished / "newer.safetensors"
    save_file({}, path, {"orbital_bench_format": "2", "facts": "{}", "sha256": ""})
    with pytest.raises(InputError, match="upgrade orbital-bench"):
        read_artefact(path)
    (finished / "run.json").write_text('{"orbital_bench_run": 3}')
    assert "upgrade orbital-bench" in run_toys(finished, code=2).stderr


def test_pruning_the_cache_keeps_the_current_suite(finished):
    run_toys(finished, "--set", "seeds=[1]")
    before = len(RunFolder(finished).store.stored_keys())
    subprocess.run([arguments(finished)[0], "cache", finished, "--prune"], check=True)
    assert len(RunFolder(finished).store.stored_keys()) < before
    assert not to_run(finished, "--set", "seeds=[1]")


def test_a_script_needs_no_main_guard(finished, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import orbital_bench as ob, pathlib, sys\n"
        "from orbital_bench.extension.registry import load_file\n"
        f"load_file(pathlib.Path({str(HERE / 'toys.py')!r}))\n"
        f"result = ob.run({str(HERE / 'toys.yaml')!r}, sys.argv[1], "
        "overrides={'screening.steps': 2}, jobs=1)\n"
        "print(result.variants[0].name)\n"
    )
    assert subprocess.check_output([sys.executable, script, finished], text=True) == "Full\n"
