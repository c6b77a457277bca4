"""What a streaming decoder costs on a microcontroller."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from orbital_bench.options import Options


class Counts(Options):
    """From microvolts to logits. Work is in instructions, which are not cycles, and memory in bytes."""

    hop: PositiveInt
    """Samples from one decision to the next."""
    rate: PositiveFloat
    """Samples a second."""
    per_decision: PositiveInt
    """For all the samples of one hop, once the first window is full."""
    per_window: PositiveInt
    """From a reset to the first decision."""
    per_call: PositiveInt
    """The most that any one sample took."""
    flash: PositiveInt
    """Code and constants, with the library functions that they call."""
    ram: PositiveInt
    """The state, static data and the stack."""
    stack: NonNegativeInt

    @property
    def per_second(self) -> int:
        return round(self.per_decision * self.rate / self.hop)
