"""Which of a store's results are still needed."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from orbital_bench.study.decoders import checkpoint_path
from orbital_bench.study.folder import Manifest, RunFolder

UNUSED = "unused"


def uses(folder: RunFolder) -> dict[str, str]:
    """What each stored file is for, by key: a stage of the run, another reason to keep it, or `UNUSED`."""
    run = RunFolder(folder.home)
    keys, manifests = run.store.stored_keys(), [run.manifest]
    found = {key: name.partition("/")[0] for name, key in run.manifest.tasks.items()}
    if (rerun := run.rerun).begun:
        manifests.append(rerun.manifest)
        found = dict.fromkeys(rerun.manifest.tasks.values(), "unfinished rerun") | found
    checkpoints = [path for manifest in manifests for path in _checkpoints(manifest)]
    found = {path.resolve().stem: "checkpoint" for path in checkpoints} | found
    # A relative path starts where the suite was run. If that is not here, it may be a link to any decoder.
    unlocated = any(not (path.is_absolute() or path.exists() or path.stem in keys) for path in checkpoints)
    for key in set(keys) - found.keys():
        if (facts := run.store.facts(key)) is None:
            found[key] = "not a readable result"
        else:
            found[key] = "possible checkpoint" if unlocated and "model" in facts else UNUSED
    return {key: found[key] for key in keys}


def prune(folder: RunFolder) -> None:
    folder.manifest  # noqa: B018  Locking would make a folder of a mistyped name.
    with folder.locked():
        for key, use in uses(folder).items():
            if use == UNUSED:
                folder.store.path(key).unlink()


def _checkpoints(manifest: Manifest) -> Iterator[Path]:
    patterns = filter(None, (study.get("checkpoint") for study in manifest.suite["models"].values()))
    for pattern, subject, seed in product(patterns, manifest.setting.subjects, manifest.suite["seeds"]):
        yield checkpoint_path(pattern, subject, seed)
