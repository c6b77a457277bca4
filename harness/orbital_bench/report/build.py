"""Write a run's report, unless the one that it has is up to date."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

from orbital_bench.analysis.summary import Summary
from orbital_bench.study.folder import REPORT_CONTENTS, REPORT_FILES, REPORT_PAGE, Manifest, RunFolder
from orbital_bench.study.planning.fingerprint import file_digest, library_versions, source_digest
from orbital_bench.study.results import Results
from orbital_bench.suite.reporting import Pair

FORMAT = 1


def publish(run: RunFolder, manifest: Manifest) -> Summary:
    """Write the summary, the outcomes and the report. They replace the run's own together."""
    with run.updating(manifest) as draft:
        results = Results.of(draft)
        results.write(draft)
        write_report(draft, results=results)
    return results.summary


def write_report(
    run: RunFolder, pairs: Sequence[Pair] = (), *, force: bool = False, results: Results | None = None
) -> Path:
    """From the store alone, also while the run goes on. `pairs` join the suite's. Returns the page's path."""
    page = run.path / REPORT_PAGE
    run.manifest  # noqa: B018 (refuse a folder that is no run's, before the lock is put there)
    with run.writing() as generated:
        # A rerun may have replaced the manifest during the wait for the lock.
        run = replace(run)
        run.refuse_lost_results()
        inputs = _inputs(run, pairs)
        if not force and _is_current((run.draft_of or run).path, inputs):
            return page

        from orbital_bench.report.evidence import Evidence
        from orbital_bench.report.page import render

        html, parts = render(Evidence.of(run, pairs, results))
        files = {REPORT_PAGE: html.encode()} | {REPORT_FILES + name: part for name, part in parts.items()}
        contents = {"orbital_bench_report": FORMAT, "inputs": inputs, "files": list(files)}
        files[REPORT_CONTENTS] = json.dumps(contents, indent=1).encode()
        generated.replace(files, clearing=(REPORT_FILES,))
    return page


def _inputs(run: RunFolder, pairs: Sequence[Pair]) -> str:
    """A digest of all that can change the report."""
    files = resources.files(__package__).iterdir()
    assets = [file for file in files if file.name.endswith((".css", ".jinja"))]
    parts = [
        run.manifest.model_dump_json(),
        [run.has(name) for name in run.manifest.tasks],
        [failure.task for failure in run.failures()],
        sorted(map(file_digest, run.home.glob("hardware/*.json"))),
        [pair.model_dump() for pair in pairs],
        source_digest(__name__),
        sorted(file.read_text(encoding="utf-8") for file in assets),
        library_versions(["matplotlib"]),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _is_current(folder: Path, inputs: str) -> bool:
    try:
        contents = json.loads((folder / REPORT_CONTENTS).read_bytes())
        return contents["inputs"] == inputs and all((folder / name).is_file() for name in contents["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return False
