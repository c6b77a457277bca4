"""Built-in objectives."""

import orbital_bench as ob
from orbital_bench.plugins.objectives.adversarial import PGDTraining, Trades
from orbital_bench.plugins.objectives.clean import Clean


@ob.hookimpl
def register_objectives(register: ob.Register) -> None:
    register(Clean)
    register(Trades)
    register(PGDTraining)
