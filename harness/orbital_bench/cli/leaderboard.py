"""`orbital-bench leaderboard`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from orbital_bench.cli.shared import data_option, json_option, plugin_option
from orbital_bench.errors import InputError, RunError

if TYPE_CHECKING:
    from orbital_bench.leaderboard.cases import Case
    from orbital_bench.leaderboard.folder import Folder
    from orbital_bench.leaderboard.verdicts import Challenge, Verification


def _open_folder(context: click.Context, parameter: click.Parameter, path: Path) -> Folder:
    from orbital_bench.leaderboard.folder import Folder

    return Folder(path)


folder_option = click.option(
    "--dir",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default="leaderboard",
    show_default=True,
    callback=_open_folder,
    help="The leaderboard's folder.",
)


def review_options(function: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("name", metavar="ENTRY"),
        click.option(
            "--checkpoints",
            metavar="DIR",
            required=True,
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="The run that made the entry, or any folder that holds its decoders.",
        ),
        data_option,
        click.option("--sign", metavar="NAME", help="Record the finding, signed as this verifier."),
        click.option(
            "--key",
            metavar="FILE",
            type=click.Path(dir_okay=False, path_type=Path),
            default=lambda: Path(click.get_app_dir("orbital-bench"), "verifier.pem"),
            help="The verifier's private key, made on first use. [default: in your settings folder]",
        ),
        plugin_option,
        folder_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


class Review:
    """What `verify` and `challenge` share: an entry, its checkpoints, and who signs the finding."""

    def __init__(
        self, name: str, checkpoints: Path, data: Path | None, sign: str | None, key: Path, folder: Folder
    ) -> None:
        from orbital_bench.leaderboard.signing import Signer

        self.folder, self.checkpoints, self.data = folder, checkpoints, data and data.expanduser().resolve()
        self.board_name, self.board, self.name, self.entry = folder.find(name)
        self.signer = None if sign is None else Signer.named(sign, key, folder)

    def cases(self) -> Iterator[Case]:
        from orbital_bench.leaderboard.cases import cases

        for case in cases(self.entry, self.checkpoints, self.data):
            click.echo(f"Attacking subject {case.cell.subject}, seed {case.cell.seed}", err=True)
            yield case

    def record(self, finding: Verification | Challenge) -> None:
        if self.signer:
            path = self.signer.record(self.board_name, self.board, self.name, finding)
            click.echo(f"Recorded in {path}. `orbital-bench leaderboard build` updates the site.")
        else:
            click.echo("Nothing was recorded: a verifier does that with --sign NAME.")


@click.group("leaderboard")
def command() -> None:
    """Enter results, and build and check the leaderboard."""


@command.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--variant", "variants", metavar="[MODEL/]NAME", multiple=True, help="Enter only this one.")
@click.option("--by", metavar="NAME", help="Who submits it.")
@click.option("--board", metavar="NAME", help="The board to join, or to open. [default: the one that fits]")
@click.option("--replace", is_flag=True, help="Overwrite entries of the same name.")
@folder_option
@json_option
def add(
    run: Path, variants: tuple[str, ...], board: str | None, folder: Folder, as_json: bool, **how: Any
) -> None:
    """Make an entry of each variant of a run."""
    from dataclasses import asdict

    from orbital_bench.leaderboard import submission
    from orbital_bench.study.folder import RunFolder

    by_default = click.get_current_context().get_parameter_source("folder") is ParameterSource.DEFAULT
    if by_default and board is None and not folder.path.is_dir():
        raise InputError(
            f"there is no folder {folder.path} here; go to the repository's root or give --dir, "
            "or start a leaderboard of your own with --board NAME"
        )
    added = submission.add(RunFolder(run.expanduser()), folder, board_name=board, variants=variants, **how)
    for reason in added.skipped:
        click.echo(f"Left out: {reason}", err=True)
    paths = "\n".join(map(str, added.entries))
    click.echo(json.dumps(asdict(added), indent=1, default=str) if as_json else paths)
    where = f"{'the new' if added.new_board else 'the'} board {added.board}"
    click.echo(f"Entered on {where}. `orbital-bench leaderboard build` updates the site.", err=True)


@command.command()
@folder_option
def build(folder: Folder) -> None:
    """Compute the site and the Markdown table from the entries."""
    from orbital_bench.leaderboard import site

    entries = sum(len(standings.rows) for standings in site.build(folder))
    click.echo(f"Built {folder.path / 'site' / 'index.html'} and LEADERBOARD.md. Entries: {entries}")


@command.command()
@folder_option
@json_option
def check(folder: Folder, as_json: bool) -> None:
    """Refuse incomplete, inconsistent or mismatched entries, unsigned verdicts and stale tables."""
    from orbital_bench.leaderboard import site

    problems = site.problems(folder)
    if as_json:
        click.echo(json.dumps({"problems": problems}, indent=1))
    if problems:
        raise RunError("\n".join(problems))
    click.echo(f"{folder.path} is consistent and up to date.", err=as_json)


@command.command()
@review_options
def verify(**options: Any) -> None:
    """Attack an entry's checkpoints again, and fail if it claims too much.

    ENTRY is the entry's file, or its name as BOARD/ENTRY.
    """
    from orbital_bench.leaderboard.entry import COUNTED

    review = Review(**options)
    from orbital_bench.leaderboard.verification import Audit  # torch loads once the input is checked

    audit = Audit(review.entry, review.board)
    if claims := audit.false_claims(review.cases()):
        raise RunError("\n  ".join([f"{review.name} claims more than its checkpoints give:", *claims]))
    holds = f"{review.name} holds: it claims no more than its checkpoints give"
    if audit.excused:
        lines = "\n  ".join(audit.excused)
        click.echo(
            f"{holds}, to within rounding. These fail here, and hold when rounded otherwise:\n  {lines}"
        )
        click.echo("A signed verification takes them off the entry's scores.")
    else:
        click.echo(f"{holds}.")
    if audit.recount.remark:
        click.echo(audit.recount.remark)
    if largest := audit.recount.largest:
        for name, unit in COUNTED.items():
            click.echo(f"  {getattr(largest, name):,} {unit}; it says {getattr(review.entry.costs, name):,}")
    review.record(audit.verification())


@command.command()
@click.option("--attack", metavar="SPEC", help="An attack's name, or YAML such as '{name: pgd, steps: 500}'.")
@click.option(
    "--inputs",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Or ready inputs: safetensors, with one trial under each key SUBJECT/SEED/TRIAL.",
)
@click.option("--credit", metavar="NAME", required=True, help="Whose attack it is.")
@review_options
def challenge(attack: str | None, inputs: Path | None, credit: str, **options: Any) -> None:
    """Lower an entry's union by the trials that a stronger attack breaks.

    ENTRY is the entry's file, or its name as BOARD/ENTRY.
    """
    from orbital_bench.leaderboard.records import checked_name
    from orbital_bench.leaderboard.standings import Findings
    from orbital_bench.leaderboard.verdicts import Challenge
    from orbital_bench.robustness.attack import Attack
    from orbital_bench.suite.document import parse

    if (attack is None) == (inputs is None):
        raise InputError("give either --attack or --inputs")
    credit = checked_name(credit, "--credit")
    review = Review(**options)
    from orbital_bench.leaderboard import cases, challenges  # torch loads once the input is checked

    if inputs is None:
        chosen = cases.plugin(Attack, parse(str(attack), "--attack", numbered=False).values)
        label, breaker = chosen.column(), challenges.by_attack(chosen)
    else:
        label, breaker = "submitted inputs", challenges.by_inputs(inputs, review.entry)
    outcomes, _ = Findings(review.folder.verdicts(review.board_name, review.board)).lowered(review.entry)
    found = list(challenges.new_breaks(outcomes, review.cases(), breaker))
    if not found:
        raise RunError(f"no trial that {review.name} counts in its union was broken; it stands")
    click.echo(f"Trials broken that {review.name} counts in its union: {sum(count for _, count in found)}")
    review.record(Challenge(credit=credit, attack=label, breaks=tuple(breaks for breaks, _ in found)))
