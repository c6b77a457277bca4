"""Digests of the code and the files behind a result."""

import hashlib
import importlib
import inspect
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry
from orbital_bench.extension.user_files import PREFIX
from orbital_bench.study.planning.libraries import (
    distributions_of,
    forget_libraries,
    library_versions,
    with_requirements,
)
from orbital_bench.study.planning.sources import (
    ALWAYS,
    HARNESS,
    OFFERS,
    Part,
    locate,
    packages_above,
    parts_of,
)


@dataclass(frozen=True)
class Code:
    """What must be equal for two processes to compute the same thing."""

    sources: Mapping[str, str]
    """A digest for each module that counts by its source."""
    libraries: Mapping[str, str | None]
    """The version of each distribution that those import or list."""

    @cached_property
    def digest(self) -> str:
        """It also covers the distributions that the libraries require."""
        versions = library_versions(with_requirements(self.libraries))
        installed = [f"{name} {version}" for name, version in versions.items() if version]
        return _digest([*sorted(self.sources.values()), *installed])


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_digest(module: str) -> str:
    return _digest(sorted(code_of(frozenset([module]), frozenset()).sources.values()))


def code_of(modules: frozenset[str], libraries: frozenset[str]) -> Code:
    """These modules and all that they import, at any depth and however lazily, without running any.

    Code that asks for a verifier, an accelerator or a deployable graph asks every model that offers one,
    so those count too.
    """
    return _code_of(modules, libraries, tuple(registry.of_kind(Model).values()))


def forget_sources() -> None:
    """A long-lived process may plan again after an edit, and its new workers will run the new code."""
    importlib.invalidate_caches()
    _code_of.cache_clear()
    _parts.cache_clear()
    forget_libraries()


@cache
def _code_of(roots: frozenset[str], listed: frozenset[str], models: tuple[type[Model], ...]) -> Code:
    offering = {offer: [model for model in models if _offers(model, offer)] for offer in OFFERS}
    own_packages = {_top(module) for module in roots}
    modules = {*roots, *(above for root in roots if _top(root) != HARNESS for above in packages_above(root))}
    libraries, names, used = set(listed), {ALWAYS}, set()
    digests: dict[str, list[str]] = defaultdict(list)
    variables: dict[str, set[str]] = defaultdict(set)
    while new := {
        (module, name): part
        for module in modules
        if _top(module) in own_packages or distributions_of(_top(module)) is None
        for name, part in _parts(module).items()
        if (name in names or name in variables[module]) and (module, name) not in used
    }:
        used |= set(new)
        for (module, name), part in new.items():
            digests[module].append(f"{name} {part.digest}")
            modules |= part.imports
            names |= part.names
            variables[module] |= part.variables
        for model in (model for offer in names & set(OFFERS) for model in offering[offer]):
            modules |= registry.modules_of(model)
            libraries |= set(model.libraries)
    for top in set(map(_top, modules)) - own_packages:
        libraries |= set(distributions_of(top) or ())
    # The first offer is taken, so their order matters.
    for offer in names & set(OFFERS):
        digests[f"the models that offer `{offer}`"] = [" ".join(model.name for model in offering[offer])]
    sources = {module: _digest([_portable_name(module), *sorted(parts)]) for module, parts in digests.items()}
    return Code(sources, library_versions(libraries))


def _portable_name(module: str) -> str:
    """A plugin file may be moved and renamed, with the files beside it."""
    if not module.startswith(PREFIX):
        return module
    return "" if locate(module)[0] in registry.installed().files else module.partition(".")[2]


def _offers(model: type[Model], offer: str) -> bool:
    return inspect.getattr_static(model, offer) is not vars(Model)[offer]


@cache
def _parts(module: str) -> dict[str, Part]:
    path = locate(module)[0]
    if path is not None and path.is_file():
        return parts_of(module, path)
    # As in a notebook. Nothing tells whether its code has changed, so it counts as changed.
    return {ALWAYS: Part(uuid.uuid4().hex)} if module == "__main__" else {}


def _top(module: str) -> str:
    return module.partition(".")[0]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
