"""Built-in objectives."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.objectives.clean import Clean
from orbital_bench.plugins.objectives.pgd_training import PGDTraining
from orbital_bench.plugins.objectives.trades import Trades


@hookimpl
def register_objectives(register: Register) -> None:
    register(Clean)
    register(Trades)
    register(PGDTraining)
