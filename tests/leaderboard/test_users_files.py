import pytest

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.folder import Folder
from tests.kills import kills, restore, state_of
from tests.leaderboard import made_up

THEIRS = {
    "site/CNAME": b"example.org",
    "site/.git": None,
    "site/.git/HEAD": b"mine",
    "site/latest": "made-up",
    "site/made-up/notes.html": b'<link rel="stylesheet" href="../style.css">',
}
RELEASED_MARK = b"`orbital-bench leaderboard build` replaces everything in this folder.\n"


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    """These tests build dozens of times, and drawing is most of a build."""
    for name in ("against_size", "against_clean"):
        monkeypatch.setattr(f"orbital_bench.leaderboard.plot.{name}", lambda standings: "")


@pytest.fixture
def built(cli, folder):
    made_up.write(folder, {"one": made_up.entry(), "two": made_up.entry("Two")})
    cli("build")
    return state_of(folder)


@pytest.mark.parametrize("released", [False, True])
def test_a_build_killed_anywhere_spares_foreign_files_and_is_completed(built, tmp_path, released):
    mark = {"site/.built-by-orbital-bench": RELEASED_MARK} if released else {}
    root = restore(built | THEIRS | mark, tmp_path / "root")
    assert site.problems(Folder(root)) == []
    (root / "entries/made-up/two.json").unlink()
    assert "two.html" in site.problems(Folder(root))[0]
    with kills(root) as states:
        site.build(Folder(root))
    assert "site/made-up/two.html" not in states[-1]
    assert site.problems(Folder(root)) == []
    for number, state in enumerate(states):
        assert THEIRS.items() <= state.items()
        site.build(Folder(killed := restore(state, tmp_path / str(number))))
        assert state_of(killed) == states[-1]


@pytest.mark.parametrize("earlier", ["none", "listed", "released"])
@pytest.mark.parametrize(
    "name", ["LEADERBOARD.md", "site/index.html", "site/style.css", "site/made-up/one.html"]
)
def test_a_users_file_with_one_of_our_names_stops_the_build(cli, folder, earlier, name):
    made_up.write(folder, {"one": made_up.entry()})
    if earlier != "none":
        cli("build")
    if earlier == "released":
        (folder / "site/.built-by-orbital-bench").write_bytes(RELEASED_MARK)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("mine")
    before = state_of(folder)
    assert name in cli("build", exits=2)
    assert state_of(folder) == before
    (folder / name).unlink()
    cli("build")
    cli("check")


def test_a_page_that_was_edited_outlives_its_entry(cli, folder, built):
    (page := folder / "site/made-up/two.html").write_bytes(edited := built["site/made-up/two.html"] + b"mine")
    (folder / "entries/made-up/two.json").unlink()
    cli("build")
    cli("check")
    assert page.read_bytes() == edited


def test_nothing_is_written_through_a_linked_board(cli, folder, tmp_path):
    made_up.write(folder, {"one": made_up.entry()})
    restore({"made-up": str(outside := restore({}, tmp_path / "outside"))}, folder / "site")
    assert "site/made-up was not written by" in cli("build", exits=2)
    assert not state_of(outside)
