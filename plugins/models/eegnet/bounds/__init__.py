"""Certificates for EEGNet with ELU activations and mean pooling."""

from functools import partial
from typing import Any

import torch
from torch import nn

from orbital_bench.decoder.model import Verifier
from orbital_bench.plugins.models.eegnet.bounds.gram import gram_lags
from orbital_bench.plugins.models.eegnet.bounds.margins import EEGNetExpander
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.verification import rounding
from orbital_bench.plugins.models.verification.search import QuadraticVerifier

MAX_GRAM_ENTRIES = 2**27
"""Half a gigabyte. The default architecture needs a sixteenth of it for 4,000 samples."""


def verifier_for(net: Any) -> Verifier | None:
    if not rounding.computes_in_float32(net):
        return None
    net = rounding.cpu_copy(net)
    weights, sizes = fold(net, torch.float64), fold(rounding.majorant(net), torch.float64)
    activations = weights.activation1, weights.activation2
    if weights.max_pool or not all(type(layer) is nn.ELU and layer.alpha == 1 for layer in activations):
        return None
    lags = gram_lags(weights.temporal.shape[1], weights.pool1, weights.depthwise.shape[1])
    if max(weights.pointwise.shape) ** 2 * lags * weights.lengths(net.n_times)[2] > MAX_GRAM_ENTRIES:
        return None
    return QuadraticVerifier(partial(EEGNetExpander, weights, sizes), rounding.input_limit(net))
