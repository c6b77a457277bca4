"""Imitates another processor, to see whether rounding decides a trial's outcome.

Processors add in other orders, so logits differ in their last bits. That can tip a tie or a bound, and it
sends an attack along another path. Changing the last bits of the weights does the same.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch

from orbital_bench.decoder.copying import copy_of
from orbital_bench.leaderboard.cases import Case
from orbital_bench.seeds import seed_from

DRAWS = 4
RELATIVE_CHANGE = 1e-6


def rounded_otherwise(case: Case, aligned: bool) -> Iterator[Case]:
    """Copies of the case. Each change is also tried with the other sign, so that a tie tips both ways."""
    for draw in range(DRAWS):
        for sign in (1, -1):
            net, generator = copy_of(case.decoder.net), torch.Generator().manual_seed(draw)
            for weight in net.state_dict().values():
                if weight.is_floating_point():
                    weight += sign * RELATIVE_CHANGE * weight * torch.randn(weight.shape, generator=generator)
            # A trial's bits seed its random starts, and alignment's matrix product changes those bits.
            seed = seed_from(case.attack_seed, draw, sign) if aligned else case.attack_seed
            yield replace(case, decoder=replace(case.decoder, net=net), attack_seed=seed)
