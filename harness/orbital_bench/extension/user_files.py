"""Imports a Python file that the user named, so that it can import the files beside it.

Each folder becomes a package of its own. Two folders may then both have a `helper.py`, and a user's
`signal.py` does not replace the one that the libraries import.
"""

import builtins
import hashlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from orbital_bench.errors import InputError

PREFIX = "orbital_bench_folder_"

given: dict[Path, ModuleType] = {}
"""The files that the user has named as code to run. No suite or stored run adds to them."""


def import_file(path: Path) -> ModuleType:
    """Run the file, once."""
    path = path.resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"{path}: not a Python file")
    name = f"{_package_of(path.parent)}.{path.stem.replace('.', '-')}"
    if name in sys.modules:
        return sys.modules[name]
    loader = _Loader(name, str(path))
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(f"{path} failed to load: {error!r}") from error
    return module


def imported_as(name: str, importer: str) -> str:
    """The module that `import name` gives in the module `importer`. As in a script, a sibling comes first."""
    package, top = importer.partition(".")[0], name.partition(".")[0]
    if not package.startswith(PREFIX) or top == "orbital_bench":
        return name
    folder = Path(sys.modules[package].__path__[0])
    sibling = (folder / f"{top}.py").is_file() or (folder / top / "__init__.py").is_file()
    # A file that is named after the library that it wraps means the library.
    if sibling and importer != f"{package}.{top}":
        return f"{package}.{name}"
    if (top == folder.name or (folder / top).is_dir()) and not (top in sys.modules or find_spec(top)):
        return f"{package}.{name}" if (folder / top).is_dir() else package + name.removeprefix(top)
    return name


def _package_of(folder: Path) -> str:
    name = PREFIX + hashlib.sha256(bytes(folder)).hexdigest()[:12]
    if name not in sys.modules:
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        sys.modules[name].__path__.append(str(folder))
        if _SIBLINGS not in sys.meta_path:
            sys.meta_path.insert(0, _SIBLINGS)
        sys.meta_path.append(_LastResort(folder))
    return name


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    importer = (globals or {}).get("__name__", "")
    module = builtins.__import__(
        name if level else imported_as(name, importer), globals, locals, fromlist, level
    )
    # `import a.b` binds `a`.
    return module if fromlist or level else sys.modules[imported_as(name.partition(".")[0], importer)]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        """Never from `__pycache__`, which misses an edit of the same length within one second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _Siblings(MetaPathFinder):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        return _with_loader(PathFinder.find_spec(fullname, path)) if fullname.startswith(PREFIX) else None


class _LastResort(MetaPathFinder):
    """For `importlib.import_module("helper")`, which does not say who asks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, [str(self.folder)]) if path is None else None
        return _with_loader(spec) if spec and spec.origin else None


def _with_loader(spec: ModuleSpec | None) -> ModuleSpec | None:
    if spec and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _Loader(spec.name, spec.loader.path)
    return spec


_SIBLINGS = _Siblings()
