"""pyproject.toml asks for exactly the distributions that the code imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
DISTRIBUTIONS = {
    **{module: names[0] for module, names in packages_distributions().items()},
    # These may be absent, or share their top-level package with another distribution.
    "cuda": "cuda-bindings",
    "google": "protobuf",
    "pynvml": "nvidia-ml-py",
    "ruamel": "ruamel.yaml",
}
LEFT_TO_THE_USER = {"pyautoattack", "tensorrt", "torchattacks"}
"""The plugin that needs one of these says how to install it."""


def names(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", line)[0]).lower() for line in requirements}


def imported(*folders):
    modules = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(aliases):
                    modules |= {alias.name for alias in aliases}
                case ast.ImportFrom(module, _, 0):
                    modules.add(module)
                case ast.Call(
                    ast.Name("import_module") | ast.Attribute(_, "importorskip"), [ast.Constant(module), *_]
                ):
                    modules.add(module)
    tops = {module.partition(".")[0] for module in modules}
    outside = tops - sys.stdlib_module_names - {"orbital_bench", "tests", "benchmarks"}
    return names(DISTRIBUTIONS.get(module, module) for module in outside)


def test_the_package_requires_what_it_imports_and_nothing_else():
    required = names([*PROJECT["dependencies"], *EXTRAS["cluster"], *EXTRAS["gpu"]])
    assert imported("harness", "plugins") - LEFT_TO_THE_USER == required


def test_the_tests_and_benchmarks_import_only_what_is_declared():
    declared = names([*PROJECT["dependencies"], *(line for extra in EXTRAS.values() for line in extra)])
    # .ci/deploy-tools.sh installs TensorRT's bindings in an environment of their own.
    assert imported("tests", "benchmarks") - LEFT_TO_THE_USER - {"tensorrt-bindings"} <= declared
