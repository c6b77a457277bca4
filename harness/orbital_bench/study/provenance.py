"""What a run was made from, for its manifest."""

import hashlib
import json
import platform
from collections.abc import Mapping
from pathlib import Path

import psutil

from orbital_bench.analysis.summary import Setting
from orbital_bench.extension import registry
from orbital_bench.extension.kinds.dataset import Dataset
from orbital_bench.study.folder import Manifest
from orbital_bench.study.planning.fingerprint import file_digest, library_versions
from orbital_bench.study.planning.plan import Plan
from orbital_bench.study.planning.task import LIBRARIES, plugins_in


def data_sha256(dataset: Dataset, root: Path | None) -> str:
    """What a run on these recordings would record. Nothing is downloaded."""
    files = {str(name): dataset.files(name, root, download=False) for name in dataset.subject_names(root)}
    return _combined(dataset, {name: list(map(file_digest, paths)) for name, paths in files.items()})


def _combined(dataset: Dataset, digests: Mapping[str, list[str]]) -> str:
    # Simulated data has no files: its options and the simulator's version identify it.
    data = digests if any(digests.values()) else dataset.spec()
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def manifest_of(plan: Plan, device: str) -> Manifest:
    suite = plan.suite
    plugins = sorted({(plugin.kind, plugin.name): plugin for plugin in plugins_in(suite)}.items())
    entries = registry.installed().entries
    libraries = {"orbital-bench", *LIBRARIES, *(name for _, plugin in plugins for name in plugin.libraries)}
    return Manifest(
        setting=Setting(
            title=suite.title,
            simulated=suite.dataset.simulated,
            subjects=plan.subjects,
            threat=f"{suite.threat.describe()}, on inputs in {suite.preprocessing.unit}",
            shares_training=suite.split.shares_training,
            caveats=tuple(filter(None, [suite.dataset.caveat()])),
        ),
        suite=suite.model_dump(mode="json"),
        variants=plan.variants,
        tasks={name: task.key for name, task in plan.tasks.items()},
        provenance={
            "data_sha256": _combined(suite.dataset, plan.data_digests),
            "plugins": {" ".join(key): entries[key].origin for key, _ in plugins},
            "libraries": {name: version for name, version in library_versions(libraries).items() if version},
            "machine": {
                "system": f"{platform.system()} {platform.machine()}",
                "cores": psutil.cpu_count(),
                "python": platform.python_version(),
                "device": device,
            },
        },
    )
