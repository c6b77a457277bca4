"""Built-in models."""

from orbital_bench.extension.hooks import Register, hookimpl
from orbital_bench.plugins.models.eegnet.plugin import EEGNet
from orbital_bench.plugins.models.shallow.plugin import Shallow
from orbital_bench.plugins.models.zoo.plugin import Braindecode


@hookimpl
def register_models(register: Register) -> None:
    # The first accelerator on offer is taken, so the one that suits any network goes last.
    for model in (EEGNet, Shallow, Braindecode):
        register(model)
