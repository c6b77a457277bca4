"""Built-in datasets."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.datasets.physionet import Physionet
from orbital_bench.plugins.datasets.simulated import Simulated


@hookimpl
def register_datasets(register: Register) -> None:
    register(Physionet)
    register(Simulated)
