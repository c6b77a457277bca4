import json
import runpy
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from orbital_bench.extension import registry
from orbital_bench.suite.loader import load_suite


@pytest.mark.parametrize("kind", registry.KINDS)
def test_a_new_package_passes_its_own_test_and_fits_a_suite(plugins, tmp_path, monkeypatch, kind):
    plugins("new", kind, f"my-{kind}", "--dir", tmp_path)
    package = tmp_path / f"orbital-bench-my-{kind}"
    monkeypatch.syspath_prepend(package / "src")
    runpy.run_path(f"{package}/tests/test_my_{kind}.py")["test_it_keeps_the_contract_of_its_kind"]()

    registry.load_file(package / f"src/orbital_bench_my_{kind}/__init__.py")
    use = YAML(typ="safe").load((package / "README.md").read_text().split("```yaml")[1].strip("`\n"))
    (tmp_path / "suite.yaml").write_text(json.dumps({"models": {"eegnet": {}}, **use}))
    assert f'"my-{kind}"' in load_suite(tmp_path / "suite.yaml").model_dump_json()


def test_a_new_package_installs_and_is_found(plugins, tmp_path, monkeypatch):
    plugins("new", "attack", "none_2", "--dir", tmp_path)
    install = (
        "pip install --quiet --no-deps --no-index --no-build-isolation --target site ./orbital-bench-none-2"
    )
    subprocess.run([sys.executable, "-m", *install.split()], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    registry.installed.cache_clear()
    assert "none_2 (orbital-bench-none-2 0.1.0)" in plugins("list").output


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("atack", "mine", "did you mean 'attack'"),
        ("attack", "../mine", "a-z"),
        ("attack", 'x"\nimport os', "a-z"),
        ("attack", "pgd", "is taken by orbital-bench"),
        ("attack", "there", "exists"),
    ],
)
def test_a_bad_request_writes_nothing(plugins, tmp_path, kind, name, cause):
    (tmp_path / "orbital-bench-there").mkdir()
    assert cause in plugins("new", kind, name, "--dir", tmp_path, exits=2).output
    assert [path.name for path in tmp_path.rglob("*")] == ["orbital-bench-there"]
