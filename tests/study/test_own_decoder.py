"""A run says what it read, and its decoders meet only inputs like those that they were trained on."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import orbital_bench as ob
from orbital_bench.cli.main import main
from orbital_bench.plugins.datasets.simulated import Simulated
from orbital_bench.study.decoders import in_file
from orbital_bench.study.evaluating.given_trials import _outputs_of
from orbital_bench.study.folder import RunFolder

SUITE = """
dataset: {name: files, path: "day{day}.npz", classes: {left: 2, right: 1}}
preprocessing: {band: [8, 30], start: 0.5, duration: 2}
seeds: [1]
models: {eegnet: {architecture: {F1: 2}, training: {epochs: 30, rate: 1e-2, patience: null}}}
recovery: {epochs: 1, objectives: [clean]}
threat: {eps: 0.05}
attacks: [margin]
report: {diagnostics: false}
"""
QUICK = ("--eps", 0.05, "--set", "attacks=[margin]")
OLD_RUN = Path(__file__).parents[1] / "stored/format-1/run"


def save(path, recording, order=(0, 1, 2), gain=1):
    """With an eye channel, and a mark of no class."""
    signal = gain * np.vstack([recording.signal[list(order)], recording.signal[:1] ** 2])
    marks = [{"left_hand": 2, "right_hand": 1}[label] for label in recording.labels]
    names = [*(recording.channels[index] for index in order), "EOG1"]
    np.savez(path, x=signal, y=[*marks, 9], cues=[*recording.cues, 10], rate=recording.rate, channels=names)


@pytest.fixture(scope="module")
def days():
    return list(Simulated(runs=1, trials=40, channels=3, classes=2, rate=100, lapses=0).read(1, None))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, days):
    folder = tmp_path_factory.mktemp("own")
    for day in days:
        save(folder / f"day{day.day}.npz", day)
    (folder / "suite.yaml").write_text(SUITE)
    ob.run(folder / "suite.yaml", folder / "run", data=folder, jobs=1, quiet=True)
    return folder


@pytest.fixture
def cli(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


def rows(folder, variant="Full"):
    with (folder / "outcomes.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["variant"] == variant]


def statuses(folder):
    return [row["status"] for row in rows(folder)]


def stored(run, model="eegnet"):
    run = RunFolder(run)
    return run.store.path(run.manifest.tasks[f"decoder/{model}/Full/1/1"])


def test_a_dry_run_and_a_run_say_what_was_read(cli, folder):
    listed = cli("run", "suite.yaml", "--out", "new", "--dry-run", "--device", "none")
    page = (folder / "run/report.html").read_text(encoding="utf-8")
    for text in (
        "Channels kept: C3, C4, CZ.",
        "Channels left out: EOG1",
        "Unit of the recordings: µV",
        "9 ×",
    ):
        assert text in listed and text in page
    assert "day 1: 20/20 day 2: 20/20 9 ×2" in " ".join(listed.split())
    assert not (folder / "new").exists()
    (subject,) = json.loads((folder / "run/summary.json").read_bytes())["recordings"]
    assert [(share["day"], share["side"], share["trials"]) for share in subject["shares"]] == [
        ("1", "train", {"left": 20, "right": 20}),
        ("2", "test", {"left": 20, "right": 20}),
    ]


def test_outcomes_trace_each_trial_to_its_cue(folder, days):
    places = [(row["day"], row["run"], float(row["onset"])) for row in rows(folder / "run")]
    assert places == [("2", "day2.npz", cue / 100) for cue in days[1].cues]


def test_a_decoder_brings_its_preprocessing_channels_and_marks(cli, folder, days, tmp_path):
    expected = statuses(folder / "run")
    assert cli("evaluate", "run", "Full", "day2.npz", *QUICK[2:], "--json")["status"] == expected
    assert len(set(expected)) > 1
    save(tmp_path / "volts.npz", days[1], order=(2, 0, 1), gain=1e-6)
    alone = shutil.copy(stored(folder / "run"), tmp_path / "decoder.safetensors")
    for arguments in [
        (stored(folder / "run"), tmp_path / "volts.npz"),
        (alone, "day2.npz", "--classes", "{right: 1, left: 2}", "--set", "preprocessing.band=[8, 30]"),
    ]:
        assert cli("evaluate", *arguments, *QUICK, "--json")["status"] == expected


def test_ready_inputs_are_matched_by_name(cli, folder, tmp_path):
    test, file = RunFolder(folder / "run").fold("1", 1).test, tmp_path / "inputs.npz"
    for arrays in [
        {"x": test.x, "y": test.y},
        {
            "x": test.x[:, ::-1],
            "y": np.array(["left", "right"])[test.y],
            "channels": ["Cz", "C4", "C3"],
            "rate": 100,
        },
    ]:
        np.savez(file, **arrays)
        assert cli("evaluate", "run", "Full", file, *QUICK, "--json")["status"] == statuses(folder / "run")
    np.savez(file, x=test.x, y=test.y, rate=250)
    assert "at 250 Hz, but" in cli("evaluate", "run", "Full", file, code=2)
    named = {"x": test.x, "y": test.y, "rate": 100, "channels": test.layout.channels}
    np.savez(file, **named, tmin=-2)
    assert "does not fit the cue" in cli("evaluate", "run", "Full", file, code=2)
    np.savez(file, **named)
    assert "standardised already" in cli(
        "evaluate", "run", "Full", file, "--classes", "{left: 0, right: 1}", code=2
    )
    np.savez(file, x=test.x, y=2 - test.y)
    assert cli("evaluate", "run", "Full", file, *QUICK, "--json")["status"] == statuses(folder / "run")
    np.savez(file, x=test.x, y=0 * test.y + 1, rate=100)
    assert cli("evaluate", "run", "Full", file, *QUICK, "--json")["read"]["trials"] == {"right": 40}
    np.savez(file, x=20 * test.x, y=test.y)
    assert "does not look like the inputs" in cli("evaluate", "run", "Full", file, code=2)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("preprocessing.band=[4, 38]", "trained with `preprocessing: {band: [8.0, 30.0]}`"),
        ("preprocessing.start=0", "{start: 0.5}"),
        ("preprocessing.duration=3", "takes 200 at 100 Hz"),
        ("preprocessing.rate=200", "takes 200 at 100 Hz"),
        ("dataset.channels=[C3, C4]", "takes the channels C3, C4, CZ"),
        ("dataset.classes={left: 2, feet: 1}", "no class feet"),
        ("dataset.classes={left: 2, right: 11}", "no trial of right"),
    ],
)
def test_a_contradiction_is_refused(cli, option, cause):
    assert cause in cli("evaluate", "run", "Full", "day2.npz", "--set", option, code=2)


def test_training_trials_are_no_test(cli, folder, tmp_path):
    assert "on 40 of the 40 test trials" in cli("evaluate", "run", "Full-clean", "day1.npz", code=2)
    fold = RunFolder(folder / "run").fold("1", 1)
    np.savez(tmp_path / "mixed.npz", x=np.vstack([fold.test.x, fold.validation.x[:3]]), y=[0] * 43)
    assert "on 3 of the 43" in cli("evaluate", "run", "Full", tmp_path / "mixed.npz", code=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("split.test=[1]", "on 40 of the 40"),
        ("dataset.channels=[C4, C3, Cz]", "the channels C3, C4, CZ"),
        ("preprocessing.scale=microvolts", "standardised"),
        ("models.eegnet.architecture.pool_mode=max", "computes other logits"),
    ],
)
def test_a_suite_checks_the_decoder_that_it_starts_from(cli, folder, tmp_path, change, cause):
    checkpoint = f"models.eegnet.checkpoint={stored(folder / 'run')}"
    assert cause in cli("run", "suite.yaml", "--dry-run", "--set", checkpoint, "--set", change, code=2)


def test_a_decoder_of_the_first_release_learns_from_its_run(cli, tmp_path):
    manifest = RunFolder(OLD_RUN).manifest
    options = {key: value for key, value in manifest.suite["dataset"].items() if key != "name"}
    for recording in Simulated(**options).read(1, None):
        arrays = {"y": recording.labels, "cues": recording.cues, "channels": recording.channels}
        np.savez(
            tmp_path / f"{recording.day}-{recording.run}.npz",
            x=recording.signal,
            rate=recording.rate,
            **arrays,
        )
    test, settings = (
        tmp_path / "2-*.npz",
        ("--eps", manifest.suite["threat"]["eps"], "--set", "attacks=[margin]"),
    )
    clean = json.loads((OLD_RUN / "summary.json").read_bytes())["variants"][0]["clean"]
    assert cli("evaluate", stored(OLD_RUN), test, *settings, "--json")["clean"] == clean
    assert "was trained or validated on" in cli("evaluate", stored(OLD_RUN), tmp_path / "1-*.npz", code=2)

    alone = shutil.copy(stored(OLD_RUN), tmp_path / "decoder.safetensors")
    assert "--set preprocessing" in cli("evaluate", alone, test, code=2)
    stated = f"preprocessing={json.dumps(manifest.suite['preprocessing'])}"
    assert cli("evaluate", alone, test, *settings, "--set", stated, "--json")["clean"] == clean


def test_a_loaded_decoder_predicts_from_the_raw_signal_what_its_run_did(folder, days):
    decoder, day = ob.load(folder / "run", "Full-clean"), days[1]
    assert (decoder.channels, decoder.classes, decoder.rate) == (("C3", "C4", "CZ"), ("left", "right"), 100)
    assert (decoder.preprocessing.band, decoder.preprocessing.start) == ((8, 30), 0.5)
    logits = decoder.predict(day.signal, day.cues)
    assert logits.argmax(1).tolist() == [int(row["prediction"]) for row in rows(folder / "run", "Full-clean")]
    # Any cues, in any order: a sliding window is no repeated mark.
    sliding = decoder.predict(day.signal, [day.cues[5], day.cues[2] + 1, day.cues[2], day.cues[5]])
    np.testing.assert_allclose(sliding[[0, 2, 3]], logits[[5, 2, 5]], atol=1e-5)
    assert not np.allclose(sliding[1], sliding[2])
    after_a_gap = np.hstack([day.signal[:, :900], np.full((3, 50), np.nan), day.signal])
    np.testing.assert_allclose(decoder.predict(after_a_gap, day.cues + 950), logits, atol=1e-5)


@pytest.mark.parametrize(
    ("signal", "cues", "cause"),
    [
        ((5000, 3), [500], "the shape"),
        ((3, 5000), [4.5], "not seconds"),
        ((3, 5000), [[500, 0, 1]], "one list"),
        ((3, 5000), [4900], "does not fit"),
    ],
)
def test_predict_explains_what_it_cannot_take(folder, signal, cues, cause):
    with pytest.raises(ob.InputError, match=cause):
        ob.load(folder / "run", "Full").predict(np.random.default_rng(0).normal(0, 10, signal), cues)


def test_a_decoder_of_the_first_release_predicts_and_keeps_its_run(cli, tmp_path):
    run = RunFolder(shutil.copytree(OLD_RUN, tmp_path / "old"))
    options = {key: value for key, value in run.manifest.suite["dataset"].items() if key != "name"}
    tested = [one for one in Simulated(**options).read(1, None) if one.day == "2"]
    for variant in run.manifest.variants:
        decoder = ob.load(run.path, variant.name)
        answers = np.concatenate([decoder.predict(one.signal, one.cues).argmax(1) for one in tested])
        assert answers.tolist() == [int(row["prediction"]) for row in rows(OLD_RUN, variant.name)]
    checkpoint = f"models.eegnet.checkpoint={stored(run.path)}"
    assert "needs its run" in cli("run", "suite.yaml", "--out", run.path, "--set", checkpoint, code=2)


def test_labels_that_may_be_indices_or_marks_are_refused(folder):
    decoder = replace(in_file(stored(folder / "run")), marks={"left": 1, "right": 0})
    with pytest.raises(ob.InputError, match="indices or the run's marks"):
        _outputs_of(("0", "1"), decoder)
