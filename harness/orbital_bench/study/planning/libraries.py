"""The installed libraries, which count in a key by their versions and not by their source."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from orbital_bench.study.planning.sources import HARNESS, locate


def library_versions(libraries: Iterable[str]) -> dict[str, str | None]:
    return {library: _installed(library)[0] for library in sorted(map(_normalised, libraries))}


@cache
def distributions_of(package: str) -> tuple[str, ...] | None:
    """Those whose versions stand for a top-level module, or None if its source must count.

    That is so for plugins, and for all that can change under one version: an editable package, a loose file.
    """
    if not package or package in sys.stdlib_module_names:
        return ()
    path, folders = locate(package)
    found: list[str] = []
    for place in {Path(one).parent for one in folders or filter(None, [path])}:
        owners = [record.name.partition("-")[0] for record in _records(place).get(package, ())]
        # Debian's packages and some of conda's do not list their files.
        if not owners and place.name.endswith("-packages") and _installed(package)[0]:
            owners = [package]
        if not owners or any(metadata.distribution(one).entry_points.select(group=HARNESS) for one in owners):
            return None
        found += owners
    return tuple(found)


def with_requirements(libraries: Iterable[str]) -> set[str]:
    """Also all that they require, as numba does llvmlite."""
    found, waiting = set(), list(libraries)
    while waiting:
        if (library := _normalised(waiting.pop())) not in found:
            found.add(library)
            waiting += _installed(library)[1]
    return found


def forget_libraries() -> None:
    for cached in (distributions_of, _records, _installed):
        cached.cache_clear()


@cache
def _records(place: Path) -> dict[str, list[Path]]:
    """Who installed each top-level module there. `packages_distributions` is far slower."""
    owners = defaultdict(list)
    for record in place.glob("*.dist-info/RECORD"):
        for package in set(re.findall(r"^\w+(?=[/.])", record.read_text(encoding="utf-8"), re.MULTILINE)):
            owners[package].append(record.parent)
    return owners


@cache
def _installed(library: str) -> tuple[str | None, list[str]]:
    """Its version and what it requires, from one reading of its metadata."""
    try:
        fields = metadata.metadata(library)
    except metadata.PackageNotFoundError:
        return None, []
    lines = fields.get_all("Requires-Dist") or metadata.requires(library) or []
    always = (line for line in lines if not re.search(r";.*\bextra\b", line))
    return fields["Version"], [re.split(r"[^\w.-]", line)[0] for line in always]


def _normalised(library: str) -> str:
    return re.sub(r"[-_.]+", "-", library.lower())
