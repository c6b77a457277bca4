"""Built-in compressors."""

import orbital_bench as ob
from orbital_bench.plugins.compressors.batch_norm import BatchNorm
from orbital_bench.plugins.compressors.pruning import Magnitude, Random
from orbital_bench.plugins.compressors.qat.plugin import QAT


@ob.hookimpl
def register_compressors(register: ob.Register) -> None:
    register(Magnitude)
    register(Random)
    register(QAT)
    register(BatchNorm)
