"""Plugins that make a whole study take seconds, loaded as a user's file is."""

import os
from pathlib import Path

import numpy as np

import orbital_bench as ob
from orbital_bench.data.recording import Recording


class Blobs(ob.Dataset):
    """Simulated trials whose class shifts the first channel."""

    name = "blobs"
    simulated = True
    shuffle_test_labels: bool = False
    trials: int = 100

    def class_names(self):
        return ("left", "right")

    def read(self, subject, root):
        for day in (1, 2):
            random = np.random.default_rng([subject, day])
            y = np.arange(self.trials) % 2
            x = random.normal(size=(self.trials, 3, 64))
            x[:, 0] += y[:, None] - 0.5
            y = random.permutation(y) if self.shuffle_test_labels and day == 2 else y
            labels = [self.class_names()[label] for label in y]
            yield Recording(
                source="blobs",
                signal=x,
                channels=("a", "b", "c"),
                rate=64,
                labels=labels,
                cues=None,
                day=str(day),
            )


class Perceptron(ob.Model):
    """One hidden layer."""

    name = "perceptron"
    hidden: int = 8

    def build(self, layout):
        from torch import nn

        inputs = len(layout.channels) * layout.samples
        return nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, self.hidden), nn.ELU(), nn.Dropout(0.1), nn.Linear(self.hidden, 2)
        )

    def widths(self):
        return (self.hidden,)

    def narrowed(self, reduction):
        return self.model_copy(update={"hidden": round(self.hidden * (1 - reduction))})

    def prune(self, net, narrow, layout, choose):
        kept, weights = choose(net[1].weight.abs().sum(1), narrow.hidden), net.state_dict()
        weights |= {name: weights[name][kept] for name in ("1.weight", "1.bias")}
        small = narrow.build(layout)
        small.load_state_dict(weights | {"4.weight": weights["4.weight"][:, kept]})
        return small


class Faulty(ob.Objective):
    """Cross-entropy, but while the file `fuse` exists, the first task to use it blows."""

    name = "faulty"
    fuse: str
    how: str

    def loss(self, batch):
        from torch.nn.functional import cross_entropy

        if Path(self.fuse).exists():
            Path(self.fuse).unlink()
            if self.how == "die":
                os.kill(os.getpid(), 9)
            raise ZeroDivisionError("the plugin's own fault")
        return cross_entropy(batch.logits(batch.x), batch.y)


@ob.hookimpl
def register_datasets(register):
    register(Blobs)


@ob.hookimpl
def register_models(register):
    register(Perceptron)


@ob.hookimpl
def register_objectives(register):
    register(Faulty)
