"""Built-in attacks."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.attacks.adapters import AutoAttack, Torchattacks
from orbital_bench.plugins.attacks.apgd import APGDCE, APGDDLR
from orbital_bench.plugins.attacks.fab import FAB
from orbital_bench.plugins.attacks.gradient_free import Noise, Square
from orbital_bench.plugins.attacks.margin import Margin
from orbital_bench.plugins.attacks.pgd import PGD
from orbital_bench.plugins.attacks.transfer import Transfer


@hookimpl
def register_attacks(register: Register) -> None:
    for attack in PGD, APGDCE, APGDDLR, FAB, Margin, Square, Noise, Transfer, Torchattacks, AutoAttack:
        register(attack)
