"""A backend gives the exported network's logits, at each precision that it offers."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache

import numpy as np
import torch

from orbital_bench.authoring.contracts import samples
from orbital_bench.authoring.contracts.clauses import Absent, require
from orbital_bench.decoder.decoder import Compressor
from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.conversion import TOLERANCE, Conversion, convert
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


@cache
def _conversion(quantised: bool) -> Conversion:
    decoder, x = samples.eegnet(), samples.trials(4)
    if quantised:
        torch.manual_seed(0)
        decoder = registry.create(Compressor, "qat").compress(decoder, 0, x)
    return convert(decoder.net, x, folded=True)
