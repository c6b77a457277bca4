import json
import pickle

import pytest

from orbital_bench import InputError
from orbital_bench.suite.document import parse
from orbital_bench.suite.loader import load_suite

FILES = "dataset:\n  name: files\n  path: a.edf\n  classes: "
ZOO = "models: {net: {architecture: {name: braindecode, model: Deep4Net, options: %s}}}"


@pytest.fixture
def load(tmp_path):
    def from_text(text, *overrides):
        path = tmp_path / "suite.yaml"
        path.write_text(text if "models" in text else f"{text}\nmodels: {{eegnet: {{}}}}", encoding="utf-8")
        return load_suite(path, overrides)

    return from_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES + '{1: T1, "1": T2, b: T3}', ":4: duplicate key '1'"),
        (FILES + "{a: true, b: false}", ":4: dataset.classes.a: true is no number"),
        (FILES + "{a: 1, b: 2.10}", ":4: dataset.classes.b: .*not 2.10; put a name in quotes"),
        ("threat: {eps: 0,5}", ":1: .*decimal point"),
        ("threat:\n  eps: 0,5", ":2: threat.eps: .*decimal point"),
        ("threat: {eps:0.5}", "space after the colon"),
        ("threat: {eps: true}", "threat.eps: true is no number"),
        ("threat: {channels: C3}", "threat.channels: Input should be a whole number or a list"),
        ("seeds: 1-3", "brackets and commas"),
        ("dataset: {name: simulated, subjects: [1-9]}", "would be one subject"),
        ("recovery: {epochs: 1.000}", "write 1 or 1000"),
        ("split: {test: [1.10]}", "would be read as 1.1"),
        ("preprocessing:\n  band:", ":2: 'band' has no value"),
        ("preprocessing: {band: None}", "write null"),
        ("extends: demo\nmodels:\n  shallow:", ":3: 'shallow' has no value"),
        (ZOO % "{batch_norm: no}", "write true, false or null"),
        (r'extends: "D:\new\base.yaml"', "single quotes"),
        (r'extends: "C:\Users\base.yaml"', "single quotes"),
        ("extends: {subject}/a.yaml", "single quotes"),
        ("title:\xa0mine\nseeds: [1]", ":1: .*no-break space"),
        ("```yaml\nseeds: [1]\n```", "Markdown fence"),
        ("seeds: [1]\n---\nseeds: [2]", ":2: .*second document"),
    ],
)
def test_what_could_be_misread_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("models.net.architecture.options.batch_norm=off", "write true, false or null"),
        ("preprocessing.band=", "'band' has no value"),
        ("attacks.pgd.steps=1.000", "ambiguous"),
    ],
)
def test_so_it_is_in_an_override(load, override, message):
    with pytest.raises(InputError, match=message):
        load(ZOO % "{}", override)


def test_names_stay_as_they_are_written(load):
    suite = load(FILES + "{1.10: a, 1.1: b, true: c, no: d}\n  subjects: [1_2]\nsplit: {test: [2024_01_05]}")
    assert suite.dataset.class_names() == ("1.1", "1.10", "no", "true")
    assert (suite.dataset.subjects, suite.split.test) == (("1_2",), ("2024_01_05",))


def test_what_has_one_meaning_is_read(load):
    suite = load('certify: off\nrecovery: {epochs: 1_000, rate: 1.000, batch: 1e2}\ntitle: "a\\nb"')
    assert (suite.certify, suite.title) == (False, "a\nb")
    assert (suite.recovery.epochs, suite.recovery.learning_rate, suite.recovery.batch) == (1000, 1, 100)
    assert parse(r"""['D:\new', "D:\\new", "\t"]""", "test").values == [r"D:\new", r"D:\new", "\t"]


@pytest.mark.filterwarnings("error")
def test_options_for_a_library_keep_their_types(load):
    suite = load(ZOO % "{drop_prob: 0.50, batch_norm: false, mode: 'no', sizes: [1.5]}")
    options = pickle.loads(pickle.dumps(suite.models["net"].architecture)).spec()["options"]
    assert json.dumps(options) == '{"drop_prob": 0.5, "batch_norm": false, "mode": "no", "sizes": [1.5]}'
