"""A dataset reads the same labelled trials each time, and names the files that they come from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orbital_bench.authoring.contracts.clauses import Absent, require
from orbital_bench.data.dataset import Dataset
from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.recording import Subject
from orbital_bench.errors import InputError

AS_READ = Preprocessing(band=None, scale="stored", start=0, duration=0.25, incomplete="drop")


def contract(dataset: Dataset, root: Path | None) -> Iterator[str]:
    try:
        classes, subjects = dataset.class_names(), dataset.subject_names(root)
        require(subjects, "it has no subjects; give `subjects` a default, or define `subject_names`")
        files = dataset.files(subjects[0], root, download=False)
    except InputError as error:
        raise Absent(str(error)) from error
    require(len(set(classes)) == len(classes) > 1, "`class_names` must give two or more different names")
    require(
        files or dataset.simulated, "`files` names none, so no change to the data would reach the cache key"
    )
    require(all(path.is_file() for path in files), "`files` names a missing file; raise InputError instead")
    yield "names its classes, subjects and files"

    first, again = (load_trials(dataset, subjects[0], AS_READ, root) for _ in range(2))
    require(len(np.unique(first.y)) > 1, f"subject {subjects[0]} has trials of only one class")
    same = np.array_equal(first.x, again.x) and np.array_equal(first.y, again.y)
    require(same, "two reads differ; seed it")
    yield f"reads subject {subjects[0]} the same each time"

    if len(subjects) > 1 and _present(dataset, subjects[1], root):
        other = load_trials(dataset, subjects[1], AS_READ, root)
        require(not np.array_equal(first.x, other.x), "two subjects have the same trials")
        yield "tells subjects apart"


def _present(dataset: Dataset, subject: Subject, root: Path | None) -> bool:
    try:
        dataset.files(subject, root, download=False)
    except InputError:
        return False
    return True
