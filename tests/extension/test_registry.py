import json
import os
import subprocess

from tests.study.conftest import COMMAND

ATTACK = """
import orbital_bench as ob
class Mine(ob.Attack):
    name = {name!r}
    def run(self, target): ...
@ob.hookimpl
def register_attacks(register):
    register(Mine)
"""


def install(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    record = folder / f"{name}-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[orbital_bench]\n{name} = {name}\n")


def test_a_broken_or_clashing_package_spares_the_others(tmp_path):
    install(tmp_path, "a_broken", "import a_module_that_is_absent")
    install(tmp_path, "a_clash", ATTACK.format(name="pgd"))
    install(tmp_path, "sound", ATTACK.format(name="mine"))
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    listed = json.loads(subprocess.check_output([COMMAND, "plugins", "list", "--json"], env=environment))
    origins = {one["name"]: one["origin"] for one in listed["plugins"] if one["kind"] == "attack"}
    assert origins["mine"] == "sound 1.0"
    assert origins["pgd"].startswith("orbital-bench")
    broken, clash = listed["problems"]
    assert "a_module_that_is_absent" in broken
    assert "'pgd' is taken" in clash
