"""The simulated trials, and the networks that the CPU trains for every part to share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

import orbital_bench as ob
from orbital_bench.decoder.recorded_inputs import recorded_trials
from orbital_bench.extension import registry
from orbital_bench.training.loop import fit
from orbital_bench.training.recipe import Recipe

EPS, TRAINING_EPOCHS = 0.005, 40
FULL = {"trials": 288, "channels": 22, "classes": 4, "rate": 250}
SMALL = {"trials": 48, "channels": 8, "classes": 2, "rate": 64}
TRAINED = "eegnet", "shallow", "lstm"


class Recurrent(nn.Module):
    """A user's own network, of the kind whose input gradient cuDNN refuses."""

    def __init__(self, layout):
        super().__init__()
        self.filters = nn.Conv1d(len(layout.channels), 8, 16, stride=4)
        self.lstm, self.classify = nn.LSTM(8, 8, batch_first=True), nn.Linear(8, len(layout.classes))

    def forward(self, x):
        power = nn.functional.avg_pool1d(self.filters(x).square(), 16)
        return self.classify(self.lstm(power.transpose(1, 2))[0].mean(1))


@dataclass
class Cases:
    device: str
    folder: Path

    @cached_property
    def dataset(self):
        size = SMALL if self.device == "cpu" else FULL
        return registry.create(ob.Dataset, {"name": "simulated", "runs": 1, "lapses": 0.1, **size})

    @cached_property
    def days(self):
        """As `ob.evaluate` takes a recorded signal: first the training day, and then the test day."""
        classes = self.dataset.class_names()
        return [
            {"x": day.signal, "y": [classes.index(label) for label in day.labels], "cues": day.cues}
            | {"rate": day.rate, "channels": day.channels, "preprocessing": {"band": (4, 30)}}
            for day in self.dataset.read(1, None)
        ]

    @cached_property
    def _trials(self):
        return [recorded_trials(None, **day) for day in self.days]

    @property
    def layout(self):
        return self._trials[0].layout.model_copy(update={"classes": self.dataset.class_names()})

    def trials(self, part, device="cpu", count=None):
        own = self._trials[part == "test"]
        return tuple(torch.tensor(array[:count], device=device) for array in (own.x, own.y))

    def new(self, name):
        torch.manual_seed(0)
        return (Recurrent if name == "lstm" else registry.create(ob.Model, name).build)(self.layout)

    def train(self, net, device, epochs, objective="clean", rate=3e-4):
        objective = registry.create(ob.Objective, objective).against(ob.Threat(eps=EPS))
        trials = self.trials("training", device)
        fit(net.to(device), objective, Recipe(rate=rate, epochs=epochs, patience=None), trials, trials, 0)
        return net.cpu()

    def store(self, name):
        net = self.train(self.new(name), "cpu", TRAINING_EPOCHS, rate=6e-4 if name == "shallow" else 3e-3)
        torch.save(net.state_dict(), self.folder / name)

    def trained(self, name):
        """On the CPU. `int8` is the EEGNet, quantised."""
        if name == "int8":
            source = ob.Decoder(registry.create(ob.Model, "eegnet"), self.layout, self.trained("eegnet"))
            calibration = self.trials("training", count=64)[0]
            return registry.create(ob.Compressor, "qat").compress(source, 0, calibration).net.eval()
        net = self.new(name)
        net.load_state_dict(torch.load(self.folder / name, weights_only=True))
        return net.eval()
