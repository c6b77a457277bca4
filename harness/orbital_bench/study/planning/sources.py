"""Reads a module without running it: a digest of its code, what it imports, and the names that it uses."""

import ast
import hashlib
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orbital_bench.decoder.model import Model
from orbital_bench.extension.user_files import imported_as

HARNESS = "orbital_bench"
ALWAYS = ""
"""The name of the part of a module that counts wherever the module is imported."""
OFFERS = tuple(name for name, method in vars(Model).items() if isinstance(method, classmethod))
"""What every model is asked for, whatever the network: `verifier` and the like."""
IMPORTING_CALLS = {"import_module", "__import__", "spec_from_file_location", "run_path"}

Nodes = dict[type, list[Any]]
"""Syntax nodes by their type."""


@dataclass(frozen=True)
class Part:
    digest: str
    imports: frozenset[str] = frozenset()
    """Modules, and the names imported from them, which may be modules too."""
    names: frozenset[str] = frozenset()
    """Those that it may take from any module: attributes, imported names, and strings for `getattr`."""
    variables: frozenset[str] = frozenset()
    """Those that it takes from its own."""


@cache
def public_homes() -> dict[str, str]:
    """The module that defines each public name."""
    stub = ast.parse(files(HARNESS).joinpath("__init__.pyi").read_bytes())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    return {alias.name: f"{HARNESS}.{node.module}" for node in imports for alias in node.names}


def locate(module: str) -> tuple[Path | None, list[str]]:
    """A module's file, and the folders of its submodules. `find_spec` alone would import its parents."""
    if loaded := sys.modules.get(module):
        file, folders = vars(loaded).get("__file__"), vars(loaded).get("__path__", ())
        return Path(file) if file else None, list(folders)
    if package := module.rpartition(".")[0]:
        finders = filter(None, map(pkgutil.get_importer, locate(package)[1]))
        specs = [spec for finder in finders if (spec := finder.find_spec(module))]
    else:
        specs = list(filter(None, [find_spec(module)]))
    paths = (Path(spec.origin) for spec in specs if spec.origin and spec.has_location)
    return next(paths, None), [folder for spec in specs for folder in spec.submodule_search_locations or ()]


def parts_of(module: str, path: Path) -> dict[str, Part]:
    """By name. A part other than `ALWAYS` can change a result only where some code uses its name."""
    source = path.read_bytes()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Compiled, or broken, which the task that imports it will report.
        return {ALWAYS: Part(hashlib.sha256(source).hexdigest())}
    walked = {name: _walk(trees, b"__doc__" in source) for name, trees in _split(tree).items()}
    imported = [alias for _, nodes in walked.values() for alias in nodes[ast.alias]]
    aliases = {HARNESS, "ob", *(alias.asname for alias in imported if alias.name == HARNESS)}
    parts = {}
    for name, (digest, nodes) in walked.items():
        imports = {*_imports(nodes, module, path), *_public_names(nodes, aliases)}
        variables = frozenset(node.id for node in nodes[ast.Name])
        names = {node.attr for node in nodes[ast.Attribute]} | {node.name for node in nodes[ast.alias]}
        names |= {node.value for node in nodes[ast.Constant] if isinstance(node.value, str)}
        if any(alias.name == "*" for alias in imported):
            names |= variables
        parts[name] = Part(digest, frozenset(_with_homes(imports)), frozenset(names), variables)
    return parts


def _walk(trees: list[ast.AST], keep_docstrings: bool) -> tuple[str, Nodes]:
    """A digest of the code that runs, and its nodes. One pass, since every run reads most of the harness."""
    nodes: Nodes = defaultdict(list)
    queue: list[Any] = [trees]
    # A node's type or a list's length tells how many entries follow, so no two trees are spelt alike.
    spelling = []
    for item in queue:
        kind = type(item)
        if isinstance(item, ast.AST):
            if isinstance(item, ast.If) and _dotted(item.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
                item.body = []
            nodes[kind].append(item)
            spelling.append(kind.__name__)
            for field in item._fields:
                queue.append(getattr(item, field, None))
        elif kind is list:
            if item and isinstance(item[0], ast.stmt) and not keep_docstrings:
                item = [statement for statement in item if not _does_nothing(statement)]
            spelling.append(f"[{len(item)}]")
            queue += item
        else:
            spelling.append(f"={item!r}")
    return hashlib.sha256("\n".join(spelling).encode()).hexdigest(), nodes


def _dotted(node: ast.expr) -> str | None:
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else None


def _does_nothing(statement: ast.AST) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)


def _split(tree: ast.Module) -> dict[str, list[ast.AST]]:
    """Take out the methods by which a model offers its verifier and the like, and the helpers they use."""
    parts: dict[str, list[ast.AST]] = defaultdict(list)
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for method in list(owner.body):
            if isinstance(method, ast.FunctionDef) and method.name in OFFERS:
                owner.body.remove(method)
                parts[method.name] += [ast.Constant(owner.name), method]
    while parts:
        nodes = (node for trees in parts.values() for tree in trees for node in ast.walk(tree))
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        # A decorator or a base class can put a definition to use without naming it.
        helpers = [
            node
            for node in tree.body
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
            and node.name in used
            and not (node.decorator_list or getattr(node, "bases", None))
        ]
        if not helpers:
            break
        for helper in helpers:
            tree.body.remove(helper)
            parts[helper.name].append(helper)
    return {ALWAYS: [tree], **parts}


def _imports(nodes: Nodes, module: str, path: Path) -> Iterator[str]:
    package = module if locate(module)[1] else module.rpartition(".")[0]
    for node in (*nodes[ast.Import], *nodes[ast.ImportFrom], *nodes[ast.Call]):
        match node:
            case ast.Import(names):
                yield from (imported_as(alias.name, module) for alias in names)
            case ast.ImportFrom(origin, names, level):
                anchor = package.rsplit(".", level - 1)[0] if level else None
                origin = ".".join(filter(None, [anchor, origin]))
                origin = origin if level else imported_as(origin, module)
                yield from (origin, *(f"{origin}.{alias.name}" for alias in names))
                if names[0].name == "*":
                    yield from (f"{origin}.{one.name}" for one in pkgutil.iter_modules(locate(origin)[1]))
            case ast.Call(ast.Name(call) | ast.Attribute(_, call), arguments) if call in IMPORTING_CALLS:
                match arguments:
                    case [ast.Constant(str(name))] if name[:1] != "." and call != "run_path":
                        yield from (name, imported_as(name, module))
                    case _ if module.partition(".")[0] != HARNESS:
                        # What it imports is known only as it runs, so everything beside it counts.
                        beside = pkgutil.iter_modules([str(path.parent)], f"{package}." if package else "")
                        yield from (one.name for one in beside)


def _public_names(nodes: Nodes, aliases: set[str]) -> set[str]:
    """`ob.Attack` imports that name. Any other use of `ob` may import any."""
    owners = {node.value: node.attr for node in nodes[ast.Attribute]}
    return {f"{HARNESS}.{owners.get(node, '*')}" for node in nodes[ast.Name] if node.id in aliases}


def _with_homes(imports: Iterable[str]) -> Iterator[str]:
    """Also the homes of the harness's public names, and the packages above an outside module."""
    for name in filter(None, imports):
        top, _, rest = name.partition(".")
        yield name
        if top != HARNESS:
            yield from packages_above(name)
        elif rest == "*":
            yield from public_homes().values()
        elif rest in public_homes():
            yield public_homes()[rest]


def packages_above(module: str) -> Iterator[str]:
    while module := module.rpartition(".")[0]:
        yield module
