"""A backend gives the exported network's logits, at each precision that it offers, or a whole decoder's."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from orbital_bench.authoring.contracts import samples
from orbital_bench.authoring.contracts.clauses import Absent, require
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.decoder.decoder import Compressor
from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.c.program import c_program
from orbital_bench.deploy.conversion import TOLERANCE, Conversion, convert
from orbital_bench.deploy.emulator import Emulator
from orbital_bench.errors import InputError
from orbital_bench.extension import registry

# TF32, which a GPU may use for FP32, keeps ten bits.
ALLOWED = {**TOLERANCE, "fp32": 2e-3}


def contract(backend: Backend) -> Iterator[str]:
    try:
        platform = backend.platform()
    except InputError as error:
        raise Absent(str(error)) from error
    if platform.stand_in:
        raise Absent(f"{platform.runtime} is only an imitation")
    require(platform.device and platform.runtime and platform.precisions, "`platform` leaves a field empty")
    if isinstance(backend, Emulator):
        yield from _emulates(backend)
        return
    for precision in platform.precisions:
        require(precision in ALLOWED, f"it offers {precision!r}; choose from {', '.join(ALLOWED)}")
        conversion = _conversion(quantised=precision == "int8")
        probes, expected = conversion.probes.copy(), conversion.expected
        with closing(backend.load(conversion.graph(precision))) as engine:
            answers = [np.array(engine.infer(probe[None])) for probe in probes]
        require(np.array_equal(probes, conversion.probes), "it writes to the trial that it is given")
        shapes = {one.shape for one in answers}
        require(shapes == {expected[:1].shape}, "`infer` must return (1, classes) logits")
        gap = np.abs(np.concatenate(answers) - expected).max() / np.abs(expected).max()
        require(gap <= ALLOWED[precision], f"its {precision} logits are off by {gap:.2%} of the largest")
        yield f"computes in {precision}"


def _emulates(backend: Emulator) -> Iterator[str]:
    front_end = FrontEnd(preprocessing=Preprocessing(causal=True, start=0), rate=samples.LAYOUT.rate)
    decoder = replace(samples.eegnet(), front_end=front_end)
    program = c_program(decoder, backend.hop)
    signals = samples.trials(2, (len(program.channels), program.samples + program.hop)).numpy()
    expected = np.concatenate([decoder.predict(signal, [program.hop]) for signal in signals])
    with backend.build(program) as firmware:
        logits, counts = firmware.decide(signals), [firmware.count(signals[0]) for _ in range(2)]
    require(np.shape(logits) == expected.shape, "`decide` must return (signals, classes) logits")
    gap = np.abs(logits - expected).max() / np.abs(expected).max()
    require(gap <= ALLOWED["fp32"], f"its logits are off by {gap:.2%} of the largest")
    yield "computes the whole decoder"
    require(counts[0] == counts[1], "it counts the same signal differently each time")
    yield "repeats its counts"


@cache
def _conversion(quantised: bool) -> Conversion:
    decoder, x = samples.eegnet(), samples.trials(4)
    if quantised:
        torch.manual_seed(0)
        decoder = registry.create(Compressor, "qat").compress(decoder, 0, x)
    return convert(decoder.net, x, folded=True)
