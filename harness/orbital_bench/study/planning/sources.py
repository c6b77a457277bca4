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

from orbital_bench.decoder.model import Model
from orbital_bench.extension.user_files import imported_as

HARNESS = "orbital_bench"
ALWAYS = ""
"""The name of the part of a module that counts wherever the module is imported."""
OFFERS = tuple(name for name, method in vars(Model).items() if isinstance(method, classmethod))
"""What every model is asked for, whatever the network: `verifier` and the like."""
IMPORTING_CALLS = {"import_module", "__import__", "spec_from_file_location", "run_path"}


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
    aliases, imports_all = {HARNESS, "ob"}, False
    for node in _statements(tree):
        imports_all |= isinstance(node, ast.alias) and node.name == "*"
        if isinstance(node, ast.Import):
            aliases |= {alias.asname for alias in node.names if alias.name == HARNESS and alias.asname}
        if isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            node.body = []
        if isinstance(body := getattr(node, "body", None), list) and b"__doc__" not in source:
            body[:] = [statement for statement in body if not _does_nothing(statement)]
    parts = {}
    for name, trees in _split(tree).items():
        nodes = [node for tree in trees for node in ast.walk(tree)]
        imports = {*_imports(nodes, module, path), *_public_names(nodes, aliases)}
        digest = hashlib.sha256("".join(map(ast.dump, trees)).encode()).hexdigest()
        variables = frozenset(node.id for node in nodes if isinstance(node, ast.Name))
        names = frozenset(_names(nodes)) | (variables if imports_all else frozenset())
        parts[name] = Part(digest, frozenset(_with_homes(imports)), names, variables)
    return parts


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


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


def _names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Attribute(_, name) | ast.alias(name) | ast.Constant(str(name)):
                yield name


def _imports(nodes: list[ast.AST], module: str, path: Path) -> Iterator[str]:
    package = module if locate(module)[1] else module.rpartition(".")[0]
    for node in nodes:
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


def _public_names(nodes: list[ast.AST], aliases: set[str]) -> Iterator[str]:
    """`ob.Attack` imports that name. Any other use of `ob` may import any."""
    owners = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in aliases:
            yield f"{HARNESS}.{owners.get(node, '*')}"


def _with_homes(imports: Iterable[str]) -> Iterator[str]:
    """Also the homes of the harness's public names, and the packages above an outside module."""
    for name in filter(None, imports):
        top, _, rest = name.partition(".")
        yield name
        if top != HARNESS:
            yield from packages_above(name)
        else:
            yield from (home for public, home in public_homes().items() if rest in (public, "*"))


def packages_above(module: str) -> Iterator[str]:
    while module := module.rpartition(".")[0]:
        yield module
