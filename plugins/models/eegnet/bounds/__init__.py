"""Certificates for EEGNet with ELU activations and mean pooling."""

from functools import partial

import orbital_bench as ob
from orbital_bench.plugins.models.chain.description import Chain
from orbital_bench.plugins.models.eegnet.bounds.gram import gram_lags
from orbital_bench.plugins.models.eegnet.bounds.margins import EEGNetExpander
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.parts import parts_of
from orbital_bench.plugins.models.verification import rounding
from orbital_bench.plugins.models.verification.search import QuadraticVerifier

MAX_GRAM_ENTRIES = 2**27
"""Half a gigabyte. The default architecture needs a sixteenth of it for 4,000 samples."""


def verifier_for(chain: Chain) -> ob.Verifier | None:
    chain = rounding.precise(chain)
    weights, sizes = fold(parts_of(chain)), fold(parts_of(rounding.majorant(chain)))
    activations = weights.activation1, weights.activation2
    if weights.max_pool or not all((layer.kind, layer.parameter) == ("elu", 1) for layer in activations):
        return None
    lags = gram_lags(weights.temporal.shape[1], weights.pool1, weights.depthwise.shape[1])
    if max(weights.pointwise.shape) ** 2 * lags * weights.lengths(chain.samples)[2] > MAX_GRAM_ENTRIES:
        return None
    return QuadraticVerifier(partial(EEGNetExpander, weights, sizes), rounding.input_limit(chain))
