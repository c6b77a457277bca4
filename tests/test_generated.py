import json
import random

import pytest

from orbital_bench.errors import InputError
from orbital_bench.generated import GeneratedFiles
from tests.kills import kills, restore, state_of

NAMES = ["out/a", "out/b", "out/deep/c", "out/deep/d", "out/other/e"]


def generated(root, **options):
    return GeneratedFiles(root, ".list", ("out/",), lambda listed: (), **options)


def visible(root):
    return {name: content for name, content in state_of(root).items() if content and name != ".list"}


@pytest.mark.parametrize("seed", range(6))
def test_any_history_ends_with_the_users_files_and_one_whole_set_of_ours(tmp_path, seed):
    chance, theirs, ours = random.Random(seed), {}, {}
    root = restore({}, tmp_path / "root")
    for step in range(10):
        name, act = chance.choice(NAMES), chance.choice(["write", "delete", "delete", "nothing"])
        if act == "write":
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(theirs.setdefault(name, b"mine"))
        elif act == "delete":
            (root / name).unlink(missing_ok=True)
            theirs.pop(name, None)
            ours.pop(name, None)
        new = {name: chance.choice([b"one", b"two"]) for name in chance.sample(NAMES, chance.randint(0, 3))}
        if new.keys() & theirs.keys():
            before = state_of(root)
            with pytest.raises(InputError, match=min(new.keys() & theirs.keys())):
                generated(root).replace(new, ("out/",))
            assert state_of(root) == before
            continue
        with kills(root) as states:
            generated(root).replace(new, ("out/",))
        assert visible(root) == new | theirs
        for number, state in enumerate(states):
            assert theirs.items() <= state.items()
            killed = restore(state, tmp_path / f"{step}-{number}")
            generated(killed).finish()
            assert visible(killed) in (ours | theirs, new | theirs)
            generated(killed).replace({}, ("out/",))
            assert visible(killed) == theirs
        ours = new


def test_a_file_edited_between_a_kill_and_its_repair_stays(tmp_path):
    root = restore({}, tmp_path / "root")
    generated(root).replace({"out/a": b"old", "out/b": b"old"})
    with kills(root) as states:
        generated(root).replace({"out/a": b"new"}, ("out/",))
    edits = {"out/a": b"mine", "out/b": b"mine"}
    for number, state in enumerate(states):
        generated(killed := restore(state | edits, tmp_path / str(number))).finish()
        assert visible(killed) == edits


@pytest.mark.parametrize("obstacle", [{"out/a": "../target"}, {"out/a": "nowhere"}, {"out/a": None}])
def test_a_link_or_a_folder_in_the_place_of_our_file_stays(tmp_path, obstacle):
    generated(tmp_path).replace({"out/a": b"old"})
    state = state_of(tmp_path) | {"target": b"old"} | obstacle
    root = restore(state, tmp_path / "root")
    with pytest.raises(InputError, match="out/a was not written by orbital-bench"):
        generated(root).replace({"out/a": b"new"})
    generated(root).replace({}, ("out/",))
    assert state_of(root) | {".list": None} == state | {".list": None}


def test_a_linked_folder_is_followed_only_where_that_is_allowed(tmp_path):
    root = restore({"elsewhere": None, "elsewhere/notes": b"mine", "out": "elsewhere"}, tmp_path / "root")
    generated(root).replace({"out/a": b"old"})
    with pytest.raises(InputError, match="out was not written"):
        generated(root, follow_links=False).replace({"out/a": b"new"})
    generated(root, follow_links=False).replace({}, ("out/",))
    assert state_of(root / "elsewhere") == {"notes": b"mine", "a": b"old"}


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ({"files": {"out/../../notes": "0"}}, "delete the list"),
        ({"files": {"entries/one.json": "0"}}, "delete the list"),
        ({"orbital_bench_files": 2}, "upgrade orbital-bench"),
    ],
)
def test_a_list_that_is_newer_or_names_other_files_is_refused(tmp_path, listing, message):
    (tmp_path / ".list").write_text(json.dumps(listing))
    with pytest.raises(InputError, match=message):
        generated(tmp_path).replace({}, ("out/",))
