"""Which of braindecode's ShallowConvNet's layers share their channels."""

from typing import Any

from torch import Tensor

import orbital_bench as ob
from orbital_bench.plugins.models.groups import Group, by_makers_and_readers
from orbital_bench.plugins.models.pruning import pruned
from orbital_bench.plugins.models.shallow.plugin import CLASSIFIER, SPATIAL, TEMPORAL

GROUPS = (
    Group(0, [TEMPORAL], [SPATIAL], importance=by_makers_and_readers),
    Group(1, [SPATIAL, "bnorm"], [CLASSIFIER], importance=by_makers_and_readers, logarithmic=True),
)


def kept_weights(net: Any, temporal: int, spatial: int, choose: ob.Choose) -> dict[str, Tensor]:
    """The state of `net` with that many temporal and spatial filters."""
    full = net.n_filters_time, net.n_filters_spat
    return pruned(net, GROUPS, full, (temporal, spatial), choose).state_dict()
