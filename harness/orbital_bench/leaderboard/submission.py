"""From a finished run to entries, and to a board if they are the first of their kind."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orbital_bench.analysis.measurements import Emulation, emulated
from orbital_bench.analysis.scores import Finished, Sized, Variant
from orbital_bench.errors import InputError
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.entry import Costs, Entry, Result
from orbital_bench.leaderboard.folder import Folder, misfit
from orbital_bench.leaderboard.packing import pack
from orbital_bench.leaderboard.records import FORMAT, MOST_BYTES, STEM, checked_name, digest, stem_for
from orbital_bench.leaderboard.reproducing import recorded_suite
from orbital_bench.options import suggestion
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring.hardware import emulations
from orbital_bench.study.results import finished_variants
from orbital_bench.study.store import checksum

LOCAL_PATH = re.compile(r"[/\\~]|[A-Za-z]:[/\\]|\.\.[/\\]")


@dataclass
class Added:
    board: str
    new_board: bool
    entries: list[Path]
    skipped: list[str]
    """Each variant that was left out, with the reason."""


def add(
    run: RunFolder,
    folder: Folder,
    *,
    board_name: str | None = None,
    variants: Sequence[str] = (),
    by: str | None = None,
    replace: bool = False,
) -> Added:
    """Writes nothing unless every entry can be written."""
    if board_name is not None and not STEM.fullmatch(board_name):
        raise InputError(f"--board {board_name}: name it with a-z, 0-9 and hyphens")
    by = None if by is None else checked_name(by, "--by")
    skipped: list[str] = []
    entries: dict[Variant, Entry] = {}
    finished = {one.variant: one for one in finished_variants(run, run.manifest.variants)}
    counted, sizes = emulations(run), [one.sized for one in finished.values()]
    for variant in _chosen(run, variants):
        if set(variant.seeds) != set(run.manifest.suite["seeds"]):
            skipped.append(f"{variant.model} {variant.name} was made with only some of the seeds")
        elif not (one := finished.get(variant)):
            skipped.append(f"{variant.model} {variant.name} lacks a subject or a seed; resume the run")
        else:
            entries[variant] = _entry(
                run, one, _costs(run, one.sized, emulated(counted, one.sized, sizes)), by
            )
    if not entries:
        raise InputError("\n  ".join([f"{run.path} has no variant to enter:", *skipped]))
    name, board = _board_for(run, entries, folder, board_name)

    files: dict[Path, Entry] = {}
    entered = {
        entry.checkpoints: folder.entry_file(name, stem) for stem, entry in folder.entries(name, board)
    }
    for entry in (_on_seeds(entry, board.seeds) for entry in entries.values()):
        path = folder.entry_file(name, _stem(entry))
        if (twin := entered.setdefault(entry.checkpoints, path)) != path:
            skipped.append(f"{entry.title} has the decoders of {twin}, and they are ranked only once")
            continue
        if reasons := misfit(entry, board):
            raise InputError(f"{entry.title} does not fit the board {name}: {reasons}")
        if len(entry.text().encode()) > MOST_BYTES:
            raise InputError(f"{entry.title} would exceed {MOST_BYTES // 2**20} MiB; enter fewer trials")
        if path in files:
            raise InputError(f"{entry.title} and {files[path].title} differ only in spelling; rename a model")
        if path.exists() and not replace and digest(Entry.read(path)) != digest(entry):
            raise InputError(
                f"{path} holds another result; enter yours with --by NAME, or overwrite it with --replace"
            )
        files[path] = entry
    if not files:
        remedy = "To enter them under another name, remove that entry first."
        raise InputError("\n  ".join([f"{run.path} is on the board {name} already:", *skipped, remedy]))
    if new_board := not folder.board_file(name).exists():
        board.write(folder.board_file(name))
    for path, entry in files.items():
        entry.write(path)
    return Added(name, new_board, list(files), skipped)


def without_local_paths(value: Any, is_path: bool = False) -> Any:
    """A path keeps only its file name, or the part from its first pattern on, which `--data` can complete."""
    if isinstance(value, dict):
        return {key: without_local_paths(part, key == "checkpoint") for key, part in value.items()}
    if isinstance(value, list):
        return [without_local_paths(part) for part in value]
    if not isinstance(value, str) or not (is_path or LOCAL_PATH.match(value)):
        return value
    parts = re.split(r"[/\\]", value.rstrip("/\\"))
    return "/".join(parts[next((at for at, part in enumerate(parts) if re.search(r"[{*]", part)), -1) :])


def _chosen(run: RunFolder, names: Sequence[str]) -> list[Variant]:
    known = {variant: (variant.name, f"{variant.model}/{variant.name}") for variant in run.manifest.variants}
    for name in names:
        if not any(name in spellings for spellings in known.values()):
            choices = dict.fromkeys(spellings["/" in name] for spellings in known.values())
            raise InputError(f"{run.path} has no variant '{name}'; {suggestion(name, choices)}")
    return [variant for variant, spellings in known.items() if not names or set(spellings) & set(names)]


def _costs(run: RunFolder, sized: Sized, counts: Emulation | None) -> Costs | None:
    """A run counts one decoder of a variant. Where their sizes differ, only the largest speaks for all."""
    if counts is None:
        return None
    size = run.read("decoder", counts.model, counts.name, counts.subject, counts.seed).facts["size"]
    if (size["parameters"], size["macs"]) != (sized.parameters, sized.macs):
        return None
    return Costs.of(counts, without_local_paths(counts.backend), counts.device, counts.runtime)


def _entry(run: RunFolder, finished: Finished, costs: Costs | None, by: str | None) -> Entry:
    manifest, suite = run.manifest, without_local_paths(run.manifest.suite)
    variant, scores = finished.variant, finished.test
    decoders = ("decoder", variant.model, variant.name)
    facts = run.read(*decoders, manifest.setting.subjects[0], variant.seeds[0]).facts
    classes = facts["layout"]["classes"]
    labels, results = {}, defaultdict[str, dict[str, Any]](dict)
    for subject, by_seed in scores.outcomes.items():
        own = by_seed[variant.seeds[0]].labels
        labels[subject] = {"trials": len(own), "packed": pack(own, len(classes))}
        for seed, outcomes in by_seed.items():
            checkpoint = checksum(run.store.path(run.key(*decoders, subject, seed)))
            results[subject][str(seed)] = Result.of(outcomes, len(classes), str(checkpoint))
    made = {
        "architecture": without_local_paths(facts["model"]),
        "steps": without_local_paths(variant.lineage(run.variants_of(variant.model))[1:]),
    }
    attacks = without_local_paths({k: spec for one in scores.all() for k, spec in one.attacks.items()})
    content = {
        "format": FORMAT,
        "model": variant.model,
        "variant": variant.name,
        "by": by,
        **finished.sized.model_dump(include={"parameters", "macs", "electrodes"}),
        "costs": costs,
        "conditions": {
            "dataset": suite["dataset"],
            "data_sha256": manifest.provenance["data_sha256"],
            "simulated": manifest.setting.simulated,
            **{key: suite[key] for key in ("preprocessing", "split", "threat")},
            "classes": classes,
            "labels": labels,
        },
        "attacks": attacks,
        "notes": list(dict.fromkeys(note for one in scores.all() for note in one.notes)),
        "provenance": {
            **made,
            "plugins": _named_in(
                [made, suite["dataset"], attacks, costs and costs.backend], manifest.provenance["plugins"]
            ),
            **{key: manifest.provenance[key] for key in ("libraries", "machine")},
        },
        "suite": recorded_suite(suite, variant.model, costs),
        "results": results,
    }
    return Entry.of(content, f"the entry for {variant.model} {variant.name}")


def _named_in(specs: Any, plugins: Mapping[str, str]) -> dict[str, str]:
    """Those of a run's plugins, listed as `KIND NAME`, that these specs use."""
    text = json.dumps(specs)
    return {key: plugins[key] for key in plugins if f'"name": {json.dumps(key.partition(" ")[2])}' in text}


def _stem(entry: Entry) -> str:
    return stem_for(" ".join(filter(None, [entry.by, entry.title])))


def _on_seeds(entry: Entry, seeds: Sequence[int]) -> Entry:
    """A run may have more seeds than the board. Only the board's count."""
    results = {
        subject: {seed: result for seed, result in by_seed.items() if int(seed) in seeds} or by_seed
        for subject, by_seed in entry.results.items()
    }
    return entry.model_copy(update={"results": results})


def _board_for(
    run: RunFolder, entries: dict[Variant, Entry], folder: Folder, asked: str | None
) -> tuple[str, Board]:
    boards, first = folder.boards(), next(iter(entries.values()))
    if folder.problems:
        raise InputError("\n".join(folder.problems))
    title = run.manifest.setting.title or f"The {first.conditions.dataset['name']} data set"
    name = asked or stem_for(title)
    rivals = {
        other: misfit(_on_seeds(first, board.seeds), board)
        for other, board in boards.items()
        if other == name or (not asked and not any(first.conditions.differences(board.conditions)))
    }
    if fitting := [other for other, reasons in rivals.items() if not reasons]:
        name = max(fitting, key=lambda other: (other == name, len(boards[other].attacks)))
        return name, boards[name]
    if rivals:
        lines = [f"{run.path} does not fit the board {other}: {reasons}" for other, reasons in rivals.items()]
        remedy = "Run the board's suite, or open a new board with --board NEW-NAME."
        raise InputError("\n".join([*lines, remedy]))
    baseline = next((entry for variant, entry in entries.items() if variant.role == "baseline"), first)
    # What stood in for unusable gradients, or needs another variant, cannot be asked of everyone.
    declared = [spec for spec in without_local_paths(run.manifest.suite["attacks"]) if "source" not in spec]
    content = {
        "format": FORMAT,
        "title": f"{title} ({name})" if any(board.title == title for board in boards.values()) else title,
        "caveats": run.manifest.setting.caveats,
        "conditions": first.conditions,
        "seeds": run.manifest.suite["seeds"],
        "attacks": {column: spec for column, spec in first.attacks.items() if spec in declared},
        "baseline": _stem(baseline),
    }
    return name, Board.of(content, f"the board {name}")
