"""What someone who has only the exported folder needs to know. It is plain text, so that names stay text."""

import textwrap
from collections.abc import Iterable, Mapping

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.deploy.c.program import CProgram
from orbital_bench.deploy.causal import causal_front_end

LABEL_WIDTH = 14


def card(decoder: Decoder, program: CProgram, self_test: str, notes: Mapping[str, str]) -> str:
    window, hop = program.samples / program.rate, program.hop / program.rate
    lines = {
        "Channels": f"In this order: {', '.join(program.channels)}",
        "Input": f"Microvolts at {program.rate:g} Hz, unfiltered, referenced as the training recordings were",
        "Classes": f"In the order of the logits, whose largest decides: {', '.join(program.classes)}",
        "Front end": ", ".join(_steps(decoder, program)) or "None",
        "Window": f"{program.samples} samples ({window:.3g} s). {_place_of_window(decoder, window)}",
        "Latency": f"The first decision comes {window:.3g} s after a reset, and then one every {program.hop} "
        f"samples ({1000 * hop:.3g} ms), with its window's last sample. Nothing reads ahead",
        "Memory": f"{_buffers(program):,} bytes of network buffers in {program.prefix}_state, and "
        f"{_weights(program):,} bytes of weights. The self-test prints the size of the whole state",
        **notes,
    }
    filled = (
        textwrap.fill(
            f"{_printable(label) + ':':{LABEL_WIDTH - 1}} {_printable(text)}.",
            100,
            subsequent_indent=" " * LABEL_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, text in lines.items()
    )
    return "\n".join(
        [
            "A streaming EEG decoder, written by orbital-bench",
            "",
            *filled,
            "",
            "Self-test:",
            f"    {self_test}",
            "",
        ]
    )


def _printable(text: object) -> str:
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in str(text))


def _steps(decoder: Decoder, program: CProgram) -> Iterable[str]:
    front_end, _ = causal_front_end(decoder)
    low, high = front_end.preprocessing.band or (None, None)
    if decoder.layout.rate != program.rate:
        yield f"resampling to {decoder.layout.rate:g} Hz"
    if edges := [f"{side} {edge:g} Hz" for side, edge in (("from", low), ("to", high)) if edge]:
        yield f"a Butterworth filter {' '.join(edges)}"
    if front_end.preprocessing.scale == "standardised":
        yield "moving standardisation"
    if front_end.mixing:
        yield f"a fixed scale or alignment, fitted on {front_end.mixing.fitted_on}"


def _place_of_window(decoder: Decoder, seconds: float) -> str:
    start = causal_front_end(decoder)[0].preprocessing.start or 0
    return (
        f"It was trained and scored on windows from {start:g} to {start + seconds:.3g} s after a cue. "
        "For any other window it still answers with one of its classes, and never with 'none'"
    )


def _buffers(program: CProgram) -> int:
    schedule = program.schedule
    return 4 * sum(
        (step.capacity + schedule.queue(index) * step.given.shared_from) * step.given.width
        for index, step in enumerate(schedule.steps)
    )


def _weights(program: CProgram) -> int:
    layers = (step.layer for step in program.schedule.steps)
    return 4 * sum(values.size for one in layers for values in (one.weights, one.bias) if values is not None)
