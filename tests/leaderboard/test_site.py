import csv

import pytest
from markdown_it import MarkdownIt

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.folder import Folder
from tests.browser import DESKTOP, PHONE
from tests.leaderboard import made_up

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b & 5%", '"><img src=x onerror=alert(1)>|[a](b)', "W" * 100]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaderboard")
    entries = {
        "full": made_up.entry("Full", clean=36, union=18, parameters=10_000),
        "s25": made_up.entry("S25-TRADES", clean=34, union=24, parameters=2_000),
        "s50": made_up.entry("S50-TRADES", clean=30, union=3, parameters=900),
        "chance": made_up.entry("S90-raw", clean=20, union=20, parameters=50),
    }
    made_up.write(folder, entries, content=made_up.board(baseline="full"))
    odd = {
        f"e{n}": made_up.entry(name, union=20 - n, model=name, simulated=True) for n, name in enumerate(NAMES)
    }
    odd["e0"].update(by=NAMES[3], notes=NAMES, provenance=dict.fromkeys(NAMES, NAMES))
    made_up.write(folder, odd, "a-simulation", made_up.board(NAMES[0], baseline="e1", simulated=True))
    site.build(Folder(folder))
    return folder


def shown(board):
    return [name.removeprefix("net ") for name in board.locator("tbody tr:visible .name").all_inner_texts()]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_sorting_and_filtering(visit, built, width):
    page = visit(built / "site/index.html", width)
    board = page.locator("#board-made-up")
    assert shown(board) == ["S25-TRADES", "Full", "S50-TRADES", "S90-raw"]
    for heading, order in [
        ("Parameters", ["S90-raw", "S50-TRADES", "S25-TRADES", "Full"]),
        ("Clean", ["Full", "S25-TRADES", "S50-TRADES", "S90-raw"]),
        ("Union", ["S25-TRADES", "S90-raw", "Full", "S50-TRADES"]),
        ("Rank", ["S25-TRADES", "Full", "S50-TRADES", "S90-raw"]),
        ("Rank", ["S50-TRADES", "Full", "S25-TRADES", "S90-raw"]),
    ]:
        board.get_by_role("button", name=heading).click()
        assert shown(board) == order

    board.get_by_label("Name").fill("trades")
    assert shown(board) == ["S50-TRADES", "S25-TRADES"]
    assert board.locator("svg a:visible").count() == 2 * 2
    board.get_by_label("Name").fill("")
    for choice, count in ("verified", 0), ("ranked", 3), ("", 4):
        board.get_by_label("Show").select_option(choice)
        assert len(shown(board)) == count

    board.locator("tbody").get_by_role("link", name="S50").click()
    assert "leader: net S25-TRADES" in page.locator("#comparisons").inner_text()
    assert "baseline: net Full" in page.locator("#comparisons").inner_text()


def test_the_plot_places_entries_by_their_figures(visit, built):
    plot = visit(built / "site/index.html").locator("#board-made-up .plots > svg").first

    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = centre(plot.locator("[data-entry=s25] path"))
    assert y == pytest.approx(centre(plot.get_by_text("60", exact=True))[1], abs=2)
    assert x == pytest.approx(centre(plot.get_by_text("2k", exact=True))[0], abs=2)


def test_simulated_boards_stand_apart_and_say_so(visit, built):
    page = visit(built / "site/index.html")
    assert page.locator("#recorded .board h3").all_inner_texts() == ["Made up"]
    assert page.locator("#simulated .board h3").all_inner_texts() == [f"{NAMES[0]} (simulated data)"]
    assert "reported, not reproduced" in page.locator("#paper").inner_text()
    captions = visit(built / "site/a-simulation/e2.html").locator("figcaption").all_inner_texts()
    assert captions and all("simulated data" in caption for caption in captions)


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_names_stay_text_in_the_pages(visit, built, width):
    index = visit(built / "site/index.html", width)
    assert shown(index.locator("#simulated"))[1:] == [f"{name} {name}" for name in NAMES[1:]]
    page = visit(built / "site/a-simulation/e0.html", width)
    assert page.locator("h1").inner_text() == f"{NAMES[0]} {NAMES[0]}, by {NAMES[3]}"
    assert (index.locator("script, img").count(), page.locator("script, img").count()) == (1, 0)
    visit(built / "site/a-simulation/e4.html", width)


def test_names_stay_text_in_markdown_and_csv(built):
    tokens = MarkdownIt().enable("table").parse((built / "LEADERBOARD.md").read_text(encoding="utf-8"))
    plain = [one.children[0].content for one in tokens if one.children and len(one.children) == 1]
    assert all(f"{name} {name}" in plain for name in NAMES[1:])
    with (built / "site/a-simulation/ranking.csv").open(encoding="utf-8") as file:
        assert [row[1] for row in csv.reader(file)][2:4] == ["'=1+1 =1+1", "a_b & 5% a_b & 5%"]
