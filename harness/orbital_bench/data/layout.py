"""What a decoder's input and output mean."""

from orbital_bench.options import Options


class Layout(Options):
    """The meaning of each axis of `(trials, channels, samples)` and of each logit."""

    channels: tuple[str, ...]
    samples: int
    rate: float
    """Samples per second."""
    classes: tuple[str, ...]
    """Class names, in the order of the logits."""
