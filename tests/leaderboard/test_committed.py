from pathlib import Path

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.folder import Folder


def test_the_committed_leaderboard_is_consistent_and_up_to_date():
    assert site.problems(Folder(Path(__file__).parents[2] / "leaderboard")) == []
