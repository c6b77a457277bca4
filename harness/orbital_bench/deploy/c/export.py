"""`ob.export_c`: a folder with a decoder's C, its self-test and its card."""

import math
import shutil
import subprocess
import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.c.card import card
from orbital_bench.deploy.c.program import CProgram, c_program
from orbital_bench.deploy.c.writing import render
from orbital_bench.deploy.causal import causal_front_end, signal_like
from orbital_bench.errors import InputError, RunError
from orbital_bench.generated import GeneratedFiles

LIST = ".orbital-bench-export.json"
TOLERANCE = 1e-3
"""As a share of the largest logit."""
TESTED_DECISIONS = 4
MOST_TESTED_SAMPLES = 4096
"""After the first window. With a long hop, the self-test checks fewer decisions."""


def export_c(
    decoder: Decoder,
    folder: str | PathLike[str],
    hop: int | None = None,
    *,
    prefix: str = "decoder",
    notes: Mapping[str, str] | None = None,
) -> Path:
    """Write the whole decoder as streaming C, once this machine's compiler has passed its self-test.

    It decides every `hop` samples; by default as often as its stride allows, up to 20 times a second.
    `notes` are further lines of its card. Of the folder's files, only an unedited export's are replaced.
    """
    return write_folder(decoder, c_program(decoder, hop, prefix), Path(folder).expanduser(), notes or {})


def write_folder(decoder: Decoder, program: CProgram, folder: Path, notes: Mapping[str, str]) -> Path:
    prefix = program.prefix
    build = ["cc", "-std=c99", "-O2", f"{prefix}.c", f"{prefix}_selftest.c", "-lm", "-o", "selftest"]
    command = f"{' '.join(build)} && ./selftest"
    files = {
        f"{prefix}.h": program.header,
        f"{prefix}.c": program.source,
        f"{prefix}_vectors.h": _vectors(decoder, program),
        f"{prefix}_selftest.c": render("selftest.c", program=program, command=command, tolerance=TOLERANCE),
        f"{prefix}_card.txt": card(decoder, program, command, notes),
    }
    _run_self_test(files, build)
    try:
        ours = GeneratedFiles(folder, LIST, ("",), recognised=lambda _: ())
        ours.replace({name: text.encode() for name, text in files.items()})
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: cannot be written as a folder: {error}") from error
    return folder


def logits_of_windows(decoder: Decoder, signal: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`decoder.predict` for windows that are given by their first samples, since a stream has no cues."""
    front_end, _ = causal_front_end(decoder)
    from_cue = front_end.preprocessing.model_copy(update={"start": 0.0})
    return replace(decoder, front_end=front_end.model_copy(update={"preprocessing": from_cue})).predict(
        signal, starts
    )


def _vectors(decoder: Decoder, program: CProgram) -> str:
    """Noise of the decoder's usual amplitude. A person's EEG must not travel with the firmware."""
    starts = program.hop * np.arange(min(TESTED_DECISIONS, 1 + MOST_TESTED_SAMPLES // program.hop))
    samples, (front_end, _) = program.samples + int(starts[-1]), causal_front_end(decoder)
    shape = math.ceil(samples / program.samples) + 1, len(program.channels), decoder.layout.samples
    noise = (front_end.deviation or 1.0) * np.random.default_rng(0).standard_normal(shape)
    signal = signal_like(noise, decoder)[:, :samples]
    # Whole numbers times a power of two are exact in float32, and take half the flash.
    step = 2.0 ** math.ceil(math.log2(np.abs(signal).max() / 1000))
    steps = np.rint(signal / step).astype(np.int64)
    expected = logits_of_windows(decoder, steps * step, starts)
    return render("vectors.h", program=program, steps=steps.T, step=step, expected=expected)


def _run_self_test(files: Mapping[str, str], build: list[str]) -> None:
    if not shutil.which(build[0]):
        warnings.warn("there is no C compiler (`cc`) here, so the self-test was not run", stacklevel=3)
        return
    with TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        for command in build, [str(Path(scratch, build[-1]))]:
            ended = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
            if ended.returncode:
                output = (ended.stdout + ended.stderr).strip()[-1000:]
                raise RunError(f"the C failed its self-test, so nothing was written: {output}")
