"""What a task's key follows, and what it ignores."""

import ast
import random
import sys
from importlib import metadata
from pathlib import Path

import pytest

import orbital_bench
from orbital_bench.extension import registry
from orbital_bench.study.planning import fingerprint, libraries, sources
from orbital_bench.study.planning.plan import Plan
from orbital_bench.suite.loader import load_suite
from tests.extension.test_registry import install

HARNESS = Path(orbital_bench.__file__).parent
PARSED = {}
SMALL = {
    "dataset.subjects": [1],
    "models.shallow": None,
    "models.eegnet": {"widths": [0], "random_control": [], "qat": None, "comparisons": []},
    "preprocessing.causal": False,
    "threat.eps": 0.005,
    "report.diagnostics": False,
    "profiling": None,
}
TRAINING = {"decoder", "screen", "confirm"}
"""The stages that follow from a change to training."""

MODEL = '''
"""A model."""
import orbital_bench as ob
{imports}

def slack_of_proof():
    return 1

class Mine(ob.Model):
    name = "mine"
    hidden: int = 4
    """The width."""

    def build(self, layout):
        {build}
        return 2

    @classmethod
    def verifier(cls, net):
        import bounds
        return slack_of_proof() + 3

@ob.hookimpl
def register_models(register):
    register(Mine)
'''


@pytest.fixture(autouse=True)
def quick_and_forgetful(monkeypatch):
    """Each text is parsed once, and what a test registers is gone after it."""
    parts_of = sources.parts_of

    def remembered(module, path):
        if not module.startswith("orbital_bench."):
            return parts_of(module, path)
        key = module, path.read_bytes()
        return PARSED.get(key) or PARSED.setdefault(key, parts_of(module, path))

    monkeypatch.setattr(fingerprint, "parts_of", remembered)
    monkeypatch.setattr(fingerprint, "forget_libraries", lambda: None)
    yield
    registry.installed.cache_clear()


def keys(overrides=(), **options):
    plan = Plan(load_suite("demo", SMALL | dict(overrides)), None, **options)
    return {name: task.key for name, task in plan.tasks.items()}


def changed(before, after):
    return {name.partition("/")[0] for name in before if before[name] != after[name]} - {"build"}


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def edit_harness(monkeypatch, module, change):
    """As if a module's file had been edited."""
    path, read = sources.locate(f"orbital_bench.{module}")[0], Path.read_bytes
    assert change(read(path)) != read(path)
    monkeypatch.setattr(Path, "read_bytes", lambda self: change(read(self)) if self == path else read(self))


def load_model(folder, imports="", build="pass", **files):
    files = {"bounds": "x = 1", "mine": MODEL.format(imports=imports, build=build), **files}
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / f"{name}.py").write_text(source)
    registry.load_file(folder / "mine.py")
    return lambda: keys({"models.eegnet.architecture": "mine"})


@pytest.mark.parametrize(
    ("imports", "build", "deep"),
    [
        ("import helper", "pass", "import deep"),
        ("", "from helper import x", "def f():\n    from deep import x"),
        ("", "from . import helper", "from .deep import *"),
        ("", "import lib.inner", ""),
        ("import importlib", "importlib.import_module('helper')", "import deep"),
        ("import importlib", "importlib.import_module(self.which)", ""),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING: pass\nelse: import deep", "pass", ""),
    ],
)
def test_whatever_a_plugin_file_imports_is_in_its_key(tmp_path, imports, build, deep):
    plan = load_model(tmp_path, imports, build, helper=deep, deep="x = 1", **{"lib/inner": "import deep"})
    before = plan()
    replace(tmp_path / "deep.py", "1", "2")
    assert changed(before, plan()) == TRAINING


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("mine", "The width.", "How wide it is.", set()),
        ("mine", '"""A model."""', "# Now a comment.\n\n", set()),
        ("mine", "return 2", "return (\n2  # two\n)", set()),
        ("unused", "1", "2", set()),
        ("mine", "return 2", "return 2.0", TRAINING),
        ("mine", "+ 3", "+ 4", {"screen", "confirm"}),
        ("mine", "return 1", "return 5", {"screen", "confirm"}),
        ("bounds", "1", "2", {"screen", "confirm"}),
    ],
)
def test_an_edit_recomputes_what_it_can_change(tmp_path, file, old, new, stages):
    plan = load_model(tmp_path, unused="x = 1")
    before = plan()
    replace(tmp_path / f"{file}.py", old, new)
    assert changed(before, plan()) == stages


@pytest.mark.parametrize(
    ("build", "old"),
    [("slack_of_proof()", "return 1"), ("self.verifier(0)", "+ 3"), ("getattr(self, 'verifier')", "+ 3")],
)
def test_a_verifier_that_training_uses_counts_for_training(tmp_path, build, old):
    plan = load_model(tmp_path, build=build)
    before = plan()
    replace(tmp_path / "mine.py", old, f"{old}0")
    assert changed(before, plan()) == TRAINING


def test_an_outside_verifier_counts_for_the_models_that_it_may_serve(tmp_path):
    alone = keys()
    load_model(tmp_path)
    assert changed(alone, keys()) == {"screen", "confirm"}


def test_plugins_may_move_but_their_helpers_may_not_swap(tmp_path):
    before = load_model(tmp_path / "here", "import a, b", a="x = 1", b="x = 2")()
    registry.installed.cache_clear()
    assert load_model(tmp_path / "there", "import a, b", a="x = 1", b="x = 2")() == before
    registry.installed.cache_clear()
    assert load_model(tmp_path / "swapped", "import a, b", a="x = 2", b="x = 1")() != before


@pytest.mark.parametrize("listed", [False, True], ids=["editable", "installed"])
def test_a_single_module_package_counts_with_its_helper(tmp_path, monkeypatch, listed):
    install(tmp_path, "single", MODEL.format(imports="", build="import its_helper"))
    (tmp_path / "its_helper.py").write_text("x = 1")
    if listed:
        (tmp_path / "single-1.0.dist-info/RECORD").write_text("single.py,,\nits_helper.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    libraries.forget_libraries()
    registry.installed.cache_clear()
    before = keys({"models.eegnet.architecture": "mine"})
    replace(tmp_path / "its_helper.py", "1", "2")
    assert changed(before, keys({"models.eegnet.architecture": "mine"})) == TRAINING
    del sys.modules["single"]


@pytest.mark.parametrize(
    ("module", "stages"),
    [
        ("plugins.models.eegnet.bounds.elu", {"screen", "confirm"}),
        ("plugins.models.eegnet.moments", TRAINING),
    ],
)
@pytest.mark.parametrize("architecture", ["eegnet", {"name": "braindecode", "model": "EEGNet"}], ids=str)
def test_a_built_in_offer_counts_for_every_model(monkeypatch, architecture, module, stages):
    before = keys({"models.eegnet.architecture": architecture})
    edit_harness(monkeypatch, module, lambda source: source + b"\nx = 1\n")
    assert changed(before, keys({"models.eegnet.architecture": architecture})) == stages


@pytest.mark.parametrize(
    "build", ["ob.paired_test", "from orbital_bench import paired_test", "getattr(ob, self.which)"]
)
def test_a_public_name_leads_to_its_home(tmp_path, monkeypatch, build):
    plan = load_model(tmp_path, build=build)
    before = plan()
    edit_harness(monkeypatch, "analysis.statistics", lambda source: source + b"\nx = 1\n")
    assert changed(before, plan()) == TRAINING


def test_a_digest_follows_every_constant_and_no_comment(tmp_path):
    def digests(source):
        (tmp_path / "module.py").write_text(source, encoding="utf-8")
        return sources.parts_of("module", tmp_path / "module.py")

    draw = random.Random(0)
    for path in draw.sample(sorted((HARNESS / "plugins/models").rglob("*.py")), 20):
        tree = ast.parse(source := path.read_text(encoding="utf-8"))
        before = digests(source)
        assert digests(ast.unparse(tree)) == before
        if numbers := [node for node in ast.walk(tree) if type(getattr(node, "value", None)) is int]:
            draw.choice(numbers).value += 1
            assert digests(ast.unparse(tree)) != before


def test_code_that_differs_only_in_its_shape_has_another_digest(tmp_path):
    texts = [
        *("x = [[1], 2]", "x = [[1, 2]]", "x = [1, [2]]", "x = ([1], 2)"),
        *("x = a[b:]", "x = a[:b]", "x = a[::b]", "x = a - b", "x = b - a", "x = a + b"),
        *("x = 1", "x = True", "x = '1'", "x = b'1'", "x = a", "x = 'a'"),
        *("if a: b()\nc()", "if a: b(); c()", "if a: b()\nelse: c()", "if a: pass\nelse: b(); c()"),
    ]
    digests = set()
    for text in texts:
        (tmp_path / "module.py").write_text(text)
        digests.add(sources.parts_of("module", tmp_path / "module.py")[sources.ALWAYS].digest)
    assert len(digests) == len(texts)


def test_the_device_counts_where_it_computes():
    assert changed(keys(), keys(device="cuda")) == TRAINING
    assert keys(device="cuda:1") == keys(device="cuda")


@pytest.mark.parametrize(
    ("library", "stages"),
    [
        ("onnx", {"replay", "profile"}),
        ("onnxscript", {"replay", "profile"}),
        ("einops", TRAINING | {"replay", "profile"}),
        ("mne", TRAINING | {"trials", "split", "replay", "profile"}),
        ("pytest", set()),
    ],
)
def test_a_library_counts_where_it_is_imported_or_required(request, monkeypatch, library, stages):
    monkeypatch.setattr(fingerprint, "forget_libraries", libraries.forget_libraries)
    request.addfinalizer(libraries.forget_libraries)
    before, read = keys({"profiling": {}}), metadata.metadata

    def upgraded(name):
        fields = read(name)
        if name == library:
            fields.replace_header("Version", "1000")
        return fields

    monkeypatch.setattr(metadata, "metadata", upgraded)
    assert changed(before, keys({"profiling": {}})) == stages
