"""Build a braindecode classifier from plain options. Nothing that a suite says is imported or downloaded."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import mne
import numpy as np
import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.plugins.models.stock import construct

FROM_DATA = ("n_chans", "n_outputs", "n_times", "sfreq", "chs_info", "input_window_seconds")
ACTIVATIONS = {
    name.lower(): getattr(nn, name)
    for name in (*nn.modules.activation.__all__, "Identity")
    if name != "MultiheadAttention"
}


def build(model: str, options: Mapping[str, Any], layout: ob.Layout) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        from braindecode import models

    parameters = inspect.signature(getattr(models, model)).parameters
    arguments = {name: _argument(model, name, value, parameters) for name, value in options.items()}
    channels, classes = len(layout.channels), len(layout.classes)
    signal = {"n_chans": channels, "n_outputs": classes, "n_times": layout.samples, "sfreq": layout.rate}
    # Given channel names, STEEGFormer downloads a vocabulary to look them up in.
    described = {} if model == "STEEGFormer" else {"chs_info": _electrodes(layout)}
    try:
        with mne.use_log_level("error"):
            net = construct(model, **signal, **described, **arguments)
        # Lazy layers take their shapes in this pass, too.
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            logits = net.eval()(torch.zeros(2, channels, layout.samples))
    except Exception as error:
        raise ob.InputError(
            f"{model} does not run on {channels} channels of {layout.samples} samples at {layout.rate:g} Hz: "
            f"{error!r}; change its `options`, the channels or the window"
        ) from error
    if getattr(logits, "shape", None) != (2, classes):
        raise ob.InputError(f"{model} does not give one logit per class with these `options`; change them")
    for layer in net.modules():
        # Deep4Net's mean pooling keeps weights that it made in inference mode, where no gradient can pass.
        kept = {name: value for name, value in vars(layer).items() if isinstance(value, torch.Tensor)}
        vars(layer).update({name: value.clone() for name, value in kept.items() if value.is_inference()})
    return net.train()


def _argument(model: str, name: str, value: Any, parameters: Mapping[str, inspect.Parameter]) -> Any:
    if name in FROM_DATA:
        raise ob.InputError(f"{model}: option `{name}` comes from the data; remove it")
    if name not in parameters:
        known = [known for known in parameters if known not in FROM_DATA]
        raise ob.InputError(f"{model} has no option `{name}`; {ob.suggestion(name, known)}")
    default = parameters[name].default
    if value is not None and ("Module" in str(parameters[name].annotation) or isinstance(default, type)):
        if str(value).lower() not in ACTIVATIONS:
            raise ob.InputError(
                f"{model}: option `{name}` takes an activation of torch.nn, such as ELU, not {value!r}"
            )
        return ACTIVATIONS[str(value).lower()]
    return tuple(value) if isinstance(default, tuple) and isinstance(value, list) else value


def _electrodes(layout: ob.Layout) -> list[dict[str, Any]]:
    """MNE's description of each channel, placed by the 10-05 system where it has that name."""
    info = mne.create_info(list(layout.channels), layout.rate, "eeg")
    info.set_montage("colin27_1005", match_case=False, on_missing="ignore", verbose="error")
    return [{**channel, "loc": np.nan_to_num(channel["loc"])} for channel in info["chs"]]
