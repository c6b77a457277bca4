"""`outcomes.csv`: one row for each variant, subject, seed and test trial."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orbital_bench.analysis.scores import Scores, Variant
from orbital_bench.analysis.table import spreadsheet_text
from orbital_bench.files import replacing
from orbital_bench.robustness.outcomes import Outcomes


def write_outcomes(
    path: Path, variants: Mapping[Variant, Scores], places: Mapping[str, Sequence[tuple[str, str, float]]]
) -> None:
    """`places` has each subject's test trials: their day, their run, and their cue in seconds."""
    traced = {
        subject: [(spreadsheet_text(day), spreadsheet_text(run), onset) for day, run, onset in trials]
        for subject, trials in places.items()
    }
    attacks = list(dict.fromkeys(attack for scores in variants.values() for attack in scores.attacks()))
    header = ["model", "variant", "subject", "seed", "trial", "label", "prediction", "clean"]
    header += [*map(spreadsheet_text, attacks), "union", "certified", "status", "day", "run", "onset"]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for variant, scores in variants.items():
            for subject, by_seed in scores.outcomes.items():
                names = [spreadsheet_text(text) for text in (variant.model, variant.name, subject)]
                for seed, outcomes in by_seed.items():
                    rows = zip(_rows(outcomes, attacks), traced[subject], strict=True)
                    writer.writerows((*names, seed, *row, *place) for row, place in rows)


def _rows(one: Outcomes, attacks: list[str]) -> Iterator[tuple[object, ...]]:
    survived = map(one.survived.get, attacks)
    arrays = (one.labels, one.predictions, one.clean, *survived, one.union, one.certified, one.status)
    columns = ([""] * len(one.labels) if array is None else array.tolist() for array in arrays)
    return zip(range(len(one.labels)), *columns, strict=True)
