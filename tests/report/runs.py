"""Run folders with invented outcomes, so that a report can be tested without training anything."""

from dataclasses import replace

import numpy as np

from orbital_bench.analysis.measurements import Emulation, Measurement, Spread
from orbital_bench.artefact import Artefact
from orbital_bench.data.layout import Layout
from orbital_bench.data.trials import Trials
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.running import plan_of
from orbital_bench.seeds import seed_from
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring import hardware
from orbital_bench.study.provenance import manifest_of

TRIALS = 200
LAYOUT = {"channels": ["C3", "C4"], "samples": 450, "rate": 100, "classes": ["<i>left", "right"]}


def one_model(name="eegnet", **study):
    """Overrides that leave one small model."""
    study = {"architecture": "eegnet", "widths": [25, 50], "random_control": [], "comparisons": [], **study}
    return {"models": {"eegnet": None, "shallow": None} | {name: {**study, "qat": None}}}


def steady(variant, stage, subject):
    """Counts of correct and of robust trials. S25 is a little more robust than Full, and S50 much worse."""
    loss = 30 * (variant.target >= 50)
    return 160 + subject - loss, 80 + 2 * subject + (subject + 1) * (variant.recovery == "TRADES") - loss


def invent_run(path, overrides, counts=steady, certified=True, unfinished=lambda task: False, radii=False):
    defaults = {"seeds": [1], "dataset.subjects": list(range(1, 10)), "profiling": None}
    defaults["report.examine"] = {"radii": radii, "faults": False, "sensitivity": False}
    plan = plan_of("orbital-simulated", None, defaults | overrides)
    plan.examine(variant for variant in plan.variants if variant.contends)
    manifest = manifest_of(plan, "cpu")
    # One file for each name, also where two tasks compute the same.
    manifest = manifest.model_copy(update={"tasks": {name: str(n) for n, name in enumerate(plan.tasks)}})
    run = RunFolder(path)
    path.mkdir(exist_ok=True)
    run.begin(manifest)
    variants = {(variant.model, variant.name): variant for variant in plan.variants}
    for name, task in plan.tasks.items():
        stage, _, rest = name.partition("/")
        if stage == "trials":
            artefact = _trials(rest).to_artefact()
        elif stage in ("split", "build"):
            places = [("2", "1", 5.0 * trial) for trial in range(TRIALS)]
            sizes = {"train": 300, "validation": 60, "test": TRIALS}
            facts = {"trials": sizes, "layout": LAYOUT, "microvolts": 10.0, "test": places}
            artefact = Artefact(facts=facts | {"training_classes": [150, 150]})
        elif stage == "step":
            artefact = Artefact()
        else:
            model, variant_name, subject, _ = rest.rsplit("/", 3)
            variant = variants[model, variant_name]
            counted = "confirm" if stage in ("diagnose", "radii") else stage
            correct, robust = counts(variant, counted, plan.subjects.index(subject))
            if stage == "decoder":
                size = {"parameters": 200 * sum(variant.widths), "macs": 500_000 * sum(variant.widths)}
                artefact = Artefact(facts={"size": size, "layout": LAYOUT})
            elif stage == "diagnose":
                artefact = _diagnosis(correct, robust, **task.options)
            elif stage == "radii":
                outcomes = _outcomes(correct, robust, certified)
                artefact = _with_radii(outcomes, robust, plan.suite.threat.eps).to_artefact()
            else:
                artefact = _outcomes(correct, robust, certified).to_artefact()
        if not unfinished(name):
            run.store.write(manifest.tasks[name], artefact)
    return run


def _trials(subject):
    rank, noise = np.arange(20), np.random.default_rng(seed_from(subject)).normal(size=(20, 16))
    days = np.where(rank < 10, "1", "2")
    signatures = noise / np.linalg.norm(noise, axis=1, keepdims=True)
    x, onsets = noise[:, None].astype("f4"), rank * LAYOUT["samples"]
    return Trials(x, rank % 2, days, days, onsets, signatures, Layout(**LAYOUT), 10.0)


def _outcomes(correct, robust, certified):
    rank = np.arange(TRIALS)
    labels = rank % 2
    return Outcomes(
        labels=labels,
        predictions=np.where(rank < correct, labels, 1 - labels),
        survived={"pgd": rank < min(robust + 4, correct), "fab": rank < robust},
        certified=rank < robust - 10 if certified else None,
    )


def _with_radii(outcomes, robust, eps):
    """They halve every 40 trials."""
    breaking = outcomes.clean * eps * 2 ** ((robust - 0.5 - np.arange(TRIALS)) / 40)
    safe = None if outcomes.certified is None else breaking * 2**-0.25
    return replace(outcomes, breaking_radius=breaking, safe_radius=safe)


def _diagnosis(correct, robust, example, **_):
    rank = np.arange(TRIALS)
    arrays = {
        "margins": (robust - 0.5 - rank) / 50,
        "gradient_rms": np.full(TRIALS, 0.3 / correct),
    }
    if example:
        clean = np.random.default_rng(0).normal(size=(2, LAYOUT["samples"]))
        arrays |= {
            "example/signals": np.array([clean, clean + 0.005 * np.sign(clean)]),
            "example/trial": np.array([robust]),
            "example/answers": np.array([0, 1]),
        }
    return Artefact(arrays, {"steps": 4})


def add_measurements(run, model, latencies, watts=None):
    """`latencies` are in milliseconds, by variant and precision."""
    blank = dict.fromkeys(["power_source", "unmetered", "jetson"])
    blank |= dict.fromkeys(["nominal_macs", "executed_macs", "trials", "seed", "throughput", "seconds"], 1)
    blank |= dict.fromkeys(["source_clean", "source_replay", "agreement", "clean", "replay"], 0.5)
    blank |= {"backend": {"name": "invented"}, "sensor": {}, "engine": {}, "departures": (), "runs": 5}
    blank |= {"device": "A board", "runtime": "a runtime", "imported": True, "folded": True, "subject": "1"}
    rows = [
        Measurement(
            **blank,
            recorded="2020-01-01T00:00:00Z",
            model=model,
            name=name,
            precision=precision,
            latency_ms=Spread(mean=latency, sd=0.002),
            p50_ms=latency,
            p99_ms=latency,
            power_w=watts and Spread(mean=watts, sd=0.1),
            energy_mj=watts and Spread(mean=watts * latency, sd=0.02),
        )
        for (name, precision), latency in latencies.items()
    ]
    hardware.add(run, rows)


def add_counts(run, model, counts, hop=32):
    """`counts` are instructions a second and bytes of RAM, by variant."""
    blank = dict.fromkeys(["per_window", "per_call", "stack", "trials", "seed"], 1)
    blank |= dict.fromkeys(
        ["source_clean", "source_replay", "agreement", "clean", "replay", "logit_error"], 0.5
    )
    blank |= {"backend": {"name": "invented"}, "device": "chip", "runtime": "a compiler", "subject": "1"}
    blank |= {"recorded": "2020-01-01T00:00:00Z", "model": model, "hop": hop, "rate": hop, "flash": 20_000}
    rows = [Emulation(**blank, name=name, per_decision=work, ram=ram) for name, (work, ram) in counts.items()]
    hardware.add(run, rows)
