"""`orbital-bench evaluate`."""

import json
from pathlib import Path

import click

from orbital_bench.cli.shared import device_option, json_option, plugin_option, set_option
from orbital_bench.errors import InputError


@click.command("evaluate")
@click.argument("checkpoint", metavar="CHECKPOINT|RUN", type=click.Path(path_type=Path))
@click.argument("files", metavar="[VARIANT] FILES...", nargs=-1, required=True)
@click.option(
    "--model",
    metavar="NAME",
    help="A braindecode class, a model plugin, or FILE.py:FACTORY. With a run, one of its models.",
)
@click.option("--subject", help="With a run: whose decoder.")
@click.option("--seed", type=int, help="With a run. [default: the first]")
@click.option("--option", "options", metavar="KEY=VALUE", multiple=True, help="An argument of the network.")
@click.option("--classes", metavar="YAML", help="Each class's event mark, such as '{left: 769, right: 770}'.")
@click.option(
    "--eps",
    metavar="RADIUS",
    help="A voltage at the electrodes, such as 0.1uV, or a bare number in the unit of the network's input. "
    "[default: the run's, or 0.005]",
)
@click.option("--radii", is_flag=True, help="Find the radius at which each decision flips.")
@click.option("--faults", is_flag=True, help="Try everyday faults at the electrodes.")
@click.option("--sensitivity", is_flag=True, help="Show what the decoder listens to.")
@set_option
@device_option
@plugin_option
@json_option
def command(
    checkpoint: Path,
    files: tuple[str, ...],
    model: str | None,
    subject: str | None,
    seed: int | None,
    options: tuple[str, ...],
    classes: str | None,
    eps: str | None,
    radii: bool,
    faults: bool,
    sensitivity: bool,
    overrides: tuple[str, ...],
    device: str,
    as_json: bool,
) -> None:
    """Bracket the robust accuracy of a decoder on your files.

    The decoder is a CHECKPOINT (.safetensors, or a torch state dict), or a RUN's folder and a VARIANT.
    A run's decoder brings its own preprocessing, channels and classes.

    FILES are recordings, with --classes; or .npz or .mat files whose x and y are the decoder's inputs and
    labels. --set takes the keys of a suite's dataset, preprocessing, threat, attacks, certify and faults.
    """
    from pydantic import ValidationError

    from orbital_bench.options import first_fault
    from orbital_bench.report.terminal import show
    from orbital_bench.robustness.threat import Threat
    from orbital_bench.study import decoders
    from orbital_bench.study.evaluating.answer import Answer
    from orbital_bench.study.evaluating.checkpoint import evaluate_checkpoint
    from orbital_bench.study.folder import RunFolder
    from orbital_bench.suite.document import parse

    arguments = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"--option {option}: write KEY=VALUE, such as F1=4")
        arguments[key] = parse(value, f"--option {option}", numbered=False, untyped=True).values
    if eps is not None:
        try:
            radius = Threat.model_validate({"eps": eps}).model_dump()["eps"]
        except ValidationError as error:
            raise InputError(f"--{first_fault(error)}") from None
        overrides += (f"threat.eps={radius!r}",)

    checkpoint, name = checkpoint.expanduser(), checkpoint.name
    decoder: Path | decoders.StoredDecoder = checkpoint
    if checkpoint.is_dir():
        run, name, files = RunFolder(checkpoint), files[0], files[1:]
        decoder, model = decoders.of_run(run, *decoders.choose(run, name, model, subject, seed)), None
        # One perturbation for all trials is fitted on training trials, which these files are not.
        overrides = (f"threat={json.dumps(run.manifest.suite['threat'] | {'universal': False})}", *overrides)
        if faults and run.manifest.suite.get("faults"):
            overrides = (f"faults={json.dumps(run.manifest.suite['faults'])}", *overrides)
        if not files:
            raise InputError(f"name the recordings to test {name} on, after the variant")
    elif subject or seed is not None:
        raise InputError(f"--subject and --seed choose among a run's decoders, but {checkpoint} is no folder")

    asked = {"radii": radii, "faults": faults, "sensitivity": sensitivity}
    answer = Answer(
        name, *evaluate_checkpoint(decoder, files, model, arguments, classes, overrides, device, **asked)
    )
    if as_json:
        click.echo(json.dumps(answer.as_json(), indent=1))
    else:
        show(answer.tables())
