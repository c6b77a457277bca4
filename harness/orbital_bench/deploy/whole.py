"""One ONNX file for a whole decoder: its front end, and then its network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx

from orbital_bench.data.inputs import as_trials
from orbital_bench.deploy.board.engine import Precision
from orbital_bench.deploy.conversion import CHECKED_TRIALS, check_logits
from orbital_bench.deploy.front_end_graph import INPUT, CausalChain
from orbital_bench.errors import InputError


@dataclass(frozen=True)
class Whole:
    """What `decoder.predict` makes of an example that is cut off at several places."""

    chain: CausalChain
    signals: list[np.ndarray]
    trials: np.ndarray
    """The last window of each, as the network takes it."""
    expected: np.ndarray

    @classmethod
    def of(cls, decoder: Any, example: Any) -> Self:
        chain = CausalChain.of(decoder)
        batch = as_trials(example[None] if getattr(example, "ndim", 3) == 2 else example, "the example")
        signal, fewest = batch[0].astype(np.float32), chain.fewest_samples
        if len(signal) != len(decoder.channels) or signal.shape[1] < fewest:
            raise InputError(
                f"the example's signal is {signal.shape}; with the front end, give a recording in microvolts "
                f"of {len(decoder.channels)} channels and at least {fewest} samples at {chain.rate:g} Hz"
            )
        lengths = np.unique(np.linspace(fewest, signal.shape[1], CHECKED_TRIALS, dtype=int)).tolist()
        cues = [chain.last_cue(length) for length in lengths]
        trials = chain.front_end.trials(signal, cues, chain.layout).x
        return cls(chain, [signal[None, :, :n] for n in lengths], trials, decoder.predict(signal, cues))

    def metadata(self) -> dict[str, Any]:
        rate, fewest = self.chain.rate, self.chain.fewest_samples
        return {
            "front_end": True,
            "input": f"raw microvolts at {rate:g} Hz, as (batch, channels, samples): at least {fewest} "
            "samples without a gap. The logits are those of the last window",
            "rate": rate,
            "samples": fewest,
            "mixing": None,
        }

    def around(self, network: bytes, precision: Precision) -> bytes:
        model = self.chain.before(onnx.load_model_from_string(network))
        cases = [({INPUT: signal}, self.expected[[row]]) for row, signal in enumerate(self.signals)]
        cases.append(({INPUT: self.signals[0].repeat(2, axis=0)}, self.expected[[0, 0]]))
        check_logits(model, precision, cases)
        return model.SerializeToString()
