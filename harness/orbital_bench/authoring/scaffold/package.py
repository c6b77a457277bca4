"""Writes a working, tested package around one new plugin."""

import re
from pathlib import Path

import jinja2

from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.files import write_text


def write_package(kind: str, name: str, parent: Path) -> Path:
    """Returns the package's folder, which is new."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 50:
        raise InputError(
            f"{name!r}: name a plugin with up to 50 of a-z, 0-9 and inner hyphens, as in my-{kind}"
        )
    if taken := registry.installed().entries.get((kind, name)):
        raise InputError(f"the {kind} '{name}' is taken by {taken.origin}; choose another name")
    words = re.split("[-_]", name)
    project, module = "-".join(["orbital-bench", *words]), "_".join(["orbital_bench", *words])
    if (folder := parent / project).exists() or folder.is_symlink():
        raise InputError(f"{folder} exists; move it, or choose another name")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("orbital_bench.authoring", "scaffold"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # Ending in the kind, it is never a keyword.
    title = "".join(map(str.capitalize, words if words[-1] == kind else [*words, kind]))
    templates.globals.update(kind=kind, name=name, project=project, module=module, title=title)
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"src/{module}/__init__.py": f"{kind}.py",
        f"tests/test_{'_'.join(words)}.py": "test.py",
    }
    for path, template in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_text(folder / path, templates.get_template(f"{template}.jinja").render())
    return folder
