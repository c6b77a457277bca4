"""The public API is what docs/api.md says, here and on a board, and the release's documented imports work."""

import json
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import orbital_bench as ob
from orbital_bench.extension import registry
from orbital_bench.study.measuring.bundle import _copy_code

REFERENCE = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
ROWS = [line.strip("| ").split(" | ") for line in REFERENCE.splitlines() if line.startswith("| ")]


def names_in(text):
    return re.findall(r"\bob\.(\w+)", text)


def printed(code, *arguments):
    return json.loads(
        subprocess.check_output([sys.executable, "-c", f"import json, sys\n{code}", *arguments])
    )


def test_the_reference_defines_each_public_name_once():
    assert sorted(name for row in ROWS for name in names_in(row[0])) == sorted(ob.__all__) == dir(ob)
    assert all(getattr(ob, name) is not None for name in ob.__all__)


@pytest.mark.parametrize("kind", registry.KINDS)
def test_the_reference_has_every_member_of_a_kind(kind):
    base = getattr(ob, kind.capitalize())
    table = re.split(rf"\| Member of an? {kind} ", REFERENCE)[1].split("\n\n")[0]
    cells = " ".join(line.split(" | ")[0] for line in table.splitlines()[2:])
    members = {name for name in (*vars(base), *base.model_fields) if not name.startswith(("_", "model_"))}
    assert set(re.findall(r"`(\w+)", cells)) == members - {"kind"}
    assert set(re.findall(r"\*\*`(\w+)", cells)) == base.__abstractmethods__


def test_importing_is_light_and_so_is_loading_the_plugins():
    imported, loaded = printed("""
import orbital_bench
imported = list(sys.modules)
from orbital_bench.extension import registry
assert not registry.installed().problems
print(json.dumps([imported, list(sys.modules)]))""")
    assert not {"numpy", "pydantic", "torch", "mne"} & set(imported)
    assert not {"torch", "mne", "numba", "onnxruntime"} & set(loaded)


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_a_bundle_offers_the_portable_names_with_numpy_alone(tmp_path, backend):
    portable = ob.create(ob.Backend, backend).portable
    _copy_code(tmp_path, portable)
    code = f"""
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys(["lazy_loader", "pydantic", "torch"]))
import run, {portable}
from orbital_bench.deploy.board.engine import Engine, Platform
from orbital_bench.deploy.board.host import processor
print(json.dumps(dir(orbital_bench)))"""
    offered = set(printed(code, tmp_path)) & set(ob.__all__)
    assert offered == {name for row in ROWS if row[-1].endswith("Portable") for name in names_in(row[0])}
    assert set(names_in(Path(sys.modules[portable].__file__).read_text(encoding="utf-8"))) <= offered


@pytest.mark.parametrize(
    "path",
    [
        "study.folder:RunFolder",
        "deploy.board.engine:Engine",
        "deploy.board.engine:Platform",
        "deploy.board.host:processor",
    ],
)
def test_a_path_that_the_first_release_showed_gives_the_public_name(path):
    assert resolve_name(f"orbital_bench.{path}") is getattr(ob, path.partition(":")[2])


def test_the_path_to_eegnet_that_the_first_release_showed():
    assert resolve_name("orbital_bench.plugins.models.eegnet.plugin:EEGNet") is type(
        ob.create(ob.Model, "eegnet")
    )
