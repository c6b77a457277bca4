"""Built-in compressors."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.compressors.batch_norm import BatchNorm
from orbital_bench.plugins.compressors.pruning import Magnitude, Random
from orbital_bench.plugins.compressors.qat.plugin import QAT


@hookimpl
def register_compressors(register: Register) -> None:
    register(Magnitude)
    register(Random)
    register(QAT)
    register(BatchNorm)
