"""Git holds the entries and LEADERBOARD.md, but neither the site nor the list of generated files."""

import shutil

import pytest

from tests.kills import state_of
from tests.leaderboard import made_up


@pytest.fixture
def table(cli, folder):
    made_up.write(folder, {"one": made_up.entry()})
    cli("build")
    return folder / "LEADERBOARD.md"


def test_a_checkout_passes_and_a_build_only_adds_the_site(cli, folder, table):
    built = state_of(folder)
    shutil.rmtree(folder / "site")
    cli("check")
    assert not (folder / "site").exists()
    cli("build")
    assert state_of(folder) == built


@pytest.mark.parametrize("change", ["new entry", "typed score", "no table"])
def test_a_stale_table_fails_in_a_checkout_until_it_is_built(cli, folder, table, change):
    shutil.rmtree(folder / "site")
    if change == "new entry":
        made_up.write(folder, {"two": made_up.entry("Two")})
    elif change == "typed score":
        table.write_bytes(table.read_bytes().replace(b"| 50.00 |", b"| 99.00 |"))
    else:
        table.unlink()
    assert "stale (LEADERBOARD.md)" in cli("check", exits=1)
    cli("build")
    cli("check")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_pulled_table_is_replaced_but_an_edited_one_is_not(cli, folder, table, tmp_path, line_end):
    """A pull changes the table, and leaves the ignored site with its list as they were."""
    shutil.move(folder / "site", tmp_path / "ignored")
    made_up.write(folder, {"theirs": made_up.entry("Theirs")})
    cli("build")
    shutil.rmtree(folder / "site")
    shutil.move(tmp_path / "ignored", folder / "site")
    pulled = table.read_bytes().replace(b"\n", line_end)

    made_up.write(folder, {"mine": made_up.entry("Mine")})
    for edited in (pulled + b"My note", pulled.replace(b"net Theirs", b"my note")):
        table.write_bytes(edited)
        assert "LEADERBOARD.md has been edited" in cli("build", exits=2)
        assert table.read_bytes() == edited
    table.write_bytes(pulled)
    cli("build")
    assert b"net Mine" in table.read_bytes()
