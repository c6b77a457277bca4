import csv
import re

import pytest
from markdown_it import MarkdownIt

from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.plot import against_size
from orbital_bench.leaderboard.records import digest
from orbital_bench.leaderboard.standings import standings_of
from tests.browser import DESKTOP, PHONE
from tests.leaderboard import made_up

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b & 5%", '"><img src=x onerror=alert(1)>|[a](b)', "W" * 100]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaderboard")
    entries = {
        "full": made_up.entry("Full", clean=36, union=18, parameters=10_000),
        "s25": made_up.entry("S25-TRADES", clean=34, union=24, parameters=1_000),
        "s50": made_up.entry("S50-TRADES", clean=30, union=3, parameters=900),
        "chance": made_up.entry("S90-raw", clean=20, union=20, parameters=50),
    }
    board = made_up.board(baseline="full")
    for one in (board, *entries.values()):
        one["conditions"]["preprocessing"] = {"causal": True}
    entries["full"]["costs"], entries["s25"]["costs"] = made_up.costs(400_000), made_up.costs(40_000)
    made_up.write(folder, entries, content=board)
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
    assert board.locator("svg a:visible").count() == 2 * 2 + 1
    board.get_by_label("Name").fill("")
    for choice, count in ("verified", 0), ("ranked", 3), ("", 4):
        board.get_by_label("Show").select_option(choice)
        assert len(shown(board)) == count

    board.locator("tbody").get_by_role("link", name="S50").click()
    assert "leader: net S25-TRADES" in page.locator("#comparisons").inner_text()
    assert "baseline: net Full" in page.locator("#comparisons").inner_text()


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_plots_place_entries_by_their_figures(visit, built):
    plots = visit(built / "site/index.html").locator("#board-made-up .plots > svg").all()
    by_cost = plots.pop()
    assert by_cost.locator(".constant").count() == 1
    assert centre(by_cost.locator("[data-entry=s25] use"))[0] == pytest.approx(
        centre(by_cost.get_by_text("200k"))[0], abs=2
    )
    for plot in plots:
        level = centre(plot.get_by_text("50", exact=True).last)[1]
        assert centre(plot.locator(".constant path"))[1] == pytest.approx(level, abs=2)
    for plot, (entry, across, up) in zip(plots, [("s25", "1k", "60"), ("chance", "50", "50")], strict=True):
        x, y = centre(plot.locator(f"[data-entry={entry}] use"))
        assert x == pytest.approx(centre(plot.get_by_text(across, exact=True).first)[0], abs=2)
        assert y == pytest.approx(centre(plot.get_by_text(up, exact=True).last)[1], abs=2)


def test_the_front_joins_the_ranked_entries_that_none_beats(visit, built):
    plots = visit(built / "site/index.html").locator("#board-made-up .plots > svg").all()[:2]
    for plot, (first, last) in zip(plots, [("s50", "s25"), ("full", "s25")], strict=True):
        start, end = (plot.locator(f"[data-entry={name}] use") for name in (first, last))
        (x0, y0), (x1, y1) = ([float(one.get_attribute(key)) for key in "xy"] for one in (start, end))
        path = plot.locator("path[style*=dasharray]").get_attribute("d")
        assert list(map(float, re.findall(r"[\d.]+", path))) == pytest.approx([x0, y0, x1, y0, x1, y1])


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_point_names_and_opens_its_entry_and_is_hollow_if_unranked(visit, built, width):
    page = visit(built / "site/index.html", width)
    ids = page.locator("[id]").evaluate_all("all => all.map(one => one.id)")
    assert len(ids) == len(set(ids))
    tooltips = page.locator("#simulated svg").first.locator("a title").all_text_contents()
    assert tooltips[1:] == [f"{name} {name}" for name in NAMES[1:]]
    plot = page.locator("#board-made-up svg").first
    assert plot.get_by_text("1k", exact=True).bounding_box()["height"] >= 11
    opacities = "one => [getComputedStyle(one).fillOpacity, getComputedStyle(one).strokeOpacity]"
    assert plot.locator("[data-entry=s25] use").evaluate(opacities) == ["0.7", "1"]
    assert plot.locator("[data-entry=chance] use").evaluate(opacities) == ["0", "1"]
    plot.locator("[data-entry=chance] use").click()
    assert page.locator("h1").inner_text() == "net S90-raw"


@pytest.mark.parametrize("sizes", [[1], [2100], [900, 400_000], [1, 10**15]])
def test_any_range_of_sizes_gets_a_readable_axis(folder, sizes):
    made_up.write(folder, {f"e{size}": made_up.entry(f"V{size}", parameters=size) for size in sizes})
    (standings,) = standings_of(Folder(folder))
    labels = re.findall(r">([^<]+)</text>", against_size(standings))
    ticks = labels[: labels.index("Parameters (log scale)")]
    assert 2 <= len(ticks) <= 9 and all(re.fullmatch(r"\d+[kMGTP]?", tick) for tick in ticks)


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
        assert [row[1] for row in csv.reader(file)][3:5] == ["'=1+1 =1+1", "a_b & 5% a_b & 5%"]


def test_the_csv_has_bare_numbers_and_says_what_the_data_is(built):
    def read(board):
        with (built / f"site/{board}/ranking.csv").open(encoding="utf-8") as file:
            return {row["Entry"]: row for row in csv.DictReader(file)}

    assert {row["Data"] for row in read("a-simulation").values()} == {"simulated"}
    rows = read("made-up")
    assert list(rows) == ["net S25-TRADES", "A constant answer", "net Full", "net S50-TRADES", "net S90-raw"]
    wanted = {"Union": "45.00", "MACs": "10000000", "Instr. a second": "2000000", "p": f"{2 / 2**7:.4f}"}
    assert (wanted | {"Data": "recorded"}).items() <= rows["net Full"].items()
    assert {"Rank": "", "Union": "50.00", "Parameters": ""}.items() <= rows["A constant answer"].items()
    assert rows["net S50-TRADES"]["RAM, bytes"] == ""


def test_limits_filter_and_back_keeps_them_in_step_with_the_table(visit, built):
    page = visit(built / "site/index.html")
    board = page.locator("#board-made-up")
    board.get_by_label("Parameters ≤").fill("1,5k")
    assert board.locator("output").inner_text().startswith("Give a limit as")
    board.get_by_label("Parameters ≤").fill("1,000")
    assert shown(board) == ["S25-TRADES", "S50-TRADES", "S90-raw"]
    board.get_by_label("Instructions a second ≤").fill("2M")
    assert shown(board) == ["S25-TRADES"]  # the others were not counted
    board.get_by_label("Parameters ≤").fill("")
    board.get_by_role("button", name="Clean").click()

    board.locator("tbody").get_by_role("link", name="Full").click()
    assert "Cortex-M4F" in page.locator("#costs").inner_text()
    assert "leaderboard verify made-up/full --checkpoints" in page.locator("pre").inner_text()
    linked = built / "site/made-up" / page.get_by_role("link", name="JSON").get_attribute("href")
    assert digest(Entry.read(linked)) == digest(Entry.read(built / "entries/made-up/full.json"))
    page.go_back()
    assert board.get_by_label("Instructions a second ≤").input_value() == "2M"
    assert shown(board) == ["Full", "S25-TRADES"] and board.locator("tr.constant").is_visible()
    assert board.locator("svg a:visible").count() == 3 * 2
