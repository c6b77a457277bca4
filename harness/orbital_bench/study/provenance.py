"""What a run was made from, for its manifest."""

import hashlib
import json
import platform

import psutil

from orbital_bench.analysis.summary import Setting
from orbital_bench.extension import registry
from orbital_bench.study.fingerprint import library_versions
from orbital_bench.study.folder import Manifest
from orbital_bench.study.plan import Plan
from orbital_bench.study.task import LIBRARIES, plugins_in


def manifest_of(plan: Plan, device: str) -> Manifest:
    suite = plan.suite
    plugins = sorted({(plugin.kind, plugin.name): plugin for plugin in plugins_in(suite)}.items())
    entries = registry.installed().entries
    # Simulated data has no files: its options and the simulator's version identify it.
    data = plan.data_digests if any(plan.data_digests.values()) else suite.dataset.spec()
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
            "data_sha256": hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest(),
            "plugins": {" ".join(key): entries[key].origin for key, _ in plugins},
            "libraries": library_versions(
                {"orbital-bench", *LIBRARIES, *(name for _, plugin in plugins for name in plugin.libraries)}
            ),
            "machine": {
                "system": f"{platform.system()} {platform.machine()}",
                "cores": psutil.cpu_count(),
                "python": platform.python_version(),
                "device": device,
            },
        },
    )
