"""Build a decoder's C for one core, and run it under QEMU."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import orbital_bench as ob
from orbital_bench.plugins.backends.cortex_m import harness
from orbital_bench.plugins.backends.cortex_m.tools import GCC, QEMU, SIZE, Core, call

OPTIMISATION = ("-O2", "-ffunction-sections")
DECIDE, COUNT = range(2)
TICK_NS = 40
TICKS_A_CENTISECOND = 10**7 // TICK_NS
TOO_LARGE = "it does not fit the emulated board, which has 4 MB of flash and 16 MB of RAM"


class Image:
    """Its files live in `folder`."""

    def __init__(self, program: ob.CProgram, core: Core, folder: Path) -> None:
        self.program, self.core, self.folder = program, core, folder
        files = {
            "decoder.h": program.header,
            "decoder.c": program.source,
            "harness.c": harness.SOURCE,
            "board.ld": harness.LINKER_SCRIPT % core.ram,
        }
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        self._gcc("-c", "decoder.c")
        self._link("harness.elf", "harness.c", "-Wl,--entry=start")
        # Linked by itself, it keeps just the library functions that it calls.
        self._link("alone.elf", "-Wl,--entry=decoder_push,--undefined=decoder_reset")

    def decide(self, signals: np.ndarray) -> np.ndarray:
        """What the signals start with in common is played once, and the state after it copied."""
        differs = (signals != signals[0]).any((0, 1))
        shared = int(np.append(differs[:-1], True).argmax())
        words = [DECIDE, shared, signals.shape[2] - shared, len(signals)]
        answers = self._run(words, [signals[0, :, :shared], *signals[:, :, shared:]]).reshape(
            len(signals), -1
        )
        if not answers[:, 0].all():
            raise ob.RunError("the emulated decoder gave no decision at the last sample of a window")
        return answers[:, 1:].view("<f4")

    def count(self, signal: np.ndarray) -> ob.Counts:
        answer = self._run([COUNT, signal.shape[1]], [signal], "-icount", f"shift={harness.SHIFT}")
        (ticks, coarse, results), (state, stack, free) = answer[:-3].reshape(-1, 3).T, answer[-3:].tolist()
        taken = instructions(ticks, coarse)
        # The first call is one instruction long, so the rest of its count is the cost of reading the clock.
        _, loop, reset, *pushes = (taken - taken[0] + 1).tolist()
        if loop != harness.LOOP:
            raise ob.RunError(f"this QEMU counts {loop:,} instructions in a loop of {harness.LOOP:,}")
        if not free:
            raise ob.InputError(TOO_LARGE)
        samples, hop = self.program.samples, self.program.hop
        ends = (np.flatnonzero(results[3:]) + 1).tolist()
        if len(ends) < 2 or ends != list(range(samples, len(pushes) + 1, hop)):
            raise ob.RunError(f"counting needs a decision at sample {samples}, and then one every {hop}")
        code, data, zeroed = map(int, call(SIZE, "alone.elf", folder=self.folder).splitlines()[1].split()[:3])
        return ob.Counts(
            hop=hop,
            rate=self.program.rate,
            per_decision=round(sum(pushes[samples : ends[-1]]) / (len(ends) - 1)),
            per_window=reset + sum(pushes[:samples]),
            per_call=max(pushes),
            flash=code + data,
            ram=state + data + zeroed + stack,
            stack=stack,
        )

    def _gcc(self, *arguments: str) -> None:
        call(GCC, *self.core.flags, *OPTIMISATION, *arguments, folder=self.folder)

    def _link(self, name: str, *arguments: str) -> None:
        try:
            self._gcc(
                *arguments, "decoder.o", "-nostartfiles", "-Tboard.ld", "-Wl,--gc-sections", "-lm", "-o", name
            )
        except ob.RunError as error:
            if "will not fit in region" in str(error):
                raise ob.InputError(TOO_LARGE) from error
            raise

    def _run(self, words: list[int], signals: list[np.ndarray], *options: str) -> np.ndarray:
        samples = b"".join(signal.T.astype("<f4").tobytes() for signal in signals)
        (self.folder / "in").write_bytes(np.array(words, "<u4").tobytes() + samples)
        machine = "-machine", self.core.machine, "-nodefaults", "-display", "none", "-semihosting"
        call(QEMU, *machine, *options, "-kernel", "harness.elf", folder=self.folder)
        return np.fromfile(self.folder / "out", "<u4")


def instructions(ticks: np.ndarray, centiseconds: np.ndarray) -> np.ndarray:
    """The timer has 32 bits, and the coarse clock tells how often it wrapped."""
    wraps = np.rint((centiseconds * float(TICKS_A_CENTISECOND) - ticks) / 2**32)
    return np.rint((ticks + wraps * 2**32) * TICK_NS / 2**harness.SHIFT).astype(np.int64)
