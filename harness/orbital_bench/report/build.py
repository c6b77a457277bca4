"""Write a run's report, unless the one that it has is up to date."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from filelock import FileLock

from orbital_bench.files import write_text
from orbital_bench.report.settings import Pair
from orbital_bench.study.folder import REPORT_FILES, REPORT_PAGE, RunFolder
from orbital_bench.study.planning.fingerprint import file_digest, library_versions, source_digest

CONTENTS = "contents.json"
FORMAT = 1


def write_report(run: RunFolder, pairs: Sequence[Pair] = (), *, force: bool = False) -> Path:
    """From the store alone, also while the run goes on. `pairs` join the suite's. Returns the page's path."""
    page, folder = run.path / REPORT_PAGE, run.path / REPORT_FILES
    run.manifest  # noqa: B018 (refuse a folder that is no run's, before the lock is put there)
    with FileLock(run.path / ".report.lock"):
        inputs = _inputs(run, pairs)
        if not force and _is_current(run.path, inputs):
            return page

        from orbital_bench.report.evidence import Evidence
        from orbital_bench.report.page import render

        html, files = render(Evidence.of(run, pairs))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        write_text(page, html)
        # Last, so that an interrupted report never passes for a whole one.
        written = [REPORT_PAGE, *(f"{REPORT_FILES}/{name}" for name in files)]
        contents = {"orbital_bench_report": FORMAT, "inputs": inputs, "files": written}
        write_text(folder / CONTENTS, json.dumps(contents, indent=1))
    return page


def _inputs(run: RunFolder, pairs: Sequence[Pair]) -> str:
    """A digest of all that can change the report."""
    assets = [
        file for file in resources.files(__package__).iterdir() if file.name.endswith((".css", ".jinja"))
    ]
    parts = [
        run.manifest.model_dump_json(),
        [run.has(name) for name in run.manifest.tasks],
        sorted(map(file_digest, run.path.glob("hardware/*.json"))),
        [pair.model_dump() for pair in pairs],
        source_digest(__name__),
        sorted(file.read_text(encoding="utf-8") for file in assets),
        library_versions(["matplotlib"]),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _is_current(folder: Path, inputs: str) -> bool:
    try:
        contents = json.loads((folder / REPORT_FILES / CONTENTS).read_bytes())
        return contents["inputs"] == inputs and all((folder / name).is_file() for name in contents["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return False
