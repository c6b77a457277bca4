import cProfile
import csv
import os
import pstats
import re
import subprocess
import sys
import tomllib
from fractions import Fraction
from pathlib import Path

import pytest
from scipy.stats import ttest_1samp, wilcoxon

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.standings import standings_of
from tests.leaderboard import made_up
from tests.leaderboard.made_up import first

BETTER = [21, 22, 23, 24, 25, 26, 13]
BROUGHT_BY_OTHERS = ("markupsafe", "pydantic-core")


def rows_of(folder, entries, **board):
    made_up.write(folder, entries, content=made_up.board(**board))
    opened = Folder(folder)
    (standings,) = standings_of(opened)
    assert not opened.problems
    return {row.name: row for row in standings.rows}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_union_ranks_and_equal_unions_share_a_rank(folder):
    entries = {
        "accurate": made_up.entry("A", clean=40, union=10),
        "tied": made_up.entry("B", clean=30, union=20),
        "tied-cleaner": made_up.entry("C", clean=31, union=20),
        "robust": made_up.entry("D", clean=28, union=21),
    }
    rows = rows_of(folder, entries)
    assert [(name, row.rank) for name, row in rows.items()] == [
        ("robust", 1), ("tied-cleaner", 2), ("tied", 2), ("accurate", 4),
    ]  # fmt: skip
    assert rows["robust"].union == [Fraction(21, 40)] * 7
    assert rows["robust"].attacks["pgd"] == Fraction(22, 40)


def test_each_entry_is_tested_against_the_leader_and_the_baseline(folder):
    entries = {
        "base": made_up.entry(),
        "best": made_up.entry("B", union=BETTER),
        "poor": made_up.entry("P", union=5),
    }
    rows = rows_of(folder, entries, baseline="base")
    assert [list(row.tests) for row in rows.values()] == [["baseline"], ["leader"], ["leader", "baseline"]]
    test, _ = rows["best"].tests["baseline"]
    assert test.difference == pytest.approx(2 / 40)
    assert test.p == pytest.approx(wilcoxon(BETTER, [20] * 7, method="exact").pvalue)
    test, adjusted = rows["poor"].tests["leader"]
    assert (test.p, adjusted) == (2 / 2**7, 4 / 2**7)


def with_attack(entry, name, survivors):
    entry["attacks"][name] = {"name": name}
    for by_seed in entry["results"].values():
        for result in by_seed.values():
            result["survived"][name] = first(survivors)
    return entry


@pytest.mark.parametrize(("survivors", "union"), [(15, 15), (30, 20)])
def test_a_further_attack_only_lowers_the_union(folder, survivors, union):
    row = rows_of(folder, {"one": with_attack(made_up.entry(), "mine", survivors)})["one"]
    assert (row.union, row.rank) == ([Fraction(union, 40)] * 7, 1)


def constant():
    entry, right = made_up.entry("Constant"), made_up.bits(1 - label for label in made_up.LABELS)
    for by_seed in entry["results"].values():
        for result in by_seed.values():
            result.update(
                predictions=first(0), survived=dict.fromkeys(made_up.ATTACKS, right), certified=right
            )
    return entry


def constant_once():
    entry = made_up.entry("Once")
    entry["results"]["2"]["48"] = constant()["results"]["2"]["48"]
    return entry


def library_square():
    entry = with_attack(made_up.entry("Masked"), "autoattack-square", 19)
    entry["attacks"]["autoattack-square"] = {"name": "autoattack", "attack": "square"}
    return entry


def declared():
    entry = made_up.entry("Declared")
    entry["results"]["2"]["1"].update(flags=["zero-gradients: on 3 trials"], reliable=False)
    return entry


def one_seed_twice():
    entry = made_up.entry("Lucky")
    entry["results"]["2"]["48"] = entry["results"]["2"]["1"]
    return entry


@pytest.mark.parametrize(
    ("entry", "flag"),
    [
        (constant(), "majority-class rate"),
        (constant_once(), "1 of 14 decoders; subject 2"),
        (library_square(), "black-box-wins"),
        (declared(), "zero-gradients"),
        (one_seed_twice(), "one-model"),
        (with_attack(made_up.entry("Masked"), "square", 19), "black-box-wins"),
    ],
)
def test_a_flagged_entry_is_listed_unranked_however_high_its_union(cli, folder, entry, flag):
    rows = rows_of(folder, {"flagged": entry, "honest": made_up.entry(union=8)})
    assert [(name, row.rank) for name, row in rows.items()] == [("honest", 1), ("flagged", None)]
    cli("build")
    assert flag in (folder / "site/made-up/flagged.html").read_text(encoding="utf-8")


def test_one_subject_gets_no_interval(cli, folder, monkeypatch):
    monkeypatch.setattr(made_up, "SUBJECTS", ("1",))
    rows = rows_of(folder, {"one": made_up.entry(), "two": made_up.entry("B", union=9)})
    assert rows["two"].interval is None and rows["two"].tests["leader"][0].interval is None
    cli("build")
    assert not re.search(r"\[[-+]?\d", (folder / "site/made-up/two.html").read_text(encoding="utf-8"))


def test_an_accuracys_interval_stays_within_what_an_accuracy_can_be(folder, monkeypatch):
    monkeypatch.setattr(made_up, "SUBJECTS", ("1", "2"))
    assert rows_of(folder, {"one": made_up.entry(union=[5, 30])})["one"].interval == (0, 1)


def test_a_board_with_a_reduced_budget_says_so(cli, folder):
    board = made_up.board()
    for steps, warned in (100, False), (20, True):
        board["attacks"]["pgd"]["steps"] = steps
        made_up.write(folder, {"one": made_up.entry()}, content=board)
        cli("build")
        for page in ("LEADERBOARD.md", "site/index.html", "site/made-up/one.html"):
            assert ("asks for less than the paper" in (folder / page).read_text(encoding="utf-8")) == warned


def test_a_folder_without_a_board_builds_nothing(cli, folder):
    assert "holds no board" in cli("build", exits=2)
    assert not folder.exists()


def test_the_same_decoders_are_ranked_once_by_their_lowest_union(cli, folder):
    rows = rows_of(folder, {"again": made_up.entry(union=25) | {"by": "me"}, "first": made_up.entry()})
    assert [(name, row.rank) for name, row in rows.items()] == [("first", 1), ("again", None)]
    cli("build")
    assert "again.json has the decoders of first" in cli("check", exits=1)


def test_a_new_board_cannot_lack_a_baseline(cli, folder):
    made_up.write(folder, {}, content=made_up.board() | {"format": 2})
    assert "baseline: name the entry" in cli("check", exits=1)


def test_an_empty_board_shows_the_papers_figures_unranked(cli, folder):
    made_up.write(folder, {})
    cli("build")
    cli("check")
    assert "| eegnet S25-TRADES | 23.06 | 53.95 | reported, not reproduced |" in (
        folder / "LEADERBOARD.md"
    ).read_text(encoding="utf-8")


def test_the_figures_are_the_same_in_every_release(cli, folder):
    """If this fails, every committed LEADERBOARD.md has gone stale."""
    rows_of(folder, {"best": made_up.entry("B", union=BETTER)})
    cli("build")
    low, high = ttest_1samp([100 * count / 40 for count in BETTER], 0).confidence_interval()
    assert f"[{low:.2f}, {high:.2f}]" in (folder / "site/made-up/best.html").read_text(encoding="utf-8")
    with (folder / "site/made-up/ranking.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file))[1][:5] == ["1", "net B", "55.00", "80.00", "26.79"]


def not_installed_by_the_workflow():
    """The modules of our dependencies that its leaderboard job does without."""
    root = Path(__file__).parents[2]
    listed = re.search(r"pip install (click .*)", (root / ".github/workflows/ci.yml").read_text())[1].split()
    declared = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    absent = {re.match(r"[\w.-]+", one)[0] for one in declared} - {*listed, *BROUGHT_BY_OTHERS}
    assert "torch" in absent
    return sorted(name.replace("-", "_") for name in absent)


def test_another_process_without_torch_builds_the_same_bytes(cli, folder, tmp_path):
    entries = {
        f"e{n}": made_up.entry(f"V{n}", model=f"réseau {n % 7}", union=BETTER[n % 7]) for n in range(9)
    }
    made_up.write(folder, entries, content=made_up.board(baseline="e0"))
    made_up.write(
        other := tmp_path / "other", dict(reversed(entries.items())), content=made_up.board(baseline="e0")
    )
    cli("build")
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({not_installed_by_the_workflow()}));"
        "from orbital_bench.cli.main import main; main()"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0", "TZ": "Asia/Tokyo"}
    subprocess.run(
        [sys.executable, "-c", script, "leaderboard", "build", "--dir", "."],
        cwd=other,
        env=environment,
        check=True,
    )
    assert contents(other) == contents(folder)


def test_the_work_and_the_site_grow_linearly(tmp_path):
    """Calls are counted, since a timing would depend on the machine."""

    def cost(count):
        entries = {f"e{n}": made_up.entry(f"V{n}", union=n % 30, parameters=n + 1) for n in range(count)}
        made_up.write(folder := tmp_path / str(count), entries, content=made_up.board(baseline="e0"))
        with cProfile.Profile() as profile:
            site.build(Folder(folder))
        return pstats.Stats(profile).total_calls, sum(map(len, contents(folder).values()))

    cost(1)  # what is done only once
    small, middle, large = cost(5), cost(15), cost(45)
    for a, b, c in zip(small, middle, large, strict=True):
        assert (c - b) / 30 < 1.03 * (b - a) / 10
