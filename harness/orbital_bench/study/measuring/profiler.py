"""Profile a finished run: on this machine, or through a bundle on a board."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from orbital_bench.analysis.measurements import Measurement
from orbital_bench.analysis.scores import Variant
from orbital_bench.artefact import Artefact
from orbital_bench.decoder.model import Model
from orbital_bench.deploy.board.engine import Precision
from orbital_bench.deploy.settings import Profiling, Target
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.robustness.threat import Threat
from orbital_bench.study import decoders
from orbital_bench.study.cell import Cell
from orbital_bench.study.folder import RunFolder
from orbital_bench.study.measuring import hardware
from orbital_bench.study.measuring.bundle import Cargo, write_bundle
from orbital_bench.study.planning.profiling import exports, options, profiled
from orbital_bench.study.stages import profile as stage


@dataclass(frozen=True)
class Profiler:
    run: RunFolder
    profiling: Profiling
    say: Callable[[str], object]

    def measure_here(self) -> None:
        """Each row is kept as soon as it is measured."""
        available = self.profiling.availability()
        for line in available.substitutions:
            self.say(line)
        for target, platform in available.ready:
            for inputs, variant, folded, precision in self._exports(target):
                arguments = options(variant, folded, precision, target, platform, self.profiling)
                facts = stage.profile(inputs, "cpu", self._cell, **arguments).facts
                hardware.add(self.run, [Measurement(**facts)])

    def bundle(self, folder: Path, target: Target) -> int:
        cargo = (
            Cargo(
                *stage.prepare(inputs, self._cell, variant, folded, precision),
                inputs["replay"].arrays["worst"],
            )
            for inputs, variant, folded, precision in self._exports(target)
        )
        trials = self.run.fold(self._cell.subject, self._cell.seed).test.x
        return write_bundle(self.run, folder, target.backend, self.profiling, trials, cargo)

    @property
    def _cell(self) -> Cell:
        return self.run.cell(self.run.manifest.setting.subjects[0], self.run.manifest.suite["seeds"][0])

    def _exports(self, target: Target) -> Iterator[tuple[dict[str, Artefact], Variant, bool, Precision]]:
        run, cell, suite = self.run, self._cell, self.run.manifest.suite
        wanted = {}
        for variant in profiled(run.manifest.variants):
            decoder = decoders.of_run(run, variant.model, variant.name, cell.subject, cell.seed).artefact
            architecture = registry.create(Model, decoder.facts["model"])
            if forms := list(exports(variant, architecture, target, self.profiling)):
                wanted[variant] = decoder, forms
        if not wanted:
            raise InputError(f"int8 is measured on QAT variants, and {run.path} has none; add a `qat` block")
        trials = run.trials_for(cell)
        for variant, (decoder, forms) in wanted.items():
            inputs, name = {**trials, "decoder": decoder}, ("replay", variant.model, variant.name)
            self.say(f"{variant.model} {variant.name}")
            inputs["replay"] = (
                run.read(*name)
                if run.has(*name)
                else stage.replay(inputs, "cpu", cell, Threat(**suite["threat"]))
            )
            for folded, precision in forms:
                yield inputs, variant, folded, precision
