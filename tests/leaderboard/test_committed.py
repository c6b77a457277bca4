import shutil
from pathlib import Path

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.reproducing import provenance, suite_text
from orbital_bench.leaderboard.standings import standings_of

COMMITTED = Path(__file__).parents[2] / "leaderboard"


def test_the_committed_leaderboard_is_consistent_and_up_to_date(folder):
    shutil.copytree(COMMITTED, folder, ignore=shutil.ignore_patterns("site"))
    assert site.problems(Folder(folder)) == []


def test_a_released_entry_names_its_own_pruning_and_its_suite():
    _, board, _, entry = Folder(COMMITTED).find("physionet/eegnet-s25-random-trades")
    assert provenance(entry)["pruning"] == {"name": "random"} and "magnitude" not in str(provenance(entry))
    assert "extends: physionet" in suite_text(entry, board)


def test_an_entry_with_constant_decoders_is_not_ranked():
    real = standings_of(Folder(COMMITTED))[0]
    row = next(row for row in real.rows if row.name == "shallow-s50-raw")
    assert row.rank is None and "4 of 27 decoders" in row.flags[0]
