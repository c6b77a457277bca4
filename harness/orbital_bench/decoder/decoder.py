"""A network together with the options that rebuild it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from orbital_bench.artefact import Artefact
from orbital_bench.data.layout import Layout
from orbital_bench.data.trained_on import TrainedOn
from orbital_bench.decoder.compressor import Compressor
from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry


@dataclass(frozen=True)
class Decoder:
    model: Model
    layout: Layout
    net: nn.Module
    rebuilt_by: tuple[Compressor, ...] = ()
    """The compressors that changed the layers that `model` builds, in order."""
    trained_on: TrainedOn | None = None

    def to_artefact(self) -> Artefact:
        weights = {name: value.cpu().numpy().copy() for name, value in self.net.state_dict().items()}
        return Artefact(
            weights,
            {
                "model": self.model.spec(),
                "layout": self.layout.model_dump(mode="json"),
                "rebuilt_by": [compressor.spec() for compressor in self.rebuilt_by],
                "trained_on": self.trained_on and self.trained_on.model_dump(mode="json"),
            },
        )

    @classmethod
    def from_artefact(cls, artefact: Artefact) -> Self:
        model = registry.create(Model, artefact.facts["model"])
        layout = Layout.model_validate(artefact.facts["layout"])
        rebuilt_by = tuple(registry.create(Compressor, spec) for spec in artefact.facts["rebuilt_by"])
        with torch.random.fork_rng(devices=[]):
            net = model.build(layout)
            for compressor in rebuilt_by:
                net = compressor.rebuild(net)
        net.load_state_dict({name: torch.tensor(value) for name, value in artefact.arrays.items()})
        trained_on = artefact.facts.get("trained_on")
        return cls(model, layout, net.eval(), rebuilt_by, trained_on and TrainedOn(**trained_on))
