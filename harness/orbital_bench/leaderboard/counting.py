"""Counts an entry's device costs again, where the emulator's tools are installed."""

from collections.abc import Iterator

from orbital_bench.deploy.backend import Backend
from orbital_bench.deploy.emulation import count
from orbital_bench.deploy.emulator import Emulator
from orbital_bench.errors import InputError
from orbital_bench.leaderboard.cases import Case, plugin
from orbital_bench.leaderboard.entry import COUNTED, Costs

TOLERANCES = {"per_decision": 0.05, "ram": 0.01, "flash": 0.01}
"""A run counts one decoder, and functions such as `expf` branch on values, so its others differ a little."""


class Recount:
    """The board shows the larger of the entry's counts and `largest`, so a tolerance gains it nothing."""

    def __init__(self, claimed: Costs | None) -> None:
        self.claimed, self.remark = claimed, ""
        self.largest: Costs | None = None
        self._backend: Emulator | None = None
        if claimed is None:
            return
        try:
            backend = plugin(Backend, {**claimed.backend, "hop": claimed.hop})
            if not isinstance(backend, Emulator):
                raise InputError(f"the {backend.name} backend counts no instructions")
            self._backend, self._platform = backend, backend.platform()
        except InputError as error:
            self.remark = f"Its device costs were NOT counted again, and stay self-reported: {error}"
        else:
            self.remark = f"Its device costs were counted again, with {self._platform.runtime}."
            if self._platform.runtime != claimed.tools:
                self.remark += f" Its own are from {claimed.tools}, so a difference refutes nothing."
            self.remark += " A signed verification shows the larger counts."

    def understated(self, case: Case) -> Iterator[str]:
        if not (self.claimed and self._backend):
            return
        claimed, platform = self.claimed, self._platform
        try:
            counts = count(self._backend, case.decoder, case.fold.test)
        except InputError as error:
            yield f"it has device costs, but cannot be counted: {error}"
            return
        found = Costs.of(counts, claimed.backend, platform.device, platform.runtime)
        self.largest = found.at_least(self.largest or found)
        if (found.core, found.hop, found.rate) != (claimed.core, claimed.hop, claimed.rate):
            yield f"it misstates its costs' setting: a {found.core}, at hop {found.hop} and {found.rate:g} Hz"
        for name, unit in COUNTED.items() if found.tools == claimed.tools else ():
            if getattr(found, name) > (1 + TOLERANCES[name]) * getattr(claimed, name):
                yield f"the decoder takes {getattr(found, name):,} {unit}, not {getattr(claimed, name):,}"
