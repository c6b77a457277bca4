import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orbital_bench import InputError
from orbital_bench.suite.loader import load_suite, packaged
from orbital_bench.suite.schema import editor_schema
from orbital_bench.suite.variants import variants_of

PLAIN = "title: Données\nmodels:\n  eegnet:\n    widths: [25]\nrecovery:\n  rate: 0.00005\nseeds: [1, 10]\n"


@pytest.fixture
def load(tmp_path):
    def from_text(text, *overrides):
        path = tmp_path / "my suite.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_suite(path, overrides)

    return from_text


@pytest.mark.parametrize("name", packaged())
def test_a_packaged_suite_survives_being_written_out(name, load):
    suite = load_suite(name)
    assert load(suite.model_dump_json()).model_dump() == suite.model_dump()


def test_orbital_makes_the_papers_matrix():
    suite = load_suite("orbital")
    variants = {name: one.variant for name, one in variants_of(suite, "eegnet").items()}
    assert {name: one.widths for name, one in variants.items() if one.role == "candidate"} == {
        "Full-TRADES": (8, 16),
        "S10-TRADES": (7, 14),
        "S25-TRADES": (6, 12),
        "S40-TRADES": (5, 10),
        "S50-TRADES": (4, 8),
        "S60-TRADES": (3, 6),
    }
    assert len(suite.models["eegnet"].comparisons) == 7
    assert variants_of(suite, "shallow")["S50-raw"].variant.widths == (20, 20)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("0.00005", "5e-5"),
        PLAIN.replace("[1, 10]", "[001, 010]"),
        PLAIN.replace("[25]", "25"),
        "---\n" + PLAIN,
    ],
)
def test_a_suite_as_people_save_it(saved, load):
    assert load(saved) == load(PLAIN)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("sedes: [1]", r"suite.yaml:8: unknown key 'sedes'; did you mean 'seeds'"),
        ("threat:\n  eps: -1", r"suite.yaml:9: threat.eps: .*greater than 0, not -1"),
        ("attacks:\n- pgd\n- fabb", r"suite.yaml:10: attacks.1: unknown attack 'fabb'; did you mean 'fab'"),
        ("attacks:\n- name: pgd\n  stesp: 3", r"suite.yaml:10: attacks.0: unknown key 'stesp'.*'steps'"),
        ("attacks: [pgd, pgd]", r"suite.yaml:8: attacks: 'pgd' is listed twice"),
        ("seeds: [2]", r"suite.yaml:8: .*duplicate key"),
        ("threat:\n\teps: 1", r"suite.yaml:9: .*a tab"),
        ("threat:\xa0{eps: 1, norm: l2}", r"suite.yaml:8: .*a no-break space"),
        ("extends: my suite.yaml", r"suite.yaml:8: extends: a cycle"),
        ("extends: orbitl", r"suite.yaml:8: extends: .*did you mean 'orbital'"),
        ("threat: !!python/object/apply:os.getcwd []", r"suite.yaml:8: not valid YAML"),
        ("threat: " + "[" * 5000, "nested more than"),
        ("a: &a [*a]", "nested more than"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)), "aliases"),
        ("#" * 300_000, "at most 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_gets_file_line_and_cause(extra, message, load):
    with pytest.raises(InputError, match=message):
        load(PLAIN + extra)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("threat.epz=1", r"--set threat.epz=1: threat: unknown key 'epz'"),
        ("treat.eps=1", r"--set treat.eps=1: unknown key 'treat'"),
        ("seeds", "KEY=VALUE"),
        ("dataset.subjects=1,2", "should be a list"),
        ("models.shallow=", "'shallow' has no value"),
        ("models.eegnet.widths=[0.25]", "in percent"),
        ("models.eegnet.widths=[2]", "removes nothing"),
        ("models.eegnet.comparisons=[{of: S50-TRADES, against: Full}]", "needs S50-TRADES"),
    ],
)
def test_a_bad_override_is_named(override, message, load):
    with pytest.raises(InputError, match=message):
        load(PLAIN, override)


def test_overrides_reach_into_plugins_and_lists():
    suite = load_suite(
        "orbital",
        ["dataset.name=simulated", "dataset.subjects=2", "attacks.fab.steps=7", "models.shallow=null"],
    )
    assert (suite.dataset.name, suite.dataset.subjects) == ("simulated", (2,))
    assert [attack.steps for attack in suite.attacks] == [100, 100, 100, 7]
    assert list(suite.models) == ["eegnet"]


def test_trades_follows_the_threat_unless_it_has_its_own_radius():
    def radius(*overrides):
        suite = load_suite("orbital", ["threat.eps=0.01", *overrides])
        return variants_of(suite, "eegnet")["S25-TRADES"].steps[-1].objective.eps

    assert (radius(), radius("recovery.objectives.trades.eps=0.002")) == (0.01, 0.002)


def test_the_schema_names_plugins_and_their_options():
    schema = json.dumps(editor_schema())
    assert all(word in schema for word in ('"extends"', '"apgd-dlr"', '"restarts"', '"F1"'))


KEYS = st.sampled_from(
    ["models", "eegnet", "widths", "name", "threat", "eps", "attacks", "dataset", "seeds", "x"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.binary(max_size=40) | st.text("ab1: -[]{}&*!%?|'\n<", max_size=30) | VALUES.map(json.dumps))
def test_any_file_loads_or_is_refused_clearly(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    content = content.encode() if isinstance(content, str) else content
    for text in (content, b"extends: orbital\nmodels: " + content):
        path.write_bytes(text)
        try:
            assert load_suite(path).models
        except InputError as error:
            assert ".yaml" in str(error)
