"""Which files are read, and in which order."""

from datetime import UTC, datetime, timedelta

import mne
import numpy as np
import pytest

from orbital_bench.errors import InputError
from orbital_bench.plugins.datasets.files.order import by_name
from orbital_bench.plugins.datasets.files.plugin import Files
from tests.data import writers
from tests.data.writers import CLASSES, read, sample


@pytest.mark.parametrize(
    "names",
    [
        "2 10",
        "day2 Day10",
        "S01_run9.edf S01_run10.fif",
        "2023-12-31 2024-01-02 2024-02-01",
        "20231231 20240102",
        "post_2024-01-31 pre_2024-02-01",
        "2024-01-31T09.55 2024-01-31T10.05",
        "2024-01-31_run2 2024-02-01_run1 2024-02-01_run2",
        "0train 1test",
        "day1_train day2_test",
        "0001 0002",
    ],
)
def test_names_that_tell_their_order(names):
    assert by_name(names.split()[::-1]) == names.split()


@pytest.mark.parametrize(
    "names",
    [
        *("train test", "T E", "pre post", "a b", "train1 test2", "1 01", "baseline 2024-01-31"),
        *(
            "31-01-2024 01-02-2024",
            "3Jan 1Feb",
            "2Jan 1Feb",
            "31012024 01022024",
            "310124 010224",
            "3101 0102",
        ),
        *("run1_block2 run2_block1", "S1_train S1_test"),
    ],
)
def test_names_that_do_not(names):
    assert by_name(names.split()) is None


def days(path, **options):
    return [(run.day, run.run, set(run.unordered)) for run in read(path, **options)]


@pytest.mark.parametrize(
    ("train", "test", "ordered"),
    [
        (datetime(2024, 3, 1, 9), timedelta(days=2), True),
        (datetime(2024, 3, 1, 9), timedelta(seconds=2), False),  # the time of export
        (datetime(2024, 3, 1, 9), timedelta(0), False),
        (datetime(1985, 1, 1), timedelta(days=14000), False),  # an exporter's default
    ],
)
def test_measurement_dates_order_other_names(train, test, ordered, tmp_path):
    for name, date in (("train", train), ("test", train + test)):
        sample().raw().set_meas_date(date.replace(tzinfo=UTC)).export(
            tmp_path / f"{name}_1.edf", verbose="error"
        )
    expected = [("train", "1", set()), ("test", "1", set())]
    assert days(tmp_path / "{day}_{run}.edf") == (
        expected if ordered else [("test", "1", {"day"}), ("train", "1", {"day"})]
    )


def test_bids_sessions_are_ordered_by_scans_tsv(tmp_path):
    for session in ("pre", "post"):
        writers.bids(sample(), tmp_path, session=session)
    assert days(tmp_path) == [("post", "imagery", {"day"}), ("pre", "imagery", {"day"})]
    for table in tmp_path.rglob("*_scans.tsv"):
        table.write_text(table.read_text().replace("n/a", f"2024-03-0{len(table.parent.name)}T10:00:00"))
    assert days(tmp_path) == [("pre", "imagery", set()), ("post", "imagery", set())]


def test_days_inside_an_npz_and_lists_of_paths(tmp_path):
    def save(name, **arrays):
        np.savez(tmp_path / name, x=sample().windows(), y=sample().codes, rate=100, **arrays)
        return tmp_path / f"{name}.npz"

    path = save("a", day=[10, 10, 2, 2, 10, 10], run=[2, 2, 1, 1, 1, 1])
    assert days(path) == [("2", "1", set()), ("10", "1", set()), ("10", "2", set())]
    assert days(save("b", day=[b"T"] * 3 + [b"E"] * 3)) == [("T", "b.npz", {"day"}), ("E", "b.npz", {"day"})]
    assert days([save("r10"), save("r9")]) == [("1", "r9.npz", set()), ("1", "r10.npz", set())]
    assert days([save("z"), save("y")]) == [("1", "z.npz", {"run"}), ("1", "y.npz", {"run"})]


@pytest.mark.parametrize("name", ["S1_raw.fif", "S1_raw.fif.gz", "S1_epo.fif"])
def test_a_split_fif_is_one_recording_whose_parts_are_all_in_the_key(name, tmp_path):
    one = sample(rate=2000, channels=[f"E{number}" for number in range(1, 9)])
    data = one.raw()
    if "epo" in name:
        data = mne.Epochs(data, one.events(), CLASSES, 0, 4, baseline=None, preload=True, verbose="error")
    parts = data.save(tmp_path / name, split_size="2MB", verbose="error")
    assert len(parts) > 1
    for path in (name, "*", "{subject}.*"):
        dataset = Files(path=path, classes=CLASSES)
        (subject,) = dataset.subject_names(tmp_path)
        assert set(dataset.files(subject, tmp_path)) == set(parts)
        assert [len(run.labels) for run in dataset.read(subject, tmp_path)] == [6]


def test_the_data_file_that_a_renamed_set_names_is_in_the_key(tmp_path):
    writers.eeglab(sample(), tmp_path / "old").rename(tmp_path / "new.set")
    assert tmp_path / "old.fdt" in Files(path="new.set", classes=CLASSES).files(1, tmp_path)


def test_a_pattern_takes_an_extension_in_any_case(tmp_path):
    writers.fif(sample(), tmp_path / "day1")
    writers.fif(sample(), tmp_path / "day2").rename(tmp_path / "day2.FIF")
    sample().raw().save(tmp_path / "raw.fif.gz", verbose="error")
    (tmp_path / "raw.fif.gz").rename(tmp_path / "RAW.FIF.GZ")
    assert [day for day, *_ in days(tmp_path / "day{day}.fif")] == ["1", "2"]
    assert len(read(tmp_path / "*.fif.gz")) == 1


@pytest.mark.parametrize("name", ["{a}", "{run}", "a[1]", "{x y}"])
def test_a_file_with_braces_or_brackets_in_its_name(name, tmp_path):
    assert days(writers.npz(sample(), tmp_path / name)) == [("1", f"{name}.npz", set())]


def test_files_of_another_format_are_explained(tmp_path):
    (tmp_path / "a.cnt").touch()
    for path in ("a.cnt", "*.cnt"):
        with pytest.raises(InputError, match=r"a\.cnt is in no format that can be read.*\.edf"):
            read(tmp_path / path)
    with (tmp_path / "a.npz").open("wb") as file:
        np.save(file, sample().windows())
    with pytest.raises(InputError, match=r"a\.npz is one array.*numpy\.savez"):
        read(tmp_path / "a.npz")


def test_decimals_that_could_be_two_numbers_give_no_order():
    assert by_name(["0.5h", "0.25h"]) is None
    assert by_name(["1.5h", "0.5h"]) == ["0.5h", "1.5h"]
