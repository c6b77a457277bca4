"""`orbital-bench export`."""

from __future__ import annotations

import filecmp
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from orbital_bench.cli.shared import json_option, plugin_option
from orbital_bench.errors import InputError

if TYPE_CHECKING:
    from orbital_bench.artefact import Artefact


@click.command("export")
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.argument("variant")
@click.option(
    "--format",
    "form",
    type=click.Choice(["onnx", "c"], case_sensitive=False),
    default="onnx",
    show_default=True,
    help="C is the whole decoder, streaming, for a microcontroller.",
)
@click.option(
    "--out",
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="An ONNX file, or a folder for C. [default: MODEL-VARIANT-SUBJECT-SEED-DIGEST-…]",
)
@click.option("--model", help="Needed where several models have this variant.")
@click.option("--subject", help="Whose decoder. Needed where the run has several subjects.")
@click.option("--seed", type=int, help="[default: the first]")
@click.option(
    "--hop", type=int, help="C: samples between decisions. [default: the fewest that fit, from 50 ms]"
)
@click.option("--prefix", help="C: of its files, functions and macros. [default: decoder]")
@click.option(
    "--precision",
    type=click.Choice(["fp32", "fp16", "int8"], case_sensitive=False),
    help="[default: int8 for a QAT variant, else fp32]",
)
@click.option("--unfolded", is_flag=True, help="The graph layer for layer, as in the paper.")
@click.option("--front-end", is_flag=True, help="With the preprocessing, so that the file takes microvolts.")
@click.option("--ungrouped", is_flag=True, help="Without grouped convolutions, which TensorRT may not build.")
@click.option("--replace", is_flag=True, help="Overwrite an ONNX file of the same name.")
@plugin_option
@json_option
def command(
    folder: Path,
    variant: str,
    form: str,
    out: Path | None,
    model: str | None,
    subject: str | None,
    seed: int | None,
    hop: int | None,
    prefix: str | None,
    precision: Any,
    unfolded: bool,
    front_end: bool,
    ungrouped: bool,
    replace: bool,
    as_json: bool,
) -> None:
    """Write one of a run's decoders as an ONNX file, or as C.

    VARIANT is a name from the run's tables, such as Full, S25-TRADES or S25-TRADES-QAT.
    """
    from orbital_bench.study import decoders
    from orbital_bench.study.folder import RunFolder

    if form == "c" and (unfolded or ungrouped or precision not in (None, "fp32")):
        raise InputError("C is always folded and in fp32; leave out --unfolded, --ungrouped and --precision")
    if form == "onnx" and (hop is not None or prefix is not None):
        raise InputError("--hop and --prefix go with --format c")
    if form == "onnx" and out and out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out}: name a file that ends in .onnx, or give --format c")
    run = RunFolder(folder.expanduser())
    model, _, subject, seed = decoders.choose(run, variant, model, subject, seed)
    chosen = run.variant(variant, model)
    precision = precision or ("int8" if chosen.role == "quantised" else "fp32")
    stored = decoders.of_run(run, model, variant, subject, seed).artefact
    kind = precision + "-unfolded" * unfolded + "-ungrouped" * ungrouped + "-front-end" * front_end
    stem = _stem(f"{chosen.model}-{variant}-{subject}-{seed}", stored)
    path = out.expanduser() if out else Path(f"{stem}-c" if form == "c" else f"{stem}-{kind}.onnx")

    from orbital_bench.decoder.decoder import Decoder

    decoder, facts = Decoder.from_artefact(stored), {"precision": precision, "subject": subject, "seed": seed}
    if form == "c":
        from orbital_bench.deploy.c.export import write_folder
        from orbital_bench.deploy.c.program import c_program
        from orbital_bench.study.card import card_notes

        program = c_program(decoder, hop, "decoder" if prefix is None else prefix)
        write_folder(decoder, program, path, card_notes(run, chosen, subject, seed, program.hop))
        facts["hop"], what = program.hop, f"as C, with a decision every {program.hop} samples"
    else:
        from orbital_bench.deploy.causal import signal_like
        from orbital_bench.deploy.conversion import CHECKED_TRIALS
        from orbital_bench.deploy.export import export

        if unfolded and getattr(decoder.net, "folded", False):
            raise InputError(
                f"{variant} was quantised folded; train it with the compressor's `folded: false`"
            )
        trials, what = run.fold(subject, seed, stored).test.x, f"in {precision}"
        example = (
            signal_like(trials.take(range(CHECKED_TRIALS), 0, mode="wrap"), decoder) if front_end else trials
        )
        notes = {"simulated": run.manifest.setting.simulated, "variant": variant}
        with _destination(path, replace) as destination:
            export(
                decoder,
                destination,
                example,
                precision,
                not unfolded,
                front_end=front_end,
                grouped=not ungrouped,
                notes=notes,
                replace=replace,
            )
    if as_json:
        click.echo(json.dumps({"path": str(path), **facts}))
    simulated = ", trained on simulated data" * run.manifest.setting.simulated
    click.echo(f"Wrote {path}: {variant} {what}, subject {subject}, seed {seed}{simulated}", err=True)


def _stem(name: str, decoder: Artefact) -> str:
    """The digest tells apart the decoders of different runs, and names that a file name spells alike."""
    digest = hashlib.sha256(json.dumps([name, decoder.facts], sort_keys=True).encode())
    for key in sorted(decoder.arrays):
        digest.update(decoder.arrays[key].tobytes())
    spelled = "".join(c if c.isalnum() or c in "-." else "_" for c in name)
    return f"{spelled[:60]}-{digest.hexdigest()[:8]}"


@contextmanager
def _destination(path: Path, replace: bool) -> Iterator[Path]:
    """Where to export. Without `replace`, a file that is already at `path` must be this very export."""
    if replace or not (path.exists() or path.is_symlink()):
        yield path
        return
    with TemporaryDirectory() as scratch:
        yield (again := Path(scratch, path.name))
        if not path.is_file() or not filecmp.cmp(again, path, shallow=False):
            raise InputError(
                f"{path} exists, and is not this export; choose another --out, or give --replace"
            )
