from orbital_bench.leaderboard import site, tables
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.standings import standings_of
from tests.leaderboard import made_up


def test_a_board_of_unequal_classes_ranks_and_flags_by_balanced_accuracy(folder, monkeypatch):
    # Eight rare trials come first. A constant answer is right on 32 of the 40.
    monkeypatch.setattr(made_up, "LABELS", [1] * 8 + [0] * 32)
    timid = made_up.entry("Timid")
    right = [trial not in range(2, 8) for trial in range(40)]
    for result in (result for by_seed in timid["results"].values() for result in by_seed.values()):
        survived = dict.fromkeys(made_up.ATTACKS, made_up.bits(right))
        result |= {"predictions": made_up.first(2), "survived": survived, "certified": None}
    made_up.write(folder, {"timid": timid, "fair": made_up.entry("Fair", clean=32, union=24)})
    (standings,) = standings_of(Folder(folder))
    table = tables.ranking(standings)
    rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    assert [(row["Rank"], row["Entry"], row["Bal. union"], row["Union"]) for row in rows] == [
        ("1", "net Fair", "75.00", "60.00"),
        ("2", "net Timid", "62.50", "85.00"),
        ("–", "A constant answer", "50.00", "80.00"),
    ]
    assert b"Balanced certified" in site.derived([standings])["site/made-up/fair.html"]
