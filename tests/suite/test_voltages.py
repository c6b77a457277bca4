import pytest

from orbital_bench.errors import InputError
from orbital_bench.running import plan_of
from orbital_bench.suite.loader import load_suite


@pytest.mark.parametrize("written", ["0.1 uV", "0.1µV", "1e-4 mV"])
def test_a_voltage_loads_from_a_file_and_from_the_command_line(written, tmp_path):
    (path := tmp_path / "suite.yaml").write_text(f"extends: demo\nthreat: {{eps: {written}}}", "utf-8")
    for suite in (load_suite(path), load_suite("demo", [f"threat.eps={written}"])):
        assert suite.model_dump(mode="json")["threat"]["eps"] == "0.1uV"


def test_a_unit_recomputes_what_depends_on_the_radius():
    bare, unit = (plan_of("demo", None, [f"threat.eps={eps}", "profiling=null"]).tasks for eps in (1, "1uV"))
    kept = {name for name, task in bare.items() if task.key == unit[name].key}
    assert {"decoder/eegnet/Full/1/1", "decoder/eegnet/S25-clean/1/1", "faults/eegnet/Full/1/1"} <= kept
    assert not any(name.startswith(("screen", "confirm", "diagnose", "radii")) for name in kept)
    assert "decoder/eegnet/S25-TRADES/1/1" not in kept


def test_marks_are_multiples_or_voltages():
    suite = load_suite("demo", ["threat.eps=0.1uV", "report.radii=[3, 0.3uV, 0.002 mV, 0.5]"])
    assert suite.report.marks(suite.threat.eps) == [0.05, 0.1, 0.3, 2]


@pytest.mark.parametrize(
    ("override", "message"),
    [("report.radii=[1uV]", "needs a unit on"), ("report.examine.variants=[S25-rw]", "mean 'S25-raw'")],
)
def test_what_the_report_cannot_show_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        load_suite("demo", ["threat.eps=0.005", override])


@pytest.mark.parametrize(
    ("overrides", "shown"),
    [
        ([], True),
        (["threat.eps=0.005uV"], False),
        (["threat.eps=0.1uV", "report.published.when.threat.eps=0.0001 mV"], True),
        (["preprocessing.causal=true"], False),
    ],
)
def test_published_figures_need_the_same_threat_and_chain(overrides, shown):
    suite = load_suite("orbital", overrides)
    assert suite.report.published.describes(suite.model_dump(mode="json"), 9) == shown
