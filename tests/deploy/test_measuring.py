import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from orbital_bench.analysis.hardware import hardware_tables
from orbital_bench.analysis.measurements import Shipped, costs
from orbital_bench.deploy.board import host, measure, power
from orbital_bench.deploy.board.engine import Engine, Platform
from orbital_bench.deploy.settings import Profiling
from orbital_bench.errors import RunError
from orbital_bench.study.measuring.readings import Job, Reading
from tests.deploy.conftest import FIXED_CLOCKS, HWMON

CPU = Platform("a board", "a runtime 1.0", ("fp32",))
RAPL = "sys/class/powercap/intel-rapl"
PAPER = {"power_mode": "MAXN_SUPER", "fixed_clocks": True}
# Each trial is its own logits. The labels are 0, 0, 1, 1.
TRIALS, WORST = np.eye(2, dtype=np.float32)[[[0, 0, 1, 0], [0, 1, 1, 1]]][:, :, None]


def job(name="Full", precision="fp32", folded=True):
    shipped = Shipped(
        **{
            "model": "eegnet",
            "name": name,
            "subject": "1",
            "seed": 1,
            "folded": folded,
            "precision": precision,
        },
        **{"nominal_macs": 13_226_240, "executed_macs": 1_695_648, "source_clean": 1, "source_replay": 1},
    )
    return Job(shipped=shipped, labels=(0, 0, 1, 1), predictions=(0, 1, 0, 0))


@pytest.fixture
def measured(monkeypatch):
    """Measures an engine on a clock that moves only by what each of its calls is said to take."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(measure, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def run(duration, *export, platform=CPU, imported=False, **method):
        def infer(trial):
            clock.now += duration(clock.now) if callable(duration) else duration
            return trial[0]

        clock.now, profiling = 0.0, Profiling(**{"runs": 2, "seconds": 2, "warm_up": 0, **method})
        reading = measure.measure(Engine(infer), platform, TRIALS, WORST, **profiling.timing())
        return job(*export).scored(Reading(**reading), {"name": "some"}, profiling, imported)

    return run


def a_second_each(after, then):
    def duration(now):
        if now > after:
            then()
        return 1

    return duration


def tables(*rows, variants=()):
    summary = SimpleNamespace(
        emulated=(), hardware=rows, variants=variants, simulated=False, provenance={"suite": {}}
    )
    return {table.name: table for table in hardware_tables(summary)}


def test_the_figures_are_those_of_the_timed_runs_alone(measured, jetson):
    # Eight predictions and the warm-up at 1/4 s each, then a run at 1/64 s and one at 1/32 s.
    row = measured(lambda now: 1 / 4 if now < 3 else 1 / 64 if now < 5 else 1 / 32, warm_up=1, jetson=PAPER)
    assert (row.latency_ms.mean, row.latency_ms.sd) == pytest.approx((23.4375, 15.625 / 2**0.5))
    assert (row.p50_ms, row.p99_ms, row.throughput) == pytest.approx((15.625, 31.25, 192 / 4))
    assert (row.power_w.mean, row.energy_mj.mean) == pytest.approx((14, 14 * 23.4375))
    assert "VDD_IN" in row.power_source and row.sensor == {"samples": "512", "update_interval": "430"}
    assert (row.jetson["power_mode"], row.jetson["fixed_clocks"], row.departures) == ("MAXN_SUPER", True, ())
    # The last trial is right only under attack, which does not count.
    assert (row.agreement, row.clean, row.replay) == (0.5, 0.75, 0.5)


def test_table_three_in_the_papers_layout(measured, jetson):
    table = tables(measured(0.0001712, "Full", "fp16"))["hardware-eegnet-some"]
    assert table.rows[0][:6] == (
        "Full",
        "folded",
        "FP16",
        "0.1712 ± 0.0000",
        "14.000 ± 0.000",
        "2.3968 ± 0.0000",
    )
    assert table.rows[0][-2:] == ("13,226,240", "1,695,648")
    assert "MAXN_SUPER, clocks fixed" in table.title


def test_int8_that_is_slower_is_reported_and_energy_is_never_inferred(measured, machine):
    rows = measured(0.00017, "S25-TRADES", "fp16"), measured(0.00034, "S25-TRADES-QAT", "int8")
    parent = SimpleNamespace(model="eegnet", name="S25-TRADES", role="candidate", widths=(6, 12))
    quantised = {"name": "S25-TRADES-QAT", "role": "quantised", "parent": parent.name}
    found = tables(*rows, variants=[parent, SimpleNamespace(**vars(parent) | quantised)])
    assert found["precision-eegnet-some"].rows[0][:6] == (
        *("S25-TRADES-QAT", "folded", "INT8", "FP16 S25-TRADES", "2.00×", "not measured"),
    )
    assert "a board, a runtime 1.0" in found["precision-eegnet-some"].title
    assert {row[4:6] for row in found["hardware-eegnet-some"].rows} == {("not measured", "not measured")}
    assert all(row.power_w is row.energy_mj is None and "RAPL" in row.unmetered for row in rows)


@pytest.mark.parametrize(
    ("state", "departure"),
    [
        ({"mode": "15W"}, "the power mode was 15W, not MAXN_SUPER"),
        ({"clocks": FIXED_CLOCKS.replace("FreqOverride=1", "FreqOverride=0")}, "not fixed"),
        ({"clocks": FIXED_CLOCKS.replace("GPU MinFreq=1020", "GPU MinFreq=306")}, "not fixed"),
        ({"clocks": FIXED_CLOCKS.replace("Online=0", "Online=1")}, "not fixed"),
        ({"clocks": "Error: Run this script as a root user"}, "needs root"),
    ],
)
def test_a_jetson_in_another_state_is_marked(measured, jetson, state, departure):
    jetson(**state)
    table = tables(measured(0.5, jetson=PAPER))["hardware-eegnet-some"]
    assert table.rows[0][0] == "Full *" and departure in table.notes[-1]
    assert not measured(0.5).departures


def test_a_change_of_mode_during_the_runs_is_marked(measured, jetson):
    row = measured(a_second_each(after=9, then=lambda: jetson(mode="7W")), jetson=PAPER)
    assert row.departures == ("the power mode was 7W, not MAXN_SUPER",)


def test_short_runs_have_no_power(measured, jetson):
    row = measured(0.01, seconds=0.5)
    assert row.power_w is None and "too short" in row.unmetered


def test_a_sensor_that_fails_in_one_run_gives_no_power_at_all(measured, jetson, machine):
    row = measured(a_second_each(after=10, then=lambda: machine(HWMON, curr2_input="")), runs=3)
    assert row.power_w is None and ("failed during a run" in row.unmetered)


def test_a_sensor_that_reads_zero_or_only_for_root_is_none(jetson, machine, monkeypatch):
    machine(HWMON, curr2_input=0)
    with pytest.raises(power.NoSensor, match="reads zero"):
        power.sensor_for(None)

    def forbidden(path):
        raise PermissionError(13, "Permission denied", path.name)

    monkeypatch.setattr(power, "_number", forbidden)
    with pytest.raises(power.NoSensor, match="only root may read in2_input"):
        power.sensor_for(None)


def test_power_is_the_mean_over_time(jetson, machine, monkeypatch):
    monkeypatch.setattr(power, "POLL_SECONDS", 0.002)
    with power.metered(power.sensor_for(None)) as mean_watts:
        time.sleep(0.1)
        machine(HWMON, curr2_input=800)
        time.sleep(0.1)
    assert 4 < mean_watts() < 14


def test_rapl_adds_the_packages_and_follows_a_wrap(machine):
    for zone, name in enumerate(["package-0", "package-1", "psys"]):
        machine(f"{RAPL}/intel-rapl:{zone}", name=name, energy_uj=9_000_000, max_energy_range_uj=10_000_000)
    sensor = power.sensor_for(None)
    before = sensor.read()
    for zone, microjoules in enumerate([9_500_000, 2_000_000, 5_000_000]):
        machine(f"{RAPL}/intel-rapl:{zone}", energy_uj=microjoules)
    assert sensor.joules(before, sensor.read(), 1) == 3.5


def test_nvml_reads_the_gpu_that_computes_and_rapl_never_stands_for_it(machine, monkeypatch):
    machine(f"{RAPL}/intel-rapl:0", name="package-0", energy_uj=1, max_energy_range_uj=10)
    millijoules = {"GPU-b": iter([1000, 2000, 9500])}
    nvml = SimpleNamespace(
        NVMLError=KeyError,
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID=millijoules.__getitem__,
        nvmlDeviceGetTotalEnergyConsumption=next,
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    sensor = power.sensor_for("GPU-b")
    assert sensor.joules(sensor.read(), sensor.read(), 1) == 7.5
    with pytest.raises(power.NoSensor, match="NVML gives no energy"):
        power.sensor_for("GPU-a")


def test_an_engine_that_overflows_fails_and_is_closed():
    closed = []
    engine = Engine(lambda trial: trial[0] * np.nan, close=lambda: closed.append(True))
    with pytest.raises(RunError, match="not finite"):
        measure.measure(engine, CPU, TRIALS, WORST, 1, 0.01, 0)
    assert closed


def test_costs_come_from_one_place_that_has_every_variant(measured, machine, request):
    names, board = ("Full", "S50"), {"platform": Platform("Orin", "TensorRT", ("fp16",)), "imported": True}
    here = [measured(0.5, name, "fp32", folded) for folded in (True, False) for name in names]
    request.getfixturevalue("jetson")
    there = [
        measured(seconds, name, "fp16", **board) for name, seconds in zip(names, (0.5, 0.25), strict=True)
    ]
    assert costs(here[:1] + there[1:], "eegnet", names) is None
    partly = costs(here + there[:1], "eegnet", names)
    assert partly.where.startswith("folded FP32 on a board") and not partly.energy
    assert costs(here + there, "eegnet", names).energy == pytest.approx({"Full": 7000, "S50": 3500})


def test_another_computer_is_no_jetson(machine):
    machine("proc", cpuinfo="processor\t: 0\nmodel\t\t: 17\nmodel name\t: Some CPU @ 3 GHz")
    assert (host.processor(), host.jetson_state()) == ("Some CPU @ 3 GHz", None)
