"""Which of ShallowConvNet's filters stay, and the weights that go with them."""

from torch import Tensor, nn

import orbital_bench as ob

TEMPORAL = "conv_time_spat.conv_time.weight"
SPATIAL = "conv_time_spat.conv_spat.weight"
CLASSIFIER = "final_layer.conv_classifier.weight"


def kept_weights(net: nn.Module, temporal: int, spatial: int, choose: ob.Choose) -> dict[str, Tensor]:
    """The state of `net` with that many temporal and spatial filters."""
    state = net.state_dict()
    in_time = choose(_importance(state[TEMPORAL], state[SPATIAL]), temporal)
    in_space = choose(_importance(state[SPATIAL], state[CLASSIFIER]), spatial)
    for name, value in state.items():
        if name.startswith("conv_time_spat.conv_time."):
            state[name] = value[in_time]
        elif name.startswith(("conv_time_spat.conv_spat.", "bnorm.")) and value.ndim:
            state[name] = value[in_space]
    state[SPATIAL] = state[SPATIAL][:, in_time]
    state[CLASSIFIER] = state[CLASSIFIER][:, in_space]
    return state


def _importance(own: Tensor, outgoing: Tensor) -> Tensor:
    """A filter's L1 magnitude, times that of the weights that read it."""
    return (own.abs().sum((1, 2, 3)) * outgoing.abs().sum((0, 2, 3))).cpu()
