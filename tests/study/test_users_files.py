"""No command, whether it succeeds, is refused or is killed, loses a user's file or harms a finished run."""

import json
import random
import shutil
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save

from orbital_bench.cli.main import main
from orbital_bench.errors import InputError
from orbital_bench.extension.registry import load_file
from orbital_bench.study.execution import workers
from orbital_bench.study.folder import RunFolder
from tests.kills import kills, restore, state_of
from tests.study.conftest import HERE

SUITE = {
    "dataset": {"name": "blobs", "subjects": [1], "trials": 40},
    "preprocessing": {"band": None, "scale": "stored"},
    "seeds": [1],
    "models": {"perceptron": {"training": {"epochs": 1}, "widths": [], "random_control": []}},
    "recovery": {"epochs": 1, "objectives": ["clean"]},
    "report": {"diagnostics": False},
    "attacks": [{"name": "pgd", "steps": 1, "restarts": 1}],
}
THEIRS = {
    "notes.md": b"mine",
    "logs": None,
    "logs/slurm-123456.log": b"Traceback (most recent call last): mine",
    "report/notes.md": b"mine",
    "report/tables/mine.tex": b"mine",
    "store/.mine.partial": b"mine",
    f"store/{'a' * 32}.safetensors": save({"mine": np.ones(1)}),
    f"store/{'b' * 32}.safetensors": "../notes.md",
}
REFUSED, CHANGED = "split.test=[7]", "seeds=[2]"


class InProcess:
    """A worker whose file operations this process can watch. The stages in `failing` raise their error."""

    def __init__(self):
        self.failing, self.started = {}, []

    def submit(self, execute, function, *arguments):
        future, stage = Future(), function.rpartition(":")[2]
        self.started.append(stage)
        try:
            if stage in self.failing:
                raise self.failing[stage]
            future.set_result(execute(function, *arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, kill_workers):
        pass


def render(evidence):
    """Drawing takes seconds. These files differ, in name and content, from one suite to the next."""
    seeds = evidence.suite["seeds"]
    text = f"{seeds} {'partial' if evidence.unfinished else 'whole'}"
    template = (HERE.parents[1] / "harness/orbital_bench/report/page.html.jinja").read_text("utf-8")
    page = template[template.index("<!doctype") :][:500]
    return page + text, {"tables/all.tex": text.encode(), f"tables/seed-{seeds[0]}.csv": text.encode()}


def patched(patch):
    worker = InProcess()
    patch.setattr(workers, "_new_executor", lambda: worker)
    patch.setattr("orbital_bench.report.page.render", render)
    # No source changes here, and reading them all again is most of the time that a small run takes.
    patch.setattr("orbital_bench.study.planning.plan.forget_sources", lambda: None)
    return worker


@pytest.fixture(autouse=True)
def worker(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return patched(monkeypatch)


def cli(*words, exits=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    load_file(HERE / "toys.py")
    suite = tmp_path_factory.mktemp("suite") / "suite.yaml"
    suite.write_text(json.dumps(SUITE))

    def study(out, *overrides, exits=0):
        return cli(
            "run", suite, "--out", out, "--jobs", 1, *(f"--set={one}" for one in overrides), exits=exits
        )

    return study


@pytest.fixture(scope="module")
def original(study, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patched(patch)
        study(out := tmp_path_factory.mktemp("original"))
    return state_of(out) | THEIRS


@pytest.fixture
def run(original, tmp_path):
    return restore(original, tmp_path / "run")


def results(state):
    shown = ("run.json", "summary.json", "outcomes.csv", "report.html", "report/")
    return {name: content for name, content in state.items() if name.startswith(shown) and "/." not in name}


def assert_whole(run, *choices):
    """After the next command it is one of these finished runs, with every stored result."""
    cli("cache", run, "--prune")
    assert THEIRS.items() <= (state := state_of(run)).items()
    assert results(state) in map(results, choices)
    folder = RunFolder(run)
    assert all(map(folder.store.holds, folder.manifest.tasks.values()))


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "as released"])
def test_a_kill_at_any_file_operation_leaves_the_old_run_or_the_new(study, original, run, tmp_path, listed):
    if not listed:
        (run / ".orbital-bench.files").unlink()
    with kills(run) as states:
        study(run, CHANGED)
    new = states[-1]
    assert "report/tables/seed-2.csv" in new and "report/tables/seed-1.csv" not in new
    assert not [name for name in new if "rerun" in name or (".partial" in name and name not in THEIRS)]
    assert any(results(state) not in (results(original), results(new)) for state in states)
    for number, state in enumerate(states):
        assert_whole(killed := restore(state, tmp_path / str(number)), original, new)
        done = {name for name in state.keys() - original.keys() if name.endswith(".safetensors")}
        assert done <= state_of(killed).keys()
    for number in random.Random(0).sample(range(len(states)), 6):
        study(resumed := restore(states[number], tmp_path / f"resumed-{number}"), CHANGED)
        assert state_of(resumed).keys() == new.keys()
        assert_whole(resumed, new)


@pytest.mark.parametrize("seed", range(2))
def test_any_commands_spare_the_users_files_and_the_last_finished_run(study, run, worker, tmp_path, seed):
    def failing(stage, error):
        worker.failing = {stage: error}
        study(run, f"seeds=[{chance.randint(10, 999)}]", exits=1)
        worker.failing = {}

    chance = random.Random(seed)
    commands = [
        lambda: study(run, f"seeds=[{chance.randint(1, 3)}]"),
        lambda: study(run, REFUSED, exits=2),
        lambda: failing("train", ZeroDivisionError()),
        lambda: failing("attack", InputError("found late")),
        lambda: cli("report", run),
        lambda: cli("cache", run, "--prune"),
    ]
    for step, command in enumerate(chance.sample(commands, len(commands))):
        before = state_of(run)
        with kills(run) as states:
            command()
        assert all(THEIRS.items() <= state.items() for state in states)
        allowed = [before, states[-1]] if command is commands[0] else [before]
        for number, state in enumerate([*chance.sample(states, min(len(states), 10)), states[-1]]):
            assert_whole(restore(state, tmp_path / f"{step}-{number}"), *allowed)


def test_a_failed_rerun_keeps_its_partial_results_apart_and_resumes(study, original, run, worker):
    worker.failing = {"attack": ZeroDivisionError("the cause")}
    assert "unfinished-rerun" in study(run, CHANGED, exits=1)
    assert "the cause" in next(run.glob("logs/confirm-*.log")).read_text()
    page = Path(cli("report", run / "unfinished-rerun").strip())
    assert page.parent.name == "unfinished-rerun" and page.read_text().endswith("[2] partial")
    study(run, REFUSED, exits=2)
    assert "give --out" in study(run / "unfinished-rerun", exits=2)
    cli("cache", run / "unfinished-rerun", "--prune")
    assert_whole(run, original)
    cli("leaderboard", "add", run, "--dir", "leaderboard")
    worker.failing, worker.started = {}, []
    study(run, CHANGED)
    assert "train" not in worker.started
    assert [path.name for path in run.glob("logs/*")] == ["slurm-123456.log"]
    assert not (run / "unfinished-rerun").exists()


def test_a_first_run_that_fails_or_is_killed_has_a_partial_report(study, worker, tmp_path):
    worker.failing = {"attack": ZeroDivisionError()}
    run = restore({"logs": None, "logs/slurm.log": b"mine"}, tmp_path / "run")
    with kills(run) as states:
        study(run, exits=1)
    assert (run / "report.html").read_text().endswith("partial")
    assert json.loads((run / "summary.json").read_bytes())["variants"] == []
    worker.failing = {}
    for number, state in enumerate(states[::7]):
        killed = restore(state, tmp_path / str(number))
        if "store" in state:
            cli("report", killed)
            assert (killed / "report.html").read_text().endswith("partial")
        study(killed)
        assert state_of(killed / "logs") == {"slurm.log": b"mine"}


def test_a_refused_run_leaves_no_litter(study, original, run, tmp_path):
    study(tmp_path / "new/folder", REFUSED, exits=2)
    assert not (tmp_path / "new").exists()
    for number, theirs in enumerate([{}, {"notes.md": b"mine"}, {"summary.json": b"mine"}, {"store": None}]):
        study(out := restore(theirs, tmp_path / str(number)), REFUSED, exits=2)
        assert out.is_dir() and state_of(out) == theirs
    study(run, REFUSED, exits=2)
    assert state_of(run) == original


@pytest.mark.parametrize("name", ["summary.json", "outcomes.csv", "report.html", "report/tables/all.tex"])
def test_an_edited_result_stops_a_rerun_before_it_trains(study, run, worker, name):
    (run / name).write_bytes((run / name).read_bytes() + b"\n")
    before = state_of(run)
    assert f"{name} has been edited" in study(run, CHANGED, exits=2)
    assert (state_of(run), worker.started) == (before, [])
    (run / name).unlink()
    study(run, CHANGED)


def test_a_foreign_file_with_a_new_tables_name_costs_neither_run(study, run, worker):
    (run / "report/tables/seed-2.csv").write_text("mine")
    before = state_of(run)
    assert "seed-2.csv was not written by orbital-bench" in study(run, CHANGED, exits=2)
    assert_whole(run, before)
    (run / "report/tables/seed-2.csv").unlink()
    worker.started.clear()
    study(run, CHANGED)
    assert not worker.started


@pytest.mark.parametrize("name", ["summary.json", "outcomes.csv", "report.html"])
def test_a_released_run_does_not_claim_a_foreign_file(study, tmp_path, name):
    run = shutil.copytree(HERE.parent / "stored/format-1/run", tmp_path / "run")
    (run / name).write_text("{}")
    assert f"{name} was not written by orbital-bench" in study(run, exits=2)
    (run / name).unlink()
    study(run)


def test_a_finished_run_outlives_its_store(study, original, run, worker):
    shutil.rmtree(run / "store")
    for command in ("report", "profile"):
        assert "its store has lost" in cli(command, run, exits=2)
    worker.failing = {"attack": ZeroDivisionError()}
    study(run, exits=1)
    assert results(state_of(run)) == results(original)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_pruning_keeps_a_decoder_that_the_suite_starts_from(study, run, monkeypatch, linked, elsewhere):
    tasks = RunFolder(run).manifest.tasks
    decoder, outcomes = (
        RunFolder(run).store.path(tasks[f"{stage}/perceptron/Full/1/1"]) for stage in ("decoder", "confirm")
    )
    Path("s1.safetensors").symlink_to(decoder)
    pattern = "s{subject}.safetensors" if linked else f"run/store/{decoder.name}"
    study(run, f"models.perceptron.checkpoint='{pattern}'")
    monkeypatch.chdir(run if elsewhere else run.parent)
    cli("cache", run, "--prune")
    assert decoder.exists() and not outcomes.exists()


def test_export_overwrites_nothing_unasked_and_names_each_decoder_apart(study, run):
    def exported(*words):
        return Path(json.loads(cli("export", run, "Full", "--json", *words).splitlines()[0])["path"])

    first = exported()
    content = first.read_bytes()
    assert exported() == first
    study(run, "models.perceptron.training.epochs=2")
    second = exported()
    Path("mine.onnx").write_text("mine")
    for path in (first, "mine.onnx"):
        assert "give --replace" in cli("export", run, "Full", "--out", path, exits=2)
    assert first.read_bytes() == content != second.read_bytes()
    assert Path("mine.onnx").read_text() == "mine"
    assert exported("--out", "mine.onnx", "--replace").read_bytes() == second.read_bytes()
