"""Stored trials and decoders, on the worker's device."""

import torch
from torch import Tensor

from orbital_bench.artefact import Artefact
from orbital_bench.data.trials import Trials
from orbital_bench.decoder.decoder import Decoder


def labelled(trials: Trials, device: str) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(trials.x).to(device), torch.from_numpy(trials.y).to(device)


def decoder_on(artefact: Artefact, device: str) -> Decoder:
    decoder = Decoder.from_artefact(artefact)
    decoder.net.to(device)
    return decoder
