"""Find the fastest way to compute a network, and trust it only once it gives the network's answers."""

import torch
from torch import Tensor, nn

from orbital_bench.extension import registry
from orbital_bench.extension.kinds.model import Model
from orbital_bench.networks.accelerator import Accelerator

# Relative to the largest logit. Rounding stays near 1e-6, and a different function lands far above.
TOLERANCE = 1e-3


def fast_path(net: nn.Module, x: Tensor) -> Accelerator:
    """The first accelerator on offer that agrees with `net` on the first trials of `x`, else the plain one."""
    plain = Accelerator(net)
    for model in registry.of_kind(Model).values():
        offered = model.accelerator(net)
        if offered is not None and _agree(offered, plain, x[:2]):
            return offered
    return plain


@torch.no_grad()
def _agree(offered: Accelerator, plain: Accelerator, x: Tensor) -> bool:
    logits, expected = offered.frozen()(x), plain.frozen()(x)
    if logits.shape != expected.shape:
        return False
    return bool((logits - expected).abs().max() <= TOLERANCE * expected.abs().max())
