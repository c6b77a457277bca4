"""Small decoders, each traced once for all tests."""

from functools import cache

import torch

from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.model import Model
from orbital_bench.deploy.board.ort import import_onnxruntime
from orbital_bench.deploy.conversion import convert
from orbital_bench.extension import registry
from orbital_bench.plugins.compressors.qat.plugin import QAT
from tests.models.eegnet_cases import shaken
from tests.models.shallow_cases import layout

LAYOUT = layout(22, 250, 4)
X = torch.randn(12, 22, 250, generator=torch.Generator().manual_seed(0))


@cache
def decoder(name, quantised=False, folded=True):
    if quantised:
        return QAT(folded=folded).compress(decoder(name), 0, X)
    torch.manual_seed(0)
    model = registry.create(Model, name)
    return Decoder(model, LAYOUT, shaken(model.build(LAYOUT)).eval())


@cache
def conversion(name, quantised=False, folded=True):
    return convert(decoder(name, quantised, folded).net if quantised else decoder(name).net, X, folded)


@cache
def graph(name, precision, folded=True):
    return conversion(name, precision == "int8", folded).graph(precision)


@torch.no_grad()
def logits(name, precision="fp32"):
    return (decoder(name, True, True) if precision == "int8" else decoder(name)).net(X).numpy()


def run(onnx, x):
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1
    return import_onnxruntime().InferenceSession(onnx, options).run(None, {"trials": x.numpy()})[0]
