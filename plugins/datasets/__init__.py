"""Built-in datasets."""

import orbital_bench as ob
from orbital_bench.plugins.datasets.files.plugin import Files
from orbital_bench.plugins.datasets.moabb_sets import Moabb
from orbital_bench.plugins.datasets.physionet import Physionet
from orbital_bench.plugins.datasets.simulated import Simulated


@ob.hookimpl
def register_datasets(register: ob.Register) -> None:
    for dataset in (Files, Moabb, Physionet, Simulated):
        register(dataset)
