"""Find the worst inputs of a profiled decoder, export it, and measure the export."""

from collections.abc import Mapping
from typing import Any

import torch

from orbital_bench.analysis.measurements import Shipped
from orbital_bench.artefact import Artefact
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.board.engine import Graph
from orbital_bench.deploy.board.measure import measure
from orbital_bench.deploy.conversion import convert
from orbital_bench.deploy.export import metadata
from orbital_bench.deploy.settings import Profiling
from orbital_bench.robustness.judge import plain_outputs
from orbital_bench.robustness.margins import worst_case
from orbital_bench.robustness.threat import Threat
from orbital_bench.study.cell import Cell
from orbital_bench.study.measuring.readings import Job, Reading, accuracies, platform_as_planned
from orbital_bench.study.stages.tensors import decoder_on, exposed


def replay(inputs: Mapping[str, Artefact], device: str, cell: Cell, threat: Threat) -> Artefact:
    """An input that only just crosses the boundary is undone by rounding, so these go as far as they can."""
    fold = cell.fold(inputs)
    net, (x, y, electrodes) = (
        decoder_on(inputs["decoder"], device).net,
        exposed(fold.test, device, threat.at_electrodes),
    )
    worst = worst_case(net, x, y, threat.bound_to(fold.layout), cell.seed_for("replay"), electrodes)
    with torch.no_grad():
        on_clean, on_worst = (plain_outputs(net, trials).argmax(1).tolist() for trials in (x, worst.inputs))
    arrays = {"worst": worst.inputs.cpu().numpy()}
    if worst.changes is not None:
        arrays["changes"] = worst.changes.cpu().numpy()
    return Artefact(arrays, {"predictions": on_clean, "worst_predictions": on_worst})


def prepare(
    inputs: Mapping[str, Artefact], cell: Cell, export: dict[str, Any], backend: Backend
) -> tuple[Graph, Job]:
    """`export` has the `model`, the variant's `name`, the `precision`, and whether it is to be `folded`."""
    decoder, test = Decoder.from_artefact(inputs["decoder"]), cell.fold(inputs).test
    conversion = convert(decoder.net, torch.from_numpy(test.x), export["folded"])
    source = inputs["replay"].facts
    clean, replayed = accuracies(test.y, source["predictions"], source["worst_predictions"])
    shipped = Shipped(
        **export | {"folded": conversion.folded},
        subject=cell.subject,
        seed=cell.seed,
        nominal_macs=inputs["decoder"].facts["size"]["macs"],
        executed_macs=conversion.executed_macs(),
        source_clean=clean,
        source_replay=replayed,
    )
    graph = conversion.graph(shipped.precision, metadata(decoder), backend.takes_groups())
    return graph, Job(shipped=shipped, labels=test.y.tolist(), predictions=source["predictions"])


def profile(
    inputs: Mapping[str, Artefact],
    device: str,
    cell: Cell,
    export: dict[str, Any],
    backend: Backend,
    planned: dict[str, Any],
    method: dict[str, Any],
) -> Artefact:
    """`method` is the timing and the Jetson's state."""
    platform, profiling = platform_as_planned(backend, planned), Profiling(**method)
    graph, job = prepare(inputs, cell, export, backend)
    trials, worst = cell.fold(inputs).test.x, inputs["replay"].arrays["worst"]
    reading = Reading(**measure(backend.load(graph), platform, trials, worst, **profiling.timing()))
    return Artefact(facts=job.scored(reading, backend.spec(), profiling).model_dump(mode="json"))
