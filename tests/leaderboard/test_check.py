import json

import pytest

from tests.leaderboard import made_up
from tests.leaderboard.made_up import bits, first

GONE = object()
CELL = "results.3.48"


def edited(content, edits):
    for address, value in edits.items():
        *path, key = address.split(".")
        parent = content
        for step in path:
            parent = parent[step]
        if value is GONE:
            del parent[key]
        else:
            parent[key] = value
    return content


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"results.3": GONE}, "subject 3 is missing"),
        ({"results.3": GONE, "conditions.labels.3": GONE}, "subject 3 is missing"),
        ({CELL: GONE}, "subject 3 has seed 1, but the board has 1, 48"),
        ({"results.3.7": made_up.entry()["results"]["3"]["1"], CELL: GONE}, "has seed 1, 7"),
        ({f"{CELL}.survived.pgd": first(33)}, "trial 32 survives pgd, yet is wrong when clean"),
        ({f"{CELL}.certified": first(21)}, "trial 20 is certified, yet wrong or broken"),
        ({f"{CELL}.survived.fab": GONE}, "subject 3, seed 48 lacks the required attack fab"),
        ({f"{CELL}.survived.fab": "AAAA"}, "for each of 40 trials"),
        ({f"{CELL}.survived.mine": first(20)}, "mine has outcomes, but no budget"),
        ({f"{CELL}.reliable": False}, "no flag says why"),
        ({"attacks.pgd.steps": 10}, "attacks.pgd.steps is 10, but the board has 100"),
        ({"attacks.pgd.step_size": 1e-9}, "attacks.pgd.step_size is 1e-09"),
        ({"attacks.fab": {"name": "noise", "steps": 100, "restarts": 1}}, 'attacks.fab.name is "noise"'),
        ({"conditions.threat.eps": 0.001}, "threat.eps is 0.001, but the board has 0.005"),
        ({"conditions.preprocessing.scale": "microvolts"}, "preprocessing.scale"),
        ({"conditions.split.by": "time"}, "split.by"),
        ({"conditions.data_sha256": "1" * 64}, "data_sha256"),
        ({"conditions.dataset.name": "simulated"}, "not marked `simulated`"),
        (
            {"conditions.labels.3.packed": bits([*made_up.LABELS[:-1], 0])},
            "the test labels of subject 3 are not the board's",
        ),
        ({"verified": True}, "unknown key 'verified'"),
        ({"union": 0.99}, "unknown key 'union'"),
        ({"model": "net\x1b[2J"}, "invisible character"),
    ],
)
def test_an_entry_cannot_flatter_itself(cli, folder, edits, cause):
    made_up.write(folder, {"one": edited(made_up.entry(), edits)})
    assert cause in cli("check", exits=1)
    assert "one.json" in cli("build", exits=2)
    assert not (folder / "site").exists()


def test_a_larger_budget_is_welcome(cli, folder):
    made_up.write(folder, {"one": edited(made_up.entry(), {"attacks.pgd.restarts": 20})})
    cli("build")
    cli("check")


def test_every_faulty_file_is_reported_at_once(cli, folder):
    made_up.write(folder, {"a": {}, "B": made_up.entry()}, content=made_up.board(baseline="gone"))
    (folder / "entries/nowhere").mkdir()
    problems = json.loads(cli("check", "--json", exits=1).partition("Error:")[0])["problems"]
    assert len(problems) == 4
    for cause in ("a.json", "B.json", "baseline gone", "nowhere"):
        assert any(cause in problem for problem in problems)


@pytest.mark.parametrize("path", ["LEADERBOARD.md", "site/index.html", "site/made-up/one.html"])
def test_a_typed_score_makes_the_site_stale(cli, folder, path):
    made_up.write(folder, {"one": made_up.entry()})
    cli("build")
    (folder / path).write_text("99.00")
    assert path in cli("check", exits=1)
    assert "has been edited" in cli("build", exits=2)
    (folder / path).unlink()
    cli("build")
    cli("check")


def test_a_removed_entry_loses_its_page(cli, folder):
    made_up.write(folder, {"one": made_up.entry(), "two": made_up.entry("Two")})
    cli("build")
    (folder / "entries/made-up/two.json").unlink()
    assert "stale" in cli("check", exits=1)
    cli("build")
    assert not (folder / "site/made-up/two.html").exists()


def test_windows_line_ends_are_not_stale(cli, folder):
    made_up.write(folder, {"one": made_up.entry()})
    cli("build")
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    cli("check")


@pytest.mark.parametrize("link", ["site", "entries/made-up/linked.json", "LEADERBOARD.md"])
def test_nothing_is_reached_through_a_link(cli, folder, tmp_path, link):
    made_up.write(folder, {})
    (outside := tmp_path / "outside").mkdir()
    (folder / link).parent.mkdir(parents=True, exist_ok=True)
    (folder / link).symlink_to(outside)
    assert "is a link" in cli("build", exits=2)
    assert not list(outside.iterdir())


def test_somebody_elses_site_is_left_alone(cli, folder):
    (folder / "site").mkdir(parents=True)
    (folder / "site/index.html").write_text("mine")
    made_up.write(folder, {})
    assert "index.html was not written by orbital-bench" in cli("build", exits=2)
    assert (folder / "site/index.html").read_text() == "mine"


def test_a_mistyped_folder_does_not_pass(cli):
    assert "holds no board" in cli("check", exits=2)
