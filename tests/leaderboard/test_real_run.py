"""From a real, small run to entries, verdicts and challenges."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import save_file

import orbital_bench as ob
from orbital_bench.cli.main import main
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.leaderboard.cases import cases
from orbital_bench.leaderboard.entry import Entry, Result
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.packing import pack
from orbital_bench.leaderboard.reproducing import needed_files, suite_text
from orbital_bench.leaderboard.signing import Signer
from orbital_bench.leaderboard.standings import standings_of
from orbital_bench.leaderboard.verification import Audit
from orbital_bench.plugins.models.shallow.plugin import Shallow
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.running import plan_of
from orbital_bench.study.folder import RunFolder

EPS = 0.1
# One tiny step from a random start, so that a challenger has trials left to break.
SUITE = f"""
title: Small
dataset:
  {{name: simulated, subjects: [1, 2], channels: 4, classes: 2, rate: 100, runs: 1, trials: 32,
   suppression: 0.9, lapses: 0}}
preprocessing: {{start: 0, duration: 2}}
seeds: [1, 2]
models:
  shallow:
    architecture: {{name: shallow, n_filters_time: 4, n_filters_spat: 4}}
    training: {{rate: 2e-2, epochs: 25}}
recovery: {{objectives: [clean], epochs: 1}}
threat: {{eps: {EPS}}}
attacks: [{{name: pgd, steps: 1, restarts: 1, step_size: 0.5}}]
report: {{diagnostics: false}}
"""
NAME = "shallow-full"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("run")
    (home / "suite.yaml").write_text(SUITE)
    with patch("orbital_bench.report.build.write_report"):
        ob.run(home / "suite.yaml", home / "out", jobs=1, quiet=True)
    return home / "out"


@pytest.fixture
def attack(cli, run, tmp_path):
    """Enters the run, and gives a way to verify or challenge its Full."""
    cli("add", run)

    def invoke(command, *arguments, exits=0):
        return cli(
            command, NAME, "--checkpoints", run, "--key", tmp_path / "key.pem", *arguments, exits=exits
        )

    return invoke


@pytest.fixture
def copy_of(run, tmp_path):
    def copied(edit):
        shutil.copytree(run, copy := tmp_path / "copy")
        edit_json(copy / "run.json", edit)
        return copy

    return copied


def edit_json(path, edit):
    content = json.loads(path.read_text(encoding="utf-8"))
    edit(content)
    path.write_text(json.dumps(content))


def standing(folder, name=NAME):
    return next(row for board in standings_of(Folder(folder)) for row in board.rows if row.name == name)


def test_add_in_the_wrong_folder_starts_no_leaderboard(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = CliRunner().invoke(main, ["leaderboard", "add", str(run)])
    assert refused.exit_code == 2 and "--dir" in refused.output and not list(tmp_path.iterdir())
    assert CliRunner().invoke(main, ["leaderboard", "add", str(run), "--board", "mine"]).exit_code == 0


def test_an_entry_names_the_files_that_its_suite_needs(cli, folder, run):
    cli("add", run)
    entry = standing(folder).entry
    assert needed_files(entry) == []
    own = {"architecture": {"name": "own", "network": "MyNet"}, "checkpoint": "net.pt"}
    changes = {"suite": {"models": {"mine": own}}, "provenance": {"plugins": {"attack a": "a.py"}}}
    assert needed_files(entry.model_copy(update=changes)) == ["a.py", "file that defines MyNet", "net.pt"]


def test_entries_give_the_runs_own_figures(cli, folder, run):
    cli("add", run)
    cli("build")
    cli("check")
    for variant in json.loads((run / "summary.json").read_text())["variants"]:
        row = standing(folder, f"shallow-{variant['name'].lower()}")
        for figure in ("clean", "union", "certified"):
            assert float(np.mean(getattr(row, figure))) == pytest.approx(variant[figure])
        assert (row.entry.parameters, row.entry.macs, row.flags) == (
            variant["parameters"],
            variant["macs"],
            (),
        )
        assert 0 < variant["union"] < variant["clean"]
    assert standings_of(Folder(folder))[0].references["baseline"].name == NAME
    text = (folder / f"entries/small/{NAME}.json").read_text(encoding="utf-8")
    assert len(text) < 7000 and str(run.parent) not in text


def test_adding_twice_changes_nothing_and_overwrites_nothing(cli, folder, run):
    cli("add", run)
    cli("add", run)
    edit_json(path := folder / f"entries/small/{NAME}.json", lambda entry: entry.update(macs=10**9))
    assert "--replace" in cli("add", run, exits=2)
    assert standing(folder).entry.macs == 10**9
    cli("add", run, "--replace")
    assert standing(folder).entry.macs < 10**9
    assert "ranked only once" in cli("add", run, "--by", "me", exits=2)
    path.unlink()
    cli("add", run, "--by", "../<b>", "--variant", "shallow/Full")
    assert len(list(path.parent.iterdir())) == 2
    for blank in ("", " "):
        assert "--by: a name has" in cli("add", run, "--by", blank, exits=2)
    assert "did you mean 'Full'" in cli("add", run, "--variant", "Ful", exits=2)
    assert "a-z" in cli("add", run, "--board", "../out", exits=2)


def test_a_run_that_does_not_fit_opens_a_board_only_when_asked(cli, folder, run):
    cli("add", run)
    edit_json(folder / "boards/small.json", lambda board: board["attacks"]["pgd"].update(steps=100))
    assert "attacks.pgd.steps is 1, but the board has 100" in cli("add", run, "--by", "me", exits=2)
    assert len(list(folder.rglob("*.json"))) == 3
    assert "the new board weaker" in cli("add", run, "--board", "weaker")


def test_a_board_opened_without_full_has_a_baseline_and_its_entry_gives_its_suite(cli, folder, run, tmp_path):
    cli("add", run, "--variant", "Full-clean")
    _, board, name, entry = Folder(folder).find("shallow-full-clean")
    assert board.baseline == name and "compressor magnitude" not in entry.provenance["plugins"]
    (tmp_path / "again.yaml").write_text(suite_text(entry, board))
    tasks = {name: task.key for name, task in plan_of(tmp_path / "again.yaml", None, ()).tasks.items()}
    confirmed = {name: key for name, key in RunFolder(run).manifest.tasks.items() if "confirm/" in name}
    assert confirmed and confirmed.items() <= tasks.items()


def test_only_the_boards_seeds_count(cli, folder, run):
    cli("add", run)
    edit_json(folder / "boards/small.json", lambda board: board.update(seeds=[2]))
    cli("add", run, "--replace")
    assert list(standing(folder).entry.results["1"]) == ["2"]
    edit_json(folder / "boards/small.json", lambda board: board.update(seeds=[2, 3]))
    assert "the board has 2, 3" in cli("add", run, "--replace", exits=2)


def test_an_unfinished_variant_is_left_out(cli, folder, copy_of):
    copy = copy_of(lambda manifest: manifest["tasks"].pop("confirm/shallow/Full-clean/2/2"))
    assert "Full-clean lacks a subject or a seed" in cli("add", copy)
    assert [path.stem for path in folder.glob("entries/*/*")] == [NAME]


def test_a_checkpoints_path_stays_on_the_submitters_machine(cli, folder, copy_of):
    cli(
        "add",
        copy_of(lambda manifest: manifest["suite"]["models"]["shallow"].update(checkpoint="secret/a.pt")),
    )
    assert not any("secret" in path.read_text(encoding="utf-8") for path in folder.rglob("*.json"))


def test_only_a_signed_verdict_on_the_very_entry_verifies_it(attack, cli, folder, tmp_path):
    assert "Nothing was recorded" in attack("verify")
    assert not standing(folder).verifiers
    attack("verify", "--sign", "A Verifier")
    assert standing(folder).verifiers == ["A Verifier"]
    assert not standing(folder, "shallow-full-clean").verifiers
    assert (tmp_path / "key.pem").stat().st_mode & 0o077 == 0
    cli("build")
    assert "| verified |" in (folder / "LEADERBOARD.md").read_text(encoding="utf-8")

    edit_json(folder / f"entries/small/{NAME}.json", lambda entry: entry.update(parameters=1))
    assert not standing(folder).verifiers

    (verdict,) = folder.glob("verdicts/small/*.json")
    edit_json(verdict, lambda content: content["verification"].update(entry_sha256="0" * 64))
    assert "not signed by a key in verifiers/" in cli("check", exits=1)

    (tmp_path / "key.pem").unlink()
    assert "lists another key" in attack("verify", "--sign", "A Verifier", exits=2)


def test_a_falsely_claimed_survivor_passes_check_and_fails_verify(attack, cli, folder):
    outcomes = standing(folder).entry.outcomes()["2"][1]
    trial = np.flatnonzero(outcomes.clean & ~outcomes.union)[0]
    outcomes.survived["pgd"][trial] = True
    claim = {"pgd": pack(outcomes.survived["pgd"])}
    edit_json(
        folder / f"entries/small/{NAME}.json", lambda entry: entry["results"]["2"]["1"].update(survived=claim)
    )
    cli("build")
    cli("check")
    said = attack("verify", "--sign", "A Verifier", exits=1)
    assert f"subject 2, seed 1: trial {trial} is said to survive pgd, falsely" in said
    assert not (folder / "verdicts").exists()


def favouring(case, label, lead):
    """The case, with the logit of that class raised."""
    net = deepcopy(case.decoder.net)
    list(net.parameters())[-1].data[label] += lead
    return replace(case, decoder=replace(case.decoder, net=net))


@pytest.mark.parametrize("claim", ["clean", "union", "certified"])
def test_a_trial_that_rounding_decides_is_excused_and_counts_no_more(attack, folder, run, tmp_path, claim):
    name, board, _, entry = Folder(folder).find(NAME)
    case, attacks = next(cases(entry, run, None)), Audit(entry, board).attacks
    label, low, high = case.fold.test.y[0], -32.0, 32.0
    while high - low > 1e-6:
        holds = favouring(case, label, lead := (low + high) / 2).attacked(attacks, np.arange(1), probe=False)
        low, high = (low, lead) if getattr(holds, claim)[0] else (lead, high)
    # The trial holds on the submitter's processor, and just fails on the verifier's.
    claimed = favouring(case, label, high + 2e-7).attacked(attacks)
    result, path = Result.of(claimed, 2, case.checkpoint), folder / f"entries/small/{NAME}.json"
    edit_json(path, lambda content: content["results"]["1"].update({"1": result.model_dump()}))
    audit = Audit(Entry.read(path), board)
    assert not audit.false_claims([favouring(case, label, low - 2e-7)]) and "trial 0 is" in audit.excused[0]

    Signer.named("V", tmp_path / "key.pem", Folder(folder)).record(name, board, NAME, audit.verification())
    counted = getattr(standing(folder).scores.outcomes["1"][1], claim)
    assert np.flatnonzero(counted != getattr(claimed, claim)).tolist() == [0]
    assert standing(folder).verifiers and standing(folder).rounded_away == (claim == "union")

    refusals = Audit(Entry.read(path), board).false_claims([favouring(case, label, low - 1e-3)])
    assert "trial 0 is said" in refusals[0]


def test_false_sizes_and_certificates_fail_verify(attack, folder):
    def flatter(entry):
        entry.update(parameters=10, macs=10, electrodes=3)
        for by_seed in entry["results"].values():
            for result in by_seed.values():
                result["certified"] = result["survived"]["pgd"]

    edit_json(folder / f"entries/small/{NAME}.json", flatter)
    said = attack("verify", exits=1)
    assert all(
        claim in said
        for claim in ("parameters, not 10", "MACs, not 10", "electrodes, not 3", "be certified, falsely")
    )


def test_a_false_architecture_fails_verify(attack, folder):
    claim = {"architecture": {"name": "eegnet"}}
    edit_json(folder / f"entries/small/{NAME}.json", lambda entry: entry["provenance"].update(claim))
    assert "has the name shallow, not eegnet" in attack("verify", exits=1)


def test_a_dropped_flag_fails_verify(attack, monkeypatch):
    monkeypatch.setattr("orbital_bench.robustness.diagnosis.are_probabilities", lambda outputs: True)
    assert "a flag is missing: probabilities" in attack("verify", exits=1)


def test_an_unreliable_union_fails_verify_behind_a_harmless_flag(attack, folder, monkeypatch):
    def excuse(entry):
        for by_seed in entry["results"].values():
            for result in by_seed.values():
                result["flags"] = ["probabilities: harmless"]

    edit_json(folder / f"entries/small/{NAME}.json", excuse)
    monkeypatch.setattr("orbital_bench.robustness.diagnosis.ROUNDINGS", 1e9)
    assert "said to be reliable, falsely" in attack("verify", exits=1)


def test_a_constant_decoder_fails_verify_whatever_answers_its_entry_gives(attack, monkeypatch):
    def always_the_first(*arguments, **options):
        found = confirm(*arguments, **options)
        return replace(found, predictions=0 * found.predictions)

    monkeypatch.setattr("orbital_bench.leaderboard.cases.confirm", always_the_first)
    assert "a flag is missing: constant-decoder" in attack("verify", exits=1)


def test_an_outside_models_certificates_spare_no_trial_the_attacks(attack, monkeypatch):
    monkeypatch.setattr(Shallow, "__module__", "outsider")
    with patch("orbital_bench.leaderboard.cases.confirm", wraps=confirm) as called:
        attack("verify")
    assert [call.kwargs["certify"] for call in called.call_args_list].count(False) == 2 * 2


def test_verify_needs_the_very_checkpoints_and_data(attack, cli, folder, copy_of):
    copy = RunFolder(copy_of(lambda manifest: None))
    path = copy.store.path(copy.manifest.tasks["decoder/shallow/Full/1/1"])
    path.write_bytes(path.read_bytes()[:-4] + b"\1\1\1\1")
    assert "not a whole checkpoint" in cli("verify", NAME, "--checkpoints", copy.path, exits=2)
    path.unlink()
    assert "lacks 1 of the entry's 4 checkpoints" in cli("verify", NAME, "--checkpoints", copy.path, exits=2)
    for path in folder.rglob("*.json"):
        edit_json(path, lambda content: content["conditions"]["dataset"].update(seed=5))
    assert "not those that the board was made from" in attack("verify", exits=2)


def test_a_stronger_attack_lowers_the_union_with_credit(attack, cli, folder, run):
    before, stronger = (
        standing(folder),
        ["--attack", "{name: pgd, steps: 20, restarts: 1}", "--credit", "<i>"],
    )
    attack("challenge", *stronger)
    assert standing(folder).union == before.union
    attack("challenge", *stronger, "--sign", "A Verifier")
    after = standing(folder)
    (lowering,) = after.lowerings
    assert (sum(before.union) - sum(after.union)) * 32 * 2 == lowering.trials > 0
    assert (after.clean, after.attacks, after.flags) == (before.clean, before.attacks, ())
    cli("build")
    assert "&lt;i&gt;" in (folder / f"site/small/{NAME}.html").read_text(encoding="utf-8")

    assert "it stands" in attack("challenge", *stronger, "--sign", "A Verifier", exits=1)
    shutil.copy(folder / f"entries/small/{NAME}.json", again := folder / "entries/small/again.json")
    edit_json(again, lambda entry: entry.update(by="again"))
    assert standing(folder, "again").union == after.union
    again.unlink()

    # Calling a broken trial certified only adds a flag.
    def certify_all(entry):
        for by_seed in entry["results"].values():
            for result in by_seed.values():
                result["certified"] = result["survived"]["pgd"]

    edit_json(folder / f"entries/small/{NAME}.json", certify_all)
    assert standing(folder).rank is None and "false-certificate" in standing(folder).flags[0]


def test_ready_inputs_count_once_they_pass_the_judge(attack, folder, run, tmp_path):
    opened, path = RunFolder(run), tmp_path / "inputs.safetensors"
    net, test = (
        Decoder.from_artefact(opened.read("decoder", "shallow", "Full", "1", 2)).net,
        opened.fold("1", 2).test,
    )
    x, y = torch.tensor(test.x, requires_grad=True), torch.tensor(test.y)
    step = torch.autograd.grad(torch.nn.functional.cross_entropy(net(x), y), x)[0].sign()

    def challenge(inputs, exits=0, key="1/2/{}"):
        save_file({key.format(trial): one.detach().clone() for trial, one in enumerate(inputs)}, path)
        return attack("challenge", "--inputs", path, "--credit", "me", "--sign", "A Verifier", exits=exits)

    assert "outside the threat" in challenge(x + 2 * EPS * step, exits=1)
    assert "outside the threat" in challenge(x * torch.nan, exits=1)
    assert "it stands" in challenge(x, exits=1)
    assert "shape of a trial" in challenge(x[:, :, 1:], exits=2)
    assert "is not SUBJECT/SEED/TRIAL" in challenge(x, exits=2, key="1/3/{}")
    assert not (folder / "verdicts").exists()
    challenge(x + EPS * step)
    fooled = (net(x + EPS * step).argmax(1) != y).numpy() & standing(folder).entry.outcomes()["1"][2].union
    assert standing(folder).lowerings[0].trials == fooled.sum() > 0
