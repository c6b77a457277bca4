"""Built-in objectives."""

import orbital_bench as ob
from orbital_bench.plugins.objectives.clean import Clean
from orbital_bench.plugins.objectives.pgd_training import PGDTraining
from orbital_bench.plugins.objectives.trades import Trades


@ob.hookimpl
def register_objectives(register: ob.Register) -> None:
    register(Clean)
    register(Trades)
    register(PGDTraining)
