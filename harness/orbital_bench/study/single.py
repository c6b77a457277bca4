"""One checkpoint on one set of trials: a confirmation with no study around it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from orbital_bench.data.inputs import as_arrays
from orbital_bench.data.layout import Layout
from orbital_bench.data.loading import load_trials
from orbital_bench.data.trials import Trials
from orbital_bench.errors import InputError
from orbital_bench.networks.checkpoint import read_weights, recorded_layout
from orbital_bench.networks.decoder import Decoder
from orbital_bench.networks.given import given_network
from orbital_bench.robustness.evaluation import evaluate
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.study.store import read_artefact
from orbital_bench.suite.document import Document, parse
from orbital_bench.suite.loader import validated
from orbital_bench.suite.schema import Setup


@dataclass(frozen=True)
class Evaluation:
    outcomes: Outcomes
    threat: str
    notes: tuple[str, ...]
    """How the trials were made, for the user to hold against how the decoder was trained."""


def evaluate_checkpoint(
    checkpoint: Path,
    files: tuple[str, ...],
    model: str | None,
    options: Mapping[str, Any],
    classes: str | None,
    overrides: Iterable[str],
    device: str,
) -> Evaluation:
    """With `classes`, the files are recordings to preprocess. Without, they are the decoder's very inputs."""
    written = {}
    if classes is not None:
        marks = parse(classes, "--classes", numbered=False).values
        written = {"dataset": {"name": "files", "path": list(files), "classes": marks}}
    setup = validated(Setup, Document(written, {(): "the command line"}), overrides)
    read_weights(checkpoint)  # A bad file is refused before the recordings are read.
    trained_on = recorded_layout(checkpoint)

    if classes is None:
        x, y, layout = _ready_inputs(files, trained_on)
        unit, notes = "the units of the file", ("The trials went to the decoder as they were stored.",)
        threat = setup.threat.bound_to(layout) if trained_on else setup.threat
    else:
        trials = _preprocessed(setup, trained_on)
        x, y, layout = trials.x, trials.y, trials.layout
        unit, notes = setup.preprocessing.unit, (_chain(setup, layout),)
        threat = setup.threat.bound_to(layout)

    if model is not None:
        net = given_network(model, options, checkpoint, layout)
    elif trained_on:
        net = Decoder.from_artefact(read_artefact(checkpoint)).net
    else:
        raise InputError(
            f"{checkpoint} holds only weights; name their network: --model EEGNet, or --model net.py:build"
        )
    outcomes = evaluate(net, x, y, threat=threat, attacks=setup.attacks, certify=setup.certify, device=device)
    return Evaluation(outcomes, f"{setup.threat.describe()}, on inputs in {unit}", notes)


def _preprocessed(setup: Setup, trained_on: Layout | None) -> Trials:
    parts = [
        load_trials(setup.dataset, subject, setup.preprocessing) for subject in setup.dataset.subject_names()
    ]
    return Trials.join([part.matched_to(trained_on or parts[0].layout) for part in parts])


def _ready_inputs(files: tuple[str, ...], trained_on: Layout | None) -> tuple[np.ndarray, np.ndarray, Layout]:
    if len(files) > 1 or not files[0].lower().endswith(".npz"):
        raise InputError("recordings need each class's event mark, as in --classes '{left: 769, right: 770}'")
    try:
        with np.load(files[0]) as stored:
            arrays = {name.lower(): name for name in stored.files}
            x, y = stored[arrays["x"]], stored[arrays["y"]]
    except (OSError, KeyError, ValueError, BadZipFile, EOFError) as error:
        raise InputError(
            f"{files[0]}: {error!r}; save it with numpy.savez(file, x=trials, y=labels)"
        ) from error
    x, y = as_arrays(x, y, trained_on)
    # Bare arrays have no names and no rate; only the counts reach the network.
    channels, classes = (tuple(map(str, range(count))) for count in (x.shape[1], max(2, int(y.max()) + 1)))
    return x, y, trained_on or Layout(channels=channels, samples=x.shape[2], rate=250, classes=classes)


def _chain(setup: Setup, layout: Layout) -> str:
    preprocessing = ", ".join(f"{key} {value}" for key, value in setup.preprocessing if value is not None)
    return (
        f"Preprocessing: {preprocessing}. Channels: {' '.join(layout.channels)}, at {layout.rate:g} Hz. "
        f"Outputs, in order: {', '.join(layout.classes)}. The decoder must have been trained on the same."
    )
