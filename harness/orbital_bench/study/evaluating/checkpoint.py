"""Confirm a run's decoder, or a network with the user's weights."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from orbital_bench.decoder.checkpoint import read_weights
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.given import given_network, unchecked_layers
from orbital_bench.errors import InputError
from orbital_bench.robustness.evaluation import Evaluation, evaluate
from orbital_bench.study import decoders
from orbital_bench.study.evaluating.given_trials import GivenTrials, read_given


def evaluate_checkpoint(
    checkpoint: Path | decoders.StoredDecoder,
    files: tuple[str, ...],
    model: str | None,
    options: Mapping[str, Any],
    classes: str | None,
    overrides: Iterable[str],
    device: str,
    *,
    radii: bool = False,
    faults: bool = False,
    sensitivity: bool = False,
) -> tuple[Evaluation, GivenTrials]:
    stored = decoders.in_file(checkpoint) if isinstance(checkpoint, Path) else checkpoint
    path = checkpoint if isinstance(checkpoint, Path) else checkpoint.path
    if stored is None:
        read_weights(path)  # A bad file is refused before the recordings are read.
    if stored is None and model is None:
        raise InputError(
            f"{path} holds only weights; name their network: --model EEGNet, or --model net.py:build"
        )
    if options and model is None:
        raise InputError(f"--option goes with --model; {path} brings its own network")
    given = read_given(files, classes, tuple(overrides), stored, origins=faults or sensitivity)
    trials, setup = given.trials, given.setup

    if not given.preprocessed and (faults or setup.threat.at_electrodes):
        raise InputError(
            f"{'--faults' if faults else 'a radius with a unit'} acts at the electrodes, but these files "
            "hold the network's inputs; give the recordings, and for bare weights their --classes and "
            "--set preprocessing=…"
        )
    if sensitivity and not given.rate_known:
        raise InputError("--sensitivity needs the sampling rate; give it with --set dataset.rate=…")

    if stored and model is None:
        net = Decoder.from_artefact(stored.artefact).net
    else:
        net = given_network(str(model), options, path, trials.layout)
    if stored and model:
        Decoder.from_artefact(stored.artefact).refuse_other_network(net, torch.from_numpy(trials.x[:8]), path)
    if given.classes_named:
        _require_a_class_for_each_output(net, given)
    threat = setup.threat
    # `evaluate` binds it to recordings, and indices of a decoder's kept channels must not be mapped twice.
    if not given.preprocessed and (given.rate_known or trials.layout.chosen_from):
        threat = threat.bound_to(trials.layout)
    if not given.preprocessed and stored is None:
        threat.check_unit(trials.x, chosen="eps" in setup.threat.model_fields_set)
    # Recordings bring their channels, their rate and their front end.
    x, y = (trials, None) if given.preprocessed else (trials.x, trials.y)
    outcomes = evaluate(
        net,
        x,
        y,
        threat=threat,
        attacks=setup.attacks,
        certify=setup.certify,
        device=device,
        rate=trials.layout.rate if given.rate_known else None,
        channels=trials.layout.channels,
        radii=radii,
        faults=setup.faults if faults else False,
        sensitivity=sensitivity,
    )
    unequal = stored.artefact.facts.get("trained_on_unequal") if stored else None
    assumed = () if stored or ":" in str(model) else unchecked_layers(net)
    return replace(outcomes, trained_on_unequal=unequal, notes=(*assumed, *outcomes.notes)), given


def _require_a_class_for_each_output(net: nn.Module, given: GivenTrials) -> None:
    classes = given.trials.layout.classes
    outputs = len(classes)
    with suppress(Exception), torch.no_grad():  # `evaluate` explains a network that fails.
        _, outputs = net(torch.from_numpy(given.trials.x[[0, -1]])).shape
    if outputs != len(classes) and outputs > 1:
        raise InputError(
            f"the network has {outputs} outputs, so {', '.join(classes)} cannot be matched to them; give "
            "--classes one class for each, and write one that these files lack as `tongue: []`"
        )
