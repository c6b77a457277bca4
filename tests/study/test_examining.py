"""The second step of a run: the radii, faults and sensitivity of Full and the operating points."""

import json
import shutil
from concurrent.futures import Future

import pandas as pd
import pytest
from click.testing import CliRunner

import orbital_bench as ob
from orbital_bench.analysis.findings import finding_lines
from orbital_bench.analysis.recommendation import UNFINISHED
from orbital_bench.analysis.tables import operating_points, result_tables
from orbital_bench.cli.main import main
from orbital_bench.errors import InputError, RunError
from orbital_bench.extension.registry import load_file
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.report import build
from orbital_bench.report.evidence import Evidence
from orbital_bench.report.figures.canvas import house_style
from orbital_bench.report.page import sections
from orbital_bench.running import plan_of
from orbital_bench.study import cache
from orbital_bench.study.execution.workers import LocalWorkers
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.planning.task import call
from orbital_bench.study.remaining import remaining
from orbital_bench.study.results import Results
from tests.study.conftest import HERE, outcomes

# The attack falls short of the radius, so each search lowers a union and hands the point to another variant.
SUITE = {
    "dataset.subjects": [1],
    "seeds": [1, 2],
    "attacks": [{"name": "pgd", "steps": 1, "restarts": 1, "step_size": 0.9}],
    "models.perceptron": {"widths": [25, 50, 75], "random_control": []},
    "recovery.objectives": [{"name": "trades", "steps": 1}],
    "report.diagnostics": True,
    "faults": ["flat-electrode", "gain-error"],
}
CANDIDATES = {"S25-TRADES", "S50-TRADES", "S75-TRADES"}


def run(out, fail=None, searched=False, **overrides):
    """In this process, and without the page. Returns the summary and the names of the computed tasks."""
    computed = []

    def submit(workers, task):
        future = Future()
        computed.append(task.name)
        if fail and fail(task.name):
            future.set_exception(ZeroDivisionError())
        else:
            inputs = {name: workers.store.read(source.key) for name, source in task.inputs.items()}
            future.set_result(call(task.function, inputs, "cpu", {**task.options, **task.local}))
        return future

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalWorkers, "submit", submit)
        patch.setattr(build, "write_report", lambda *_, **__: None)
        patch.setattr("orbital_bench.study.planning.task.gc.freeze", lambda: None)
        patch.setattr("orbital_bench.study.planning.task.gc.collect", lambda: None)
        if not searched:
            # As with a rough margin, where only the full search for radii finds the breaks.
            patch.setattr("orbital_bench.robustness.confirmation.search_undecided", lambda _, found: found)
        options = {"overrides": SUITE | overrides, "jobs": 1, "quiet": True, "plugin": HERE / "toys.py"}
        return ob.run(HERE / "toys.yaml", out, **options), computed


def plan(**overrides):
    load_file(HERE / "toys.py")
    return plan_of(HERE / "toys.yaml", None, SUITE | overrides)


def examined(summary):
    return {variant.name for variant in summary.variants if variant.examined}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("examined") / "run"
    return out, *run(out)


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study[0], tmp_path / "run")


def test_the_points_are_examined_until_none_moves(study):
    _, summary, computed = study
    variants = {variant.name: variant for variant in summary.variants}
    assert {"Full", *filter(None, (point.name for point in summary.points))} <= examined(summary)
    assert summary.recommended.examined
    assert examined(summary) <= {"Full", summary.recommendation.name, *CANDIDATES}
    assert all(v.radii and v.faults and v.sensitivity for v in summary.variants if v.examined)
    # Full, the first points, and at least one that took a lowered point's place.
    assert sum(name.startswith("faults/") for name in computed) >= 3
    assert summary.points[1].name == max(sorted(CANDIDATES), key=lambda name: variants[name].union)


def test_variants_without_radii_face_the_same_search(study, tmp_path):
    summary, _ = run(
        tmp_path, searched=True, **{"report.examine.faults": False, "report.examine.sensitivity": False}
    )
    with_radii = {variant.name: variant.union for variant in study[1].variants if variant.examined}
    without = [one for one in summary.variants if not one.examined]
    assert all(one.union < one.attacks["pgd"] for one in without)
    both = [one for one in without if one.name in with_radii]
    assert both and all(one.union == with_radii[one.name] for one in both)


def test_every_output_has_the_same_union(study):
    out, summary, _ = study
    trials = pd.read_csv(out / "outcomes.csv")
    for variant in summary.variants:
        own = trials[trials.variant == variant.name]
        assert own.union.mean() == pytest.approx(variant.union)
        if not variant.examined:
            assert own.loc[:, "safe_radius":].isna().all(axis=None)
            continue
        assert variant.union < variant.attacks["pgd"]
        assert (own.union == (own.breaking_radius > 0.15)).all()
        assert (own.union == (own.pgd & own["radius-search"])).all()
        (point,) = (point for point in variant.radii.curve if point.radius == 0.15)
        assert (point.accuracy, point.proved) == (variant.union, variant.certified)
        flat = own.filter(like="fault:flat-electrode").mean()
        assert flat.tolist() == pytest.approx(variant.faults.faults[0].accuracies, abs=1e-4)
        band = variant.sensitivity.bands[0]
        assert own[f"without_{band.name}"].mean() == pytest.approx(band.accuracy)
    json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)
    assert "Half of its correct decisions flip within" in next(finding_lines(summary))


def test_a_cached_run_computes_nothing_also_after_pruning(study, copy):
    cache.prune(RunFolder(copy))
    assert run(copy) == (study[1], [])


def test_a_failure_in_the_second_step_resumes_there(study, copy):
    folder, name = RunFolder(copy), study[1].points[1].name
    for task, key in folder.manifest.tasks.items():
        if task.startswith(f"radii/perceptron/{name}/"):
            folder.store.path(key).unlink()
    with pytest.raises(InputError, match="has lost radii/"):
        folder.refuse_lost_results()
    with pytest.raises(RunError, match=f"radii/perceptron/{name}/1/2"):
        run(copy, fail=lambda task: task.endswith("/2"))
    assert outcomes(copy) == outcomes(study[0])
    partial = next(v for v in Results.of(folder.rerun).summary.variants if v.name == name)
    assert partial.radii is None and partial.union == partial.attacks["pgd"]
    assert run(copy) == (study[1], [f"radii/perceptron/{name}/1/2"])


def test_what_an_earlier_suite_examined_changes_no_result(study, copy):
    summary, _ = run(copy, **{"report.examine.variants": "S25-raw"})
    assert examined(summary) == examined(study[1]) | {"S25-raw"}
    assert run(copy) == (study[1], [])
    assert outcomes(copy) == outcomes(study[0])


def test_fewer_seeds_are_stated_and_still_count_in_the_union(study, copy):
    summary, _ = run(copy, **{"report.examine": {"seeds": 1, "faults": False}})
    full, trials = summary.variants[0], pd.read_csv(copy / "outcomes.csv").query("variant == 'Full'")
    assert (full.radii.seeds, full.faults) == ((1,), None)
    assert trials.groupby("seed").breaking_radius.count().tolist() == [100, 0]
    assert trials.union.mean() == pytest.approx(full.union) and full.union > study[1].variants[0].union
    assert "first 1 seed of 2" in list(finding_lines(summary))[-1]


def test_a_dry_run_counts_the_points_before_they_are_known(study, tmp_path):
    fresh, empty = plan(), RunFolder(tmp_path)
    first = remaining(fresh, empty, fresh.tasks.values())
    assert {task.name.split("/")[2] for task in first if task.name.startswith("radii/")} == {"Full"}
    # For three candidates, radii and sensitivity on two seeds. All share one task for the faults.
    assert len(fresh.expected(empty.store)) == 3 * 2 * 2 + 1
    assert fresh.tasks.keys() == plan().tasks.keys()
    assert not remaining(fresh, RunFolder(study[0]), fresh.tasks.values())
    assert fresh.tasks.keys() == RunFolder(study[0]).manifest.tasks.keys()


def test_a_point_that_moved_after_the_run_is_said_to_be_unexamined(study):
    summary = study[1]
    moved = summary.points[2].model_copy(update={"name": "S25-raw"})
    assert not any("examined" in note for note in operating_points(summary).notes)
    notes = operating_points(summary.model_copy(update={"points": (moved,)})).notes
    assert "perceptron S25-raw has not been examined like Full; run the suite again." in notes


def test_the_report_has_each_part(study):
    with house_style():
        parts = sections(Evidence.of(RunFolder(study[0])))
    assert {"radius-perceptron", "faults-perceptron", "bands-perceptron", "listening-perceptron"} <= {
        p.name for one in parts for p in one.plots
    }
    assert {"radii-perceptron", "faults-perceptron", "listening-perceptron"} <= {
        table.name for one in parts for table in one.tables
    }
    assert not any("again" in remark for one in parts for remark in one.remarks)


def test_an_entry_is_as_low_as_its_run_and_verifies(study, tmp_path):
    out, summary, _ = study

    def leaderboard(*arguments):
        result = CliRunner().invoke(main, ["leaderboard", *map(str, arguments), "--dir", str(tmp_path)])
        assert result.exit_code == 0, result.output

    leaderboard("add", out, "--variant", "Full")
    (path,) = tmp_path.glob("entries/*/*.json")
    unions = [one.union.mean() for one in Entry.read(path).outcomes()["1"].values()]
    assert sum(unions) / 2 == pytest.approx(summary.variants[0].union)
    leaderboard("verify", path, "--checkpoints", out)


@pytest.mark.parametrize(
    ("overrides", "stages"),
    [
        ({"threat.universal": True}, {"faults", "sensitivity"}),
        ({"report.examine.sensitivity": False, "faults": []}, {"radii"}),
        ({"report.diagnostics": False}, set()),
        ({"report.diagnostics": False, "report.examine.faults": True}, {"faults"}),
    ],
)
def test_each_part_can_be_left_out(overrides, stages):
    planned = {name.partition("/")[0] for name in plan(**overrides).tasks}
    assert planned & {"radii", "faults", "sensitivity"} == stages


def test_a_note_stays_under_its_own_model(study):
    full = study[1].variants[0]
    variants = full.model_copy(update={"notes": ("its own",)}), full.model_copy(update={"model": "other"})
    changes = {"variants": variants, "points": (), "recommendation": UNFINISHED}
    tables = result_tables(study[1].model_copy(update=changes))
    assert ["its own" in t.notes for t in tables if t.name.startswith("confirmation")] == [True, False]
