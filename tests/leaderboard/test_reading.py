import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orbital_bench.errors import InputError
from orbital_bench.leaderboard import site
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.packing import pack, unpack
from orbital_bench.leaderboard.records import MOST_BYTES, STEM, digest, stem_for
from orbital_bench.leaderboard.standings import standings_of
from orbital_bench.leaderboard.submission import without_local_paths
from tests.leaderboard import made_up

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner), max_leaves=4
)


@quick
@given(
    st.integers(2, 256).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(0, n - 1), min_size=1)))
)
def test_packing_loses_nothing(case):
    choices, numbers = case
    assert unpack(pack(np.array(numbers), choices), len(numbers), choices).tolist() == numbers


def test_packing_is_the_documented_layout():
    assert pack(np.array([1, 0, 3, 2, 1]), 4) == "TkA="  # 01 00 11 10, 01 000000
    assert pack(np.array(made_up.LABELS)) == made_up.bits(made_up.LABELS)


@pytest.mark.parametrize("text", ["", "Tg==", "TkAA", "TkE=", "Tk A=", "TkA", "é", "/8A="])
def test_only_one_spelling_of_the_right_count_unpacks(text):
    assert unpack("RkA=", 5, 3).tolist() == [1, 0, 1, 2, 1]
    with pytest.raises(ValueError):
        unpack(text, 5, 3 if text == "/8A=" else 4)


def places(content, at=()):
    """Every place in a document, within its first subject."""
    yield at
    if isinstance(content, dict):
        for key, part in content.items():
            if key not in made_up.SUBJECTS[1:]:
                yield from places(part, (*at, key))


@pytest.mark.parametrize("kind", ["entry", "board"])
@settings(quick, max_examples=150)
@given(data=st.data())
def test_any_edit_builds_or_is_refused_by_name(folder, kind, data):
    files = {"entry": made_up.entry(), "board": made_up.board()}
    *path, key = data.draw(st.sampled_from(list(places(files[kind]))[1:]))
    parent = files[kind]
    for step in path:
        parent = parent[step]
    if data.draw(st.booleans()):
        parent[key] = data.draw(values)
    else:
        del parent[key]
    made_up.write(folder, {"one": files["entry"]}, content=files["board"])
    opened = Folder(folder)
    boards = standings_of(opened)
    assert all(problem.startswith(str(folder)) for problem in opened.problems)
    if not opened.problems:
        assert [len(one.rows) for one in boards] == [1]
        assert all(site.derived(boards).values())


@quick
@given(content=st.binary(max_size=40) | values.map(lambda value: json.dumps(value).encode()))
def test_arbitrary_files_are_refused(tmp_path, content):
    (tmp_path / "entry.json").write_bytes(content)
    with pytest.raises(InputError, match=r"entry\.json"):
        Entry.read(tmp_path / "entry.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 3, "anything": 1}', "has format 3.*upgrade orbital-bench"),
        ('{"format": 1, "format": 1}', "'format' is repeated"),
        ("[" * 100_000, "not valid JSON"),
        ("[" * 20 + "]" * 20, "nested more than 16 deep"),
        ('{"format": NaN}', "not valid JSON"),
        ('{"model": "\\ud800"}', "not valid JSON"),
        (" " * (MOST_BYTES + 1), "limit of 2 MiB"),
    ],
    ids=["newer", "repeated", "endless", "deep", "nan", "surrogate", "large"],
)
def test_a_refusal_names_its_cause(tmp_path, text, cause):
    (tmp_path / "entry.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Entry.read(tmp_path / "entry.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_does_not_change_what_an_entry_says(tmp_path, encoding):
    content = made_up.entry(model="réseau")
    text = json.dumps(content, indent=4, ensure_ascii=False, sort_keys=True)
    (tmp_path / "entry.json").write_text(text, encoding=encoding, newline="\r\n")
    assert digest(Entry.read(tmp_path / "entry.json")) == digest(Entry.of(content, "memory"))


@quick
@given(st.text())
def test_any_name_gives_a_safe_stem(name):
    assert STEM.fullmatch(stem_for(name))


def test_stems_keep_unusual_names_apart():
    names = ["script", "<script>", "../script", "网络", "网"]
    assert len(set(map(stem_for, names))) == len(names)
    assert stem_for("eegnet S25-TRADES") == "eegnet-s25-trades"


def test_local_paths_are_cut_to_what_data_can_complete():
    spec = {
        "path": ["/home/me/eeg/S{subject}/*.edf", r"C:\Users\me\a.edf", "~/b.edf", "../me/c.edf", "raw/d.edf"]
    }
    assert without_local_paths(spec) == {"path": ["S{subject}/*.edf", "a.edf", "b.edf", "c.edf", "raw/d.edf"]}
