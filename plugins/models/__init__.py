"""Built-in models."""

import orbital_bench as ob
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.plugins.models.own.plugin import Own
from orbital_bench.plugins.models.shallow.plugin import Shallow
from orbital_bench.plugins.models.zoo.plugin import Braindecode


@ob.hookimpl
def register_models(register: ob.Register) -> None:
    # The first accelerator on offer is taken, so the one that suits any network goes last.
    for model in (EEGNet, Shallow, Braindecode, Own):
        register(model)
