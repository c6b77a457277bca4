"""Device costs cannot flatter. The emulator's own tests show that it counts right."""

from types import SimpleNamespace

import pytest

import orbital_bench as ob
from orbital_bench.leaderboard import counting, tables
from orbital_bench.leaderboard.entry import Costs, Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.records import digest
from orbital_bench.leaderboard.signing import Signer
from orbital_bench.leaderboard.standings import standings_of
from orbital_bench.leaderboard.verdicts import Verification
from orbital_bench.plugins.backends.cortex_m.plugin import CortexM
from tests.leaderboard import made_up

TRUE = Costs(**made_up.costs(100_000))
CASE = SimpleNamespace(decoder=None, fold=SimpleNamespace(test=None))


@pytest.mark.parametrize(
    ("claim", "fault"),
    [
        ({"per_decision": 99_000, "ram": 10**6}, None),
        ({"per_decision": 90_000}, "100,000 instructions for each decision, not 90,000"),
        ({"per_decision": 90_000, "tools": "GCC 1"}, None),
        ({"ram": 8000}, "9,000 bytes of RAM"),
        ({"flash": 8000}, "20,000 bytes of flash"),
        ({"rate": 16, "tools": "GCC 1"}, "160 Hz"),
        ({"core": "Cortex-M0"}, "a Cortex-M4F"),
    ],
)
def test_a_recount_refutes_lower_costs_or_takes_their_place(monkeypatch, claim, fault):
    monkeypatch.setattr(CortexM, "platform", lambda _: ob.Platform(TRUE.core, TRUE.tools, ("fp32",)))
    monkeypatch.setattr(counting, "count", lambda *_: TRUE)
    recount = counting.Recount(TRUE.model_copy(update=claim))
    assert [fault in one for one in recount.understated(CASE)] == [True] * bool(fault)
    assert recount.largest == TRUE


def test_without_the_tools_nothing_is_counted_and_verify_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    recount = counting.Recount(TRUE)
    assert not list(recount.understated(CASE)) and recount.largest is None
    assert "NOT counted again" in recount.remark and "apt-get install" in recount.remark


@pytest.mark.parametrize(
    ("recounted", "per_second", "status"),
    [(None, 5000, "verified, costs self-reported"), (TRUE, 500_000, "verified")],
)
def test_the_board_shows_the_larger_counts_and_whose_they_are(
    folder, tmp_path, recounted, per_second, status
):
    entry, board = made_up.entry() | {"costs": made_up.costs(1000)}, made_up.board()
    with pytest.raises(ob.InputError, match="only a causal front end"):
        Entry.of(entry, "entry")
    for one in (entry, board):
        one["conditions"]["preprocessing"] = {"causal": True}
    made_up.write(folder, {"one": entry}, content=board)
    name, board, stem, entry = Folder(folder).find("one")
    finding = Verification(entry_sha256=digest(entry), costs=recounted)
    Signer.named("V", tmp_path / "key.pem", Folder(folder)).record(name, board, stem, finding)
    table = tables.ranking(standings_of(Folder(folder))[0])
    cells = dict(zip(table.header, table.rows[1], strict=True))
    assert (cells["Instr. a second"], cells["Status"]) == (f"{per_second:,}", status)
