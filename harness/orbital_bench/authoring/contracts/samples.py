"""The small, seeded networks and trials that plugins are tried on."""

from functools import cache

import torch
from torch import Tensor, nn

from orbital_bench.authoring.contracts.clauses import require
from orbital_bench.data.layout import Layout
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.model import Model
from orbital_bench.extension import registry
from orbital_bench.robustness.target import input_gradient

LAYOUT = Layout(
    channels=tuple("Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz".split()),  # noqa: SIM905
    samples=1125,
    rate=250,
    classes=("feet", "left_hand", "right_hand", "tongue"),
)
"""BCI Competition IV-2a's."""
SMALL = (4, 32)
"""The channels and samples of the small network's trials."""


def trials(count: int, shape: tuple[int, int] = (len(LAYOUT.channels), LAYOUT.samples)) -> Tensor:
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(count))


def small_network(classes: int) -> nn.Module:
    torch.manual_seed(classes)
    return nn.Sequential(nn.Flatten(), nn.Linear(SMALL[0] * SMALL[1], 16), nn.Tanh(), nn.Linear(16, classes))


def settled(net: nn.Module) -> nn.Module:
    """In evaluation mode, after training passes have moved its batch norms off their initial identity."""
    with torch.no_grad():
        for count in (4, 5):
            net.train()(trials(count))
    return net.eval()


@cache
def _eegnet() -> Decoder:
    model = registry.create(Model, "eegnet")
    torch.manual_seed(0)
    return Decoder(model, LAYOUT, settled(model.build(LAYOUT)))


def eegnet() -> Decoder:
    return Decoder.from_artefact(_eegnet().to_artefact())


def logits_and_gradient(net: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """Checks that the network can be attacked. The gradient is of the first logit less the second."""
    logits = net((x := x.clone().requires_grad_()).clone())
    require(
        isinstance(logits, Tensor)
        and logits.shape == (len(x), len(LAYOUT.classes))
        and logits.isfinite().all(),
        "its network must give finite logits of shape (trials, classes)",
    )
    lead = logits[:, 0] - logits[:, 1]
    gradient = input_gradient(lead, x, torch.ones_like(lead))
    require(
        gradient.isfinite().all() and gradient.flatten(1).any(1).all(),
        "its network's input gradient is zero or not finite, so attacks would flatter it",
    )
    return logits.detach(), gradient
