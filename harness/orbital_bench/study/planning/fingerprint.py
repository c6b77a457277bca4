"""Digests of the code and the files behind a result."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def library_versions(libraries: Iterable[str]) -> dict[str, str | None]:
    return {library: _version(library) for library in sorted(libraries)}


def code_identity(modules: Iterable[str], libraries: Iterable[str]) -> dict[str, str]:
    """What must be equal for two processes to compute the same thing, by module and by library."""
    versions = {library: f"{library} {version}" for library, version in library_versions(libraries).items()}
    return {module: source_digest(module) for module in modules} | versions


@cache
def source_digest(module: str) -> str:
    """A digest of a module and all that it imports, at any depth and however lazily, without running any.

    It follows imports within the harness and the module's own package. Others count by version.
    """
    packages = {"orbital_bench", module.partition(".")[0]}
    seen: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in seen and name.partition(".")[0] in packages and (path := _path_of(name)):
            seen[name], imports = _read(name, path)
            waiting += imports
    return hashlib.sha256("".join(sorted(seen.values())).encode()).hexdigest()


def forget_sources() -> None:
    """A long-lived process may plan again after an edit, and its new workers will run the new code."""
    source_digest.cache_clear()
    _read.cache_clear()


@cache
def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _path_of(module: str) -> Path | None:
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    package, _, name = module.rpartition(".")
    parent = _path_of(package) if package else None
    if parent is None or parent.name != "__init__.py":
        return None
    choices = (parent.with_name(name) / "__init__.py", parent.with_name(f"{name}.py"))
    return next((path for path in choices if path.is_file()), None)


@cache
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    source = path.read_bytes()
    digest = hashlib.sha256(source).hexdigest()
    # The harness's front page only points at other modules.
    if path.suffix != ".py" or module == "orbital_bench":
        return digest, []
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return digest, list(_imports(ast.parse(source), package))


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else None
        origin = ".".join(filter(None, [anchor, node.module]))
        yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)
