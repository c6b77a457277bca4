"""How an entry was made, and the commands that make and verify it again."""

import io
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from ruamel.yaml import YAML

from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.entry import Costs, Entry
from orbital_bench.suite.document import read_file
from orbital_bench.suite.loader import packaged

IN_CONDITIONS = ("dataset", "preprocessing", "split", "threat")
NOT_NEEDED = ("title", "seeds", "faults", "profiling", "budget")


def recorded_suite(suite: Mapping[str, Any], model: str, costs: Costs | None) -> dict[str, Any]:
    """Of a run's suite, what an entry of that model keeps."""
    kept = {key: value for key, value in suite.items() if key not in (*IN_CONDITIONS, *NOT_NEEDED)}
    # Comparisons may name other models.
    kept["models"] = {model: {**suite["models"][model], "comparisons": []}}
    # Of a report, only the search for radii can change an outcome.
    report = suite["report"]
    radii = report.get("examine", {}).get("radii", False)
    kept["report"] = {
        "diagnostics": False,
        "examine": {"radii": report["diagnostics"] if radii is None else radii},
    }
    return kept | ({"profiling": {"targets": [{"backend": costs.backend}]}} if costs else {})


def suite_text(entry: Entry, board: Board) -> str | None:
    """A suite that makes the entry, among the other variants of its model. None if that is not known."""
    if entry.suite is not None:
        conditions = entry.conditions.model_dump(mode="json", include=set(IN_CONDITIONS))
        suite = {**entry.suite, "title": board.title, **conditions, "seeds": board.seeds}
    elif entry.by is None and (name := _packaged_by_title().get(board.title)):
        suite = {"extends": name}
    else:
        return None
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = None
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(json.loads(json.dumps(suite)), text)
    return text.getvalue()


def needed_files(entry: Entry) -> list[str]:
    """What its suite names but does not hold: the submitter's code and weights."""
    plugins = entry.provenance.get("plugins")
    origins = map(str, plugins.values()) if isinstance(plugins, dict) else ()
    files = [origin for origin in origins if origin.endswith(".py")]
    text = json.dumps(entry.suite)
    files += [f"file that defines {name}" for name in re.findall(r'"network": "([^"]+)"', text)]
    return list(dict.fromkeys([*files, *re.findall(r'"checkpoint": "([^"]+)"', text)]))


def provenance(entry: Entry) -> dict[str, Any]:
    """Format 1 lists the pruning of its whole suite, which an entry that was pruned at random did not use."""
    if entry.format > 1 or not re.match(r"S[\d.]+-random-", entry.variant):
        return entry.provenance
    own = {
        key: value for key, value in entry.provenance.items() if key not in ("the suite's pruning", "plugins")
    }
    return {"pruning": {"name": "random"}, **own}


@cache
def _packaged_by_title() -> dict[str, str]:
    return {read_file(path).values.get("title"): name for name, path in packaged().items()}
