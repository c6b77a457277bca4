"""One trial at a time in ONNX Runtime, on one thread."""

import statistics
import warnings

import numpy as np
import pytest
import torch

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed

ROUNDS = 15


def answering(path, x):
    options = ob.import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1
    session = ob.import_onnxruntime().InferenceSession(path, options)
    feeds = [{session.get_inputs()[0].name: trial[None]} for trial in x.numpy()]
    return lambda: [session.run(None, feed)[0] for feed in feeds]


def median_seconds(work):
    return statistics.median(timed(work)[0] for _ in range(ROUNDS))


@pytest.mark.parametrize(
    ("model", "goal"), [pytest.param("eegnet", 10, marks=pytest.mark.headline), ("shallow", None)]
)
def test_folded_export(race, tmp_path, model, goal):
    """Against torch's own export of the same weights."""
    net, x = workload.decoder(model).net, workload.trials("test")[0]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (x[:1],), tmp_path / "usual.onnx", external_data=False, verbose=False)
    usual = answering(tmp_path / "usual.onnx", x)
    folded = answering(ob.export(net, tmp_path / "folded.onnx", x[:1]), x)
    gap = np.abs(np.subtract(folded(), usual())).max()
    assert gap <= 1e-4
    name = f"{model} ONNX export, {len(x)} trials at batch 1"
    race(name, folded, median_seconds(usual), goal, rounds=ROUNDS, note=f"logits within {gap:.0e}")


@pytest.mark.parametrize("model", ["eegnet", "shallow"])
@pytest.mark.parametrize(("compressor", "by"), [("magnitude", 25), ("magnitude", 50), ("ptq", 0)])
def test_compressed_export(race, tmp_path, model, compressor, by):
    """Against our export of its parent."""
    parent, x = workload.decoder(model), workload.trials("test")[0]
    child = parent.compressed(ob.create(ob.Compressor, compressor), by / 100, *workload.trials("train"))
    ours, theirs = (answering(ob.export(one, tmp_path / "one.onnx", x[:1]), x) for one in (child, parent))
    name = f"{model} ONNX export, {f'S{by}' if by else 'INT8'} against Full"
    race(name, ours, median_seconds(theirs), rounds=ROUNDS)
