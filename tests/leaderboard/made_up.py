"""Boards and entries with outcomes chosen by hand, and packed without the code under test."""

import base64
import hashlib
import json

TRIALS = 40
SUBJECTS = tuple("1234567")
SEEDS = (1, 48)
ATTACKS = {
    "pgd": {"name": "pgd", "steps": 100, "restarts": 10, "step_size": 0.25},
    **{name: {"name": name, "steps": 100, "restarts": 1} for name in ("apgd-ce", "apgd-dlr", "fab")},
}
LABELS = [trial % 2 for trial in range(TRIALS)]


def bits(values):
    number = int("".join(str(int(value)) for value in values), 2)
    return base64.b64encode(number.to_bytes(TRIALS // 8)).decode()


def first(count):
    return bits(trial < count for trial in range(TRIALS))


def conditions(simulated=False):
    return {
        "dataset": {"name": "simulated" if simulated else "made-up"},
        "data_sha256": "0" * 64,
        "simulated": simulated,
        "preprocessing": {},
        "split": {},
        "threat": {"eps": 0.005},
        "classes": ["left", "right"],
        "labels": {subject: {"trials": TRIALS, "packed": bits(LABELS)} for subject in SUBJECTS},
    }


def board(title="Made up", baseline=None, simulated=False):
    return {
        "format": 1,
        "title": title,
        "caveats": [],
        "conditions": conditions(simulated),
        "seeds": list(SEEDS),
        "attacks": json.loads(json.dumps(ATTACKS)),
        "baseline": baseline,
    }


def entry(variant="Full", clean=32, union=20, model="net", parameters=1000, simulated=False):
    """The first `clean` trials are right and the first `union` survive FAB; the others break one fewer.

    `union` may be a number for each subject.
    """
    unions = union if isinstance(union, list) else [union] * len(SUBJECTS)
    return {
        "format": 1,
        "model": model,
        "variant": variant,
        "by": None,
        "parameters": parameters,
        "macs": 1000 * parameters,
        "conditions": conditions(simulated),
        "attacks": json.loads(json.dumps(ATTACKS)),
        "notes": [],
        "provenance": {"machine": {"cores": 2}},
        "results": {
            subject: {
                str(seed): {
                    "checkpoint": hashlib.sha256(f"{model} {variant} {subject} {seed}".encode()).hexdigest(),
                    "predictions": bits(label ^ (trial >= clean) for trial, label in enumerate(LABELS)),
                    "survived": {name: first(min(clean, left + (name != "fab"))) for name in ATTACKS},
                    "certified": first(left // 2),
                    "flags": [],
                    "reliable": True,
                }
                for seed in SEEDS
            }
            for subject, left in zip(SUBJECTS, unions, strict=True)
        },
    }


def costs(per_decision):
    """At five decisions a second."""
    place = {"backend": {"name": "cortex-m"}, "core": "Cortex-M4F", "tools": "GCC 14, QEMU 10"}
    return place | {"hop": 32, "rate": 160, "per_decision": per_decision, "ram": 9000, "flash": 20_000}


def write(folder, entries, name="made-up", content=None):
    files = {f"entries/{name}/{stem}.json": one for stem, one in entries.items()}
    for path, one in {f"boards/{name}.json": content or board(), **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(json.dumps(one), encoding="utf-8")
