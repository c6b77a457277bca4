import os
import pickle
import statistics
import sys
from pathlib import Path

import pytest

from orbital_bench import InputError
from orbital_bench.extension import registry
from orbital_bench.extension.user_files import import_file
from orbital_bench.study.execution.workers import _new_executor
from tests.extension.test_registry import ATTACK


def written(folder, **files):
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / f"{name}.py").write_text(source)
    return folder / "nets.py"


@pytest.mark.parametrize(
    "source",
    [
        "import layers\ndef size(): return layers.SIZE",
        "def size():\n from layers import SIZE\n return SIZE",
        "from .layers import SIZE\ndef size(): return SIZE",
        "def size():\n import lib.inner\n return lib.inner.layers.SIZE",
        "import package.inner as inner\ndef size(): return inner.layers.SIZE",
        "import my_project.layers\ndef size(): return my_project.layers.SIZE",
    ],
)
def test_each_folder_has_its_own_siblings(tmp_path, source):
    inner = dict.fromkeys(["lib/inner", "package/inner", "package/__init__"], "import layers")
    files = [
        written(tmp_path / str(size) / "my_project", nets=source, layers=f"SIZE = {size}", **inner)
        for size in (1, 2)
    ]
    assert [module.size() for module in list(map(import_file, files))] == [1, 2]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_sibling_can_be_imported_by_its_name_as_a_string(tmp_path):
    source = "import importlib\nSIZE = importlib.import_module('named_in_a_string').SIZE"
    assert import_file(written(tmp_path, nets=source, named_in_a_string="SIZE = 3")).SIZE == 3


def test_a_sibling_hides_no_library_from_the_harness(tmp_path):
    nets = import_file(written(tmp_path, nets="import statistics", statistics="mine = True"))
    assert nets.statistics.mine
    assert sys.modules["statistics"] is statistics


def test_a_file_may_have_the_name_of_the_library_that_it_wraps(tmp_path):
    written(tmp_path, statistics="import statistics")
    assert import_file(tmp_path / "statistics.py").statistics is statistics


@pytest.mark.parametrize(
    ("layers", "cause"), [("import absent", "absent"), ("raise SystemExit(2)", "SystemExit")]
)
def test_a_siblings_fault_is_bad_input(tmp_path, layers, cause):
    with pytest.raises(InputError, match=f"nets.py failed to load.*{cause}"):
        import_file(written(tmp_path, nets="import layers", layers=layers))


def test_a_worker_finds_the_siblings_from_another_directory(tmp_path, monkeypatch, plugins):
    source = ATTACK.format(name="mine").replace("(ob.Attack)", "(Base)")
    base = "import orbital_bench as ob\nclass Base(ob.Attack):\n def runs(self): import late; return late.N"
    written(tmp_path / "code", nets=f"from base import Base{source}", base=base, late="N = 7")
    monkeypatch.chdir(tmp_path)
    registry.load_file(Path("code/nets.py"))
    monkeypatch.chdir(os.sep)
    attack = registry.installed().entries["attack", "mine"].plugin()
    assert pickle.loads(pickle.dumps(attack)) == attack
    with _new_executor() as executor:
        assert executor.submit(attack.runs).result(60) == 7
