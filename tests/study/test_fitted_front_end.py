"""A decoder keeps the scale and alignment that it was trained with, wherever it goes."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import orbital_bench as ob
from orbital_bench.cli.main import main
from orbital_bench.data.fitting import Mixing
from orbital_bench.errors import RunError
from orbital_bench.leaderboard.cases import _with_its_mixing
from orbital_bench.plugins.datasets.simulated import Simulated
from orbital_bench.robustness.threat import Threat
from orbital_bench.running import plan_of
from orbital_bench.study.execution.estimate import FEWEST_TRIALS, Rehearsal
from orbital_bench.study.folder import RunFolder
from tests.deploy.test_cortex_m import backend_or_skip

SUITE = {
    "dataset": {
        "name": "files",
        "path": "S{subject}_day{day}.npz",
        "classes": ["left_hand", "right_hand"],
        "subjects": [1],
    },
    "preprocessing": {
        "causal": True,
        "start": 0.5,
        "duration": 2,
        "scale": "fixed",
        "alignment": "euclidean",
    },
    "seeds": [1],
    "models": {
        "eegnet": {"architecture": {"F1": 2}, "training": {"epochs": 30, "rate": 1e-2, "patience": None}}
    },
    "recovery": {"epochs": 1, "objectives": ["clean"]},
    "threat": {"eps": 0.05},
    "attacks": ["margin"],
    "certify": False,
    "report": {"diagnostics": False},
}


@pytest.fixture(scope="module")
def days():
    simulated = Simulated(runs=1, trials=24, channels=3, classes=2, rate=100, lapses=0)
    return {subject: list(simulated.read(subject, None)) for subject in (1, 2, 3, 4)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, days):
    folder = tmp_path_factory.mktemp("fitted")
    for subject, own in days.items():
        for day in own:
            arrays = {"y": day.labels, "cues": day.cues, "rate": day.rate, "channels": day.channels}
            np.savez(folder / f"S{subject}_day{day.day}.npz", x=subject * day.signal, **arrays)
    study(folder, "run")
    return folder


def study(folder, name, **changes):
    (folder / f"{name}.yaml").write_text(json.dumps(SUITE | changes))
    ob.run(folder / f"{name}.yaml", folder / name, data=folder, jobs=1, quiet=True)
    return RunFolder(folder / name)


def predictions(run, subject, variant="Full"):
    with (run / "outcomes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["variant"], row["subject"]) == (variant, subject)]
    found = [int(row["prediction"]) for row in rows]
    assert variant != "Full" or len(set(found)) > 1
    return found


def predicted(decoder, day, first=0):
    return decoder.predict(day.signal, day.cues[first:]).argmax(1).tolist()


def test_predict_and_an_export_have_the_matrix_of_its_training(folder, days, tmp_path):
    decoder, fold = ob.load(folder / "run", "Full"), RunFolder(folder / "run").fold("1", 1)
    assert decoder.front_end.mixing == fold.mixing
    made = decoder.front_end.trials(days[1][1].signal, days[1][1].cues, decoder.layout)
    np.testing.assert_allclose(made.x, fold.test.x, atol=1e-5)
    assert predicted(decoder, days[1][1]) == predictions(folder / "run", "1")
    exported = onnx.load(ob.export(decoder, tmp_path / "a.onnx", fold.test.x))
    facts = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    assert Mixing(**facts["mixing"]) == fold.mixing
    assert facts["look_ahead"]["seconds"] == decoder.look_ahead.seconds == 0


def test_another_suite_and_evaluate_do_not_fit_it_again(folder, days):
    first, decoder = RunFolder(folder / "run"), ob.load(folder / "run", "Full")
    path = first.store.path(first.key("decoder", "eegnet", "Full", "1", 1))
    model = {"architecture": {"F1": 2}, "checkpoint": str(path), "widths": [50]}
    second = study(folder, "second", dataset=SUITE["dataset"] | {"subjects": [4]}, models={"eegnet": model})
    assert second.fold("4", 1).mixing != decoder.front_end.mixing
    day = replace(days[4][1], signal=4 * days[4][1].signal)
    for variant in second.manifest.variants:
        derived = ob.load(second.path, variant.name)
        assert derived.front_end.mixing == decoder.front_end.mixing
        assert predicted(derived, day) == predictions(second.path, "4", variant.name)

    arguments = [
        "evaluate",
        str(first.path),
        "Full",
        str(folder / "S4_day2.npz"),
        "--json",
        "--set",
        "certify=false",
    ]
    result = CliRunner().invoke(main, [*arguments, "--set", "attacks=[margin]"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with (second.path / "outcomes.csv").open(encoding="utf-8") as file:
        expected = [row["status"] for row in csv.DictReader(file) if row["variant"] == "Full"]
    # Under pytest, MNE prints its warnings before the JSON.
    assert json.loads(result.stdout[result.stdout.index("{") :])["status"] == expected


def test_a_shared_decoder_is_calibrated_for_each_person(folder, days):
    run = study(
        folder,
        "shared",
        dataset=SUITE["dataset"] | {"subjects": [1, 2, 3, 4]},
        preprocessing=SUITE["preprocessing"] | {"fitted_on": "calibration", "calibration_trials": 6},
        split={"by": "subject", "test": [3, 4]},
    )
    day, shared = replace(days[4][1], signal=4 * days[4][1].signal), ob.load(run.path, "Full")
    with pytest.raises(ob.InputError, match=r"decoder\.calibrated"):
        shared.predict(day.signal, day.cues)
    own, calibrated = ob.load(run.path, "Full", subject=4), shared.calibrated(day.signal, day.cues[:6])
    assert own.front_end.mixing.fitted_on == "the first 6 trials of subject 4, day 2"
    np.testing.assert_allclose(calibrated.front_end.mixing.matrix, own.front_end.mixing.matrix, atol=1e-8)
    assert predicted(calibrated, day, 6) == predictions(run.path, "4")[18:]

    y, quick = np.arange(len(day.cues)) % 2, {"attacks": {"name": "margin", "steps": 1}, "certify": False}
    for decoder in own, calibrated:
        with pytest.raises(ob.InputError, match="calibrated on 6 of the 24 test trials"):
            ob.evaluate(decoder, day.signal, y, cues=day.cues, **quick)
    assert len(ob.evaluate(own, day.signal, y[6:], cues=day.cues[6:], **quick).clean) == 18


def test_an_entry_cannot_shrink_the_threat_with_its_matrix(folder):
    decoder, fold = ob.load(folder / "run", "Full"), RunFolder(folder / "run").fold("1", 1)
    assert _with_its_mixing(fold, decoder, Threat(), folder).mixing == fold.mixing
    larger = Mixing.of(10 * np.array(fold.mixing.matrix), "nothing")
    decoder = replace(decoder, front_end=decoder.front_end.with_mixing(larger))
    with pytest.raises(RunError, match="was not fitted on the board's training trials"):
        _with_its_mixing(fold, decoder, Threat(), folder)
    assert _with_its_mixing(fold, decoder, Threat(eps="1uV"), folder).mixing == larger


def test_a_dry_run_samples_an_emulator_on_the_trials_of_its_replay(folder, tmp_path):
    backend_or_skip()
    changes = {"threat": {"eps": "0.1uV"}, "profiling": {"targets": [{"backend": "cortex-m"}]}}
    (tmp_path / "suite.yaml").write_text(json.dumps(SUITE | changes))
    plan = plan_of(tmp_path / "suite.yaml", folder, {})
    counted = next(task for task in plan.tasks.values() if "replay" in task.inputs)
    rehearsal = Rehearsal(plan, RunFolder(folder / "run").store, "cpu")
    rehearsal.cost(counted)
    replayed = rehearsal.results[counted.inputs["replay"]].arrays["changes"]
    assert rehearsal.results[counted].facts["trials"] == len(replayed) > FEWEST_TRIALS


def test_an_emulator_adds_its_rows_to_a_finished_run(folder, tmp_path):
    backend_or_skip()
    run = shutil.copytree(folder / "run", tmp_path / "run")
    done = CliRunner().invoke(main, ["profile", str(run), "--backend", "cortex-m"], catch_exceptions=False)
    assert "on an emulated Cortex-M4F" in done.output and "There is no replay" in done.output
    summary = json.loads((run / "summary.json").read_bytes())
    assert not summary["hardware"]
    for row, variant in zip(summary["emulated"], summary["variants"], strict=True):
        assert (row["name"], row["agreement"], row["replay"]) == (variant["name"], 1, None)
        assert row["logit_error"] < 1e-3 and row["clean"] == pytest.approx(variant["clean"])
