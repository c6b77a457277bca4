"""Count what a decoder's C costs on an emulated processor, and score its answers."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from orbital_bench.analysis.measurements import Emulation
from orbital_bench.artefact import Artefact
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy import emulation
from orbital_bench.deploy.emulator import Emulator
from orbital_bench.errors import InputError
from orbital_bench.study.cell import Cell
from orbital_bench.study.measuring.readings import accuracies, platform_as_planned


def emulate(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    model: str,
    name: str,
    backend: Emulator,
    planned: dict[str, Any],
) -> Artefact:
    """Only the network itself tells whether C can express it. If not, the result is a `note` saying why."""
    platform = platform_as_planned(backend, planned)
    decoder, test = Decoder.from_artefact(inputs["decoder"]), cell.fold(inputs).test
    try:
        counts = emulation.count(backend, decoder, test)
    except InputError as error:
        note = f"{model} {name} is not counted on the {platform.device}: {error}."
        return Artefact(facts={"model": model, "name": name, "note": note})
    changes = inputs["replay"].arrays["changes"] if "replay" in inputs else None
    own, source = emulation.logits(backend, decoder, test, changes)
    (clean, replay), (source_clean, source_replay) = (
        accuracies(test.y, one[:, 0].argmax(1), one[:, -1].argmax(1)) for one in (own, source)
    )
    row = Emulation(
        **dict(counts),
        model=model,
        name=name,
        subject=cell.subject,
        seed=cell.seed,
        backend=backend.spec(),
        device=platform.device,
        runtime=platform.runtime,
        recorded=datetime.now(UTC),
        trials=len(test),
        agreement=np.equal(own[:, 0].argmax(1), source[:, 0].argmax(1)).mean(),
        logit_error=np.abs(own - source).max() / (np.abs(source).max() or 1),
        clean=clean,
        source_clean=source_clean,
        replay=None if changes is None else replay,
        source_replay=None if changes is None else source_replay,
    )
    return Artefact(facts=row.model_dump(mode="json"))
