"""Turns the weights that earlier releases of braindecode saved into those of today's classes."""

import torch
from torch import Tensor, nn

# The classes whose earlier releases have been compared with today's.
CLASSES = {"EEGNet", "ShallowFBCSPNet", "Deep4Net"}
# Until 1.0, a max-norm layer limited its weight in `forward`. Now a parametrisation does the same.
LIMITED = ("conv_spatial", "final_layer.linearconstraint")


def modernised(tensors: dict[str, Tensor], net: nn.Module) -> dict[str, Tensor]:
    """Names may have any prefix. The tensors for any other network come back as they are."""
    if not any(c.__name__ in CLASSES and c.__module__.startswith("braindecode.") for c in type(net).__mro__):
        return tensors
    own = net.state_dict()
    renamed = {
        **(getattr(net, "mapping", None) or {}),
        **{f"{layer}.weight": f"{layer}.parametrizations.weight.original" for layer in LIMITED},
    }
    new = {}
    for name, value in tensors.items():
        for old, today in renamed.items():
            if today in own and f".{name}".endswith(f".{old}") and not name.endswith(today):
                name = name.removesuffix(old) + today
        new[name] = value
    temporal = "conv_time_spat.conv_time.weight"
    for name in [name for name in new if name.endswith(temporal) and temporal in own]:
        _split_first_layer(new, name.removesuffix("conv_time.weight"), len(own[temporal]))
    return new


def _split_first_layer(tensors: dict[str, Tensor], prefix: str, filters: int) -> None:
    """`split_first_layer=False` saved one convolution over channels and time, and no longer builds.

    Two layers compute the same if each temporal filter picks out one tap, and the spatial layer weighs them.
    """
    joint = tensors[f"{prefix}conv_time.weight"]
    if f"{prefix}conv_spat.weight" in tensors or joint.ndim != 4 or joint.shape[2] > filters:
        return
    picks = torch.eye(filters, joint.shape[2], dtype=joint.dtype)
    if (bias := tensors.get(f"{prefix}conv_time.bias")) is not None:
        tensors[f"{prefix}conv_spat.bias"] = bias
    tensors[f"{prefix}conv_time.weight"] = picks[:, None, :, None]
    tensors[f"{prefix}conv_time.bias"] = joint.new_zeros(filters)
    tensors[f"{prefix}conv_spat.weight"] = torch.einsum("ocl,fl->ofc", joint[..., 0], picks)[:, :, None]
