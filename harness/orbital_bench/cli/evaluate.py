"""`orbital-bench evaluate`."""

import json
from pathlib import Path

import click

from orbital_bench.cli.shared import device_option, json_option, plugin_option, set_option
from orbital_bench.errors import InputError


@click.command("evaluate")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.argument("files", nargs=-1, required=True)
@click.option("--model", metavar="NAME", help="A braindecode class, a model plugin, or FILE.py:FACTORY.")
@click.option("--option", "options", metavar="KEY=VALUE", multiple=True, help="An argument of the network.")
@click.option("--classes", metavar="YAML", help="Each class's event mark, such as '{left: 769, right: 770}'.")
@click.option("--eps", type=float, help="The radius, in the unit of the decoder's input. [default: 0.005]")
@set_option
@device_option
@plugin_option
@json_option
def command(
    checkpoint: Path,
    files: tuple[str, ...],
    model: str | None,
    options: tuple[str, ...],
    classes: str | None,
    eps: float | None,
    overrides: tuple[str, ...],
    device: str,
    as_json: bool,
) -> None:
    """Bracket the robust accuracy of your own decoder.

    CHECKPOINT is a .safetensors file or a torch state dict. FILES are recordings, with --classes; or one .npz
    whose arrays x and y are the decoder's inputs and labels. --set takes the keys of a suite's dataset,
    preprocessing, threat, attacks and certify.
    """
    from orbital_bench.analysis.scores import Scores
    from orbital_bench.analysis.tables import bracket
    from orbital_bench.cli.terminal import show
    from orbital_bench.study.single import evaluate_checkpoint
    from orbital_bench.suite.document import parse

    arguments = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"--option {option}: write KEY=VALUE, such as F1=4")
        arguments[key] = parse(value, f"--option {option}", numbered=False).values
    if eps is not None:
        overrides += (f"threat.eps={eps!r}",)

    result = evaluate_checkpoint(checkpoint, files, model, arguments, classes, overrides, device)
    outcomes, scores = result.outcomes, Scores({"": {0: result.outcomes}})
    if not as_json:
        show(
            [bracket(checkpoint.name, scores, (f"Threat: {result.threat}.", *result.notes, *outcomes.notes))]
        )
        return
    answer = {
        "threat": result.threat,
        "clean": outcomes.clean.mean(),
        "attacks": {name: survived.mean() for name, survived in outcomes.survived.items()},
        "union": outcomes.union.mean(),
        "certified": None if outcomes.certified is None else outcomes.certified.mean(),
        "majority": float(scores.majority_rate()),
        "flags": scores.flags(),
        "sound": scores.sound(),
        "notes": result.notes + outcomes.notes,
        "status": outcomes.status.tolist(),
    }
    click.echo(json.dumps(answer, indent=1))
