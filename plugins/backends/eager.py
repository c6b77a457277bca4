"""The `torch` backend."""

import copy
from contextlib import ExitStack
from importlib.metadata import version
from typing import Literal

import numpy as np

import orbital_bench as ob


class Torch(ob.Backend):
    """The graph in eager PyTorch and FP32: what deploying nothing costs."""

    name = "torch"

    device: Literal["cpu", "cuda"] = "cpu"
    """On the CPU it takes one thread."""

    def platform(self) -> ob.Platform:
        runtime = f"torch {version('torch')}"
        if self.device == "cpu":
            return ob.Platform(ob.processor(), f"{runtime}, 1 thread", ("fp32",))
        import torch

        name, uuid = ob.gpu()
        if not torch.cuda.is_available():
            raise ob.InputError(f"{runtime} cannot use the {name}; install a build for this CUDA version")
        return ob.Platform(name, runtime, ("fp32",), uuid)

    def load(self, graph: ob.Graph) -> ob.Engine:
        import torch

        self.platform().require(graph.precision)
        module = copy.deepcopy(graph.module).to(self.device)
        restore = ExitStack()
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        restore.enter_context(ob.full_precision(torch.device(self.device)))

        @torch.inference_mode()
        def infer(trial: np.ndarray) -> np.ndarray:
            return module(torch.tensor(trial, device=self.device)).cpu().numpy()

        return ob.Engine(infer, close=restore.close)
