"""Built-in datasets."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.datasets.files.plugin import Files
from orbital_bench.plugins.datasets.moabb_sets import Moabb
from orbital_bench.plugins.datasets.physionet import Physionet
from orbital_bench.plugins.datasets.simulated import Simulated


@hookimpl
def register_datasets(register: Register) -> None:
    for dataset in (Files, Moabb, Physionet, Simulated):
        register(dataset)
