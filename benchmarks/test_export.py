"""One trial at a time in ONNX Runtime, on one thread: our export against torch's own of the same weights."""

import statistics
import warnings

import numpy as np
import pytest
import torch

import orbital_bench as ob
from benchmarks import workload
from benchmarks.conftest import timed
from orbital_bench.deploy.board.ort import import_onnxruntime

ROUNDS = 15


def answering(path, x):
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1
    session = import_onnxruntime().InferenceSession(path, options)
    feeds = [{session.get_inputs()[0].name: trial[None]} for trial in x.numpy()]
    return lambda: [session.run(None, feed)[0] for feed in feeds]


@pytest.mark.parametrize(("model", "goal"), [("eegnet", 6), ("shallow", None)])
def test_folded_export(race, tmp_path, model, goal):
    net, x = workload.decoder(model).net, workload.trials("test")[0]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (x[:1],), tmp_path / "usual.onnx", external_data=False, verbose=False)
    usual = answering(tmp_path / "usual.onnx", x)
    folded = answering(ob.export(net, tmp_path / "folded.onnx", x[:1]), x)
    gap = np.abs(np.subtract(folded(), usual())).max()
    assert gap <= 1e-4
    seconds = statistics.median(timed(usual)[0] for _ in range(ROUNDS))
    name = f"{model} ONNX export, {len(x)} trials at batch 1"
    race(name, folded, seconds, goal, rounds=ROUNDS, note=f"logits within {gap:.0e}")
