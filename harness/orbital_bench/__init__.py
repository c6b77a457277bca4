"""How far an EEG decoder can be compressed, how robust it stays, and what it costs on the device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orbital_bench.analysis.statistics import paired_test as paired_test
    from orbital_bench.authoring.contracts.checking import check_plugin as check_plugin
    from orbital_bench.data.dataset import Dataset as Dataset
    from orbital_bench.data.recording import Recording as Recording
    from orbital_bench.decoder.decoder import Compressor as Compressor
    from orbital_bench.decoder.model import Model as Model
    from orbital_bench.deploy.backend import Backend as Backend
    from orbital_bench.deploy.export import export as export
    from orbital_bench.errors import InputError as InputError
    from orbital_bench.extension.hooks import hookimpl as hookimpl
    from orbital_bench.robustness.attack import Attack as Attack
    from orbital_bench.robustness.evaluation import evaluate as evaluate
    from orbital_bench.running import run as run
    from orbital_bench.training.objective import Objective as Objective

# Names load on first use, so that importing the package costs no torch.
_HOMES = {
    "Attack": "robustness.attack",
    "Backend": "deploy.backend",
    "Compressor": "decoder.decoder",
    "Dataset": "data.dataset",
    "Model": "decoder.model",
    "Objective": "training.objective",
    "InputError": "errors",
    "Recording": "data.recording",
    "check_plugin": "authoring.contracts.checking",
    "evaluate": "robustness.evaluation",
    "export": "deploy.export",
    "hookimpl": "extension.hooks",
    "paired_test": "analysis.statistics",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
