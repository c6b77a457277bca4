"""How far an EEG decoder can be compressed, how robust it stays, and what it costs on the device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orbital_bench.analysis.statistics import paired_test as paired_test
    from orbital_bench.data.recording import Recording as Recording
    from orbital_bench.deploy.export import export as export
    from orbital_bench.errors import InputError as InputError
    from orbital_bench.extension.contracts.checking import check_plugin as check_plugin
    from orbital_bench.extension.hooks import hookimpl as hookimpl
    from orbital_bench.extension.kinds.attack import Attack as Attack
    from orbital_bench.extension.kinds.backend import Backend as Backend
    from orbital_bench.extension.kinds.compressor import Compressor as Compressor
    from orbital_bench.extension.kinds.dataset import Dataset as Dataset
    from orbital_bench.extension.kinds.model import Model as Model
    from orbital_bench.extension.kinds.objective import Objective as Objective
    from orbital_bench.robustness.evaluation import evaluate as evaluate
    from orbital_bench.study.run import run as run

# Names load on first use, so that importing the package costs no torch.
_HOMES = {
    "Attack": "extension.kinds.attack",
    "Backend": "extension.kinds.backend",
    "Compressor": "extension.kinds.compressor",
    "Dataset": "extension.kinds.dataset",
    "Model": "extension.kinds.model",
    "Objective": "extension.kinds.objective",
    "InputError": "errors",
    "Recording": "data.recording",
    "check_plugin": "extension.contracts.checking",
    "evaluate": "robustness.evaluation",
    "export": "deploy.export",
    "hookimpl": "extension.hooks",
    "paired_test": "analysis.statistics",
    "run": "study.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
