"""The fast path for a network that computes an EEGNet."""

from functools import cached_property

import torch
from torch import Tensor, nn

from orbital_bench.plugins.models.chain.accelerator import ChainAccelerator
from orbital_bench.plugins.models.eegnet.compiled_evaluation import CompiledEEGNet
from orbital_bench.plugins.models.eegnet.compiled_training import compiled_training_logits
from orbital_bench.plugins.models.eegnet.fold import fold
from orbital_bench.plugins.models.eegnet.moments import compiled_moments, moments_in_torch
from orbital_bench.plugins.models.eegnet.parts import Parts, parts_of, spare_taps
from orbital_bench.plugins.models.eegnet.training import training_logits
from orbital_bench.plugins.models.folded import FoldedLogits
from orbital_bench.plugins.models.kernels.activations import compiled_activation


class FoldedEEGNet(ChainAccelerator):
    parts_of = staticmethod(parts_of)

    def kernel(self, parts: Parts) -> nn.Module:
        folded = fold(parts)
        known = compiled_activation(folded.activation1) and compiled_activation(folded.activation2)
        return CompiledEEGNet(folded) if folded.spatial.is_cpu and known else FoldedLogits(folded)

    def summarise(self, x: Tensor) -> Tensor | None:
        if not (parts := self._trained):
            return None
        moments = compiled_moments if self._fits_training_kernels(x) else moments_in_torch
        return moments(x, parts.temporal.weight.shape[3] + sum(spare_taps(parts.temporal)))

    def training_logits(self, x: Tensor, summary: Tensor | None = None) -> Tensor:
        if not (self._trained and self.training and self.training.takes(x)):
            return super().training_logits(x)
        if summary is None or x.requires_grad:
            summary = self.summarise(x)
        assert summary is not None
        if not (compiled := self._fits_training_kernels(x)):
            self.net.train()
        logits = compiled_training_logits if compiled else training_logits
        return self.training.chain.finish(logits(self.training.parts(), self.training.modules, x, summary))

    @cached_property
    def _trained(self) -> Parts | None:
        """The layers of a training pass, if it has the three batch norms that the folded pass computes."""
        parts = self.training.traced if self.training else None
        norms = (parts.norm0, parts.norm1, parts.norm2) if parts else (None,)
        return parts if all(norm and len(norm.weights()) == 4 for norm in norms) else None

    def _fits_training_kernels(self, x: Tensor) -> bool:
        """They check no bounds, and give no gradient for the input."""
        shaped = x.shape[1:] == (self.chain.channels, self.chain.samples) and x.dtype == torch.float32
        return shaped and x.is_cpu and not x.requires_grad and self._trains_compiled

    @cached_property
    def _trains_compiled(self) -> bool:
        """The training kernels have only the default activation and dropout."""
        parts = self._trained
        assert parts is not None
        elus = all(
            (each.kind, each.parameter) == ("elu", 1) for each in (parts.activation1, parts.activation2)
        )
        return elus and not any(each and each.whole_maps for each in (parts.dropout1, parts.dropout2))
