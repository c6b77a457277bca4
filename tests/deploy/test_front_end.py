"""An export with its front end gives `predict`'s logits from microvolts."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import orbital_bench as ob
from orbital_bench.data.fitting import Mixing
from orbital_bench.data.front_end import FrontEnd
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.deploy.board.ort import import_onnxruntime
from orbital_bench.deploy.conversion import OPSET
from orbital_bench.deploy.front_end_graph import CausalChain

LAYOUT = ob.Layout(channels=("C3", "Cz", "C4"), samples=100, rate=100, classes=("left", "right"))
MIXING = Mixing.of(np.random.default_rng(0).normal(0, 0.1, (3, 3)), "nothing")
CHAINS = {
    "standardised": (100, {}),
    "slow high-pass": (100, {"band": (0.1, None), "scale": "microvolts"}),
    "low-pass, which keeps the offset": (128, {"band": (None, 30), "scale": "microvolts"}),
    "no filter": (100, {"band": None, "factor": 0.05}),
    "not called causal, but reads nothing later": (
        100,
        {"causal": False, "band": None, "scale": "microvolts"},
    ),
    "fixed and aligned": (250, {"scale": "fixed", "alignment": "euclidean"}),
    "standardised and aligned": (200, {"alignment": "euclidean", "start": 0.37}),
    "stored": (1000, {"scale": "stored"}),
    "upsampled": (64, {"band": (4, 20), "start": 0.31}),
    "upsampled twofold": (50, {"band": (4, 20), "start": -0.25}),
}


def decoder_with(rate=100, options=None):
    chain = Preprocessing(**{"causal": True, "duration": 1, "rate": 100} | (options or {}))
    mixing = MIXING if chain.fitted_on == "training" else None
    front_end = FrontEnd(preprocessing=chain, rate=rate, mixing=mixing, microvolts=8)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(300, 2))
    return ob.Decoder(None, LAYOUT, net, front_end=front_end)


def recording(samples, dead=0.5):
    """With offsets of up to 50 mV, and an electrode that starts as mere rounding, for the share `dead`."""
    noise = np.random.default_rng(1).normal(0, 10, (3, samples))
    noise[2, : int(dead * samples)] /= 10_000
    return (noise + np.array([[50_000], [0], [-30_000]])).astype(np.float32)


def alone(chain):
    """The front end before a network that returns its input."""
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("trials", "out"))
    graph = helper.make_graph([helper.make_node("Identity", ["trials"], ["out"])], "nothing", *ends)
    return chain.before(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
    )


def answering(model):
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = import_onnxruntime().InferenceSession(model.SerializeToString(), options)
    return lambda signals: session.run(None, {"microvolts": signals})[0]


def last_window(decoder, signal):
    """Found by trying cues from the end backwards, and not by the exporter's arithmetic."""
    start = signal.shape[1] - round((decoder.preprocessing.start + 0.96) * decoder.rate)
    for cue in range(start, start - round(0.1 * decoder.rate), -1):
        try:
            return decoder.front_end.trials(signal, [cue], decoder.layout).x
        except ob.InputError as error:
            assert "does not fit" in str(error)
    return None


@pytest.mark.filterwarnings("ignore:channel C4 is flat")
@pytest.mark.parametrize("name", CHAINS)
def test_the_graph_gives_the_last_window_that_predict_can(name):
    decoder = decoder_with(*CHAINS[name])
    chain = CausalChain.of(decoder)
    answer, signal, fewest = answering(alone(chain)), recording(30 * CHAINS[name][0]), chain.fewest_samples
    for length in (*range(fewest, fewest + 5), 4 * fewest + 1, signal.shape[1]):
        expected = last_window(decoder, signal[:, :length])
        np.testing.assert_allclose(answer(signal[None, :, :length]), expected, rtol=1e-6, atol=1e-5)
    assert last_window(decoder, signal[:, : fewest - 1]) is None
    for length in (0, 1, fewest - 1):
        with pytest.raises(Exception, match="shorter than one window"):
            answer(signal[None, :, :length])


def test_one_bad_signal_of_a_batch_fails_it():
    answer, good = answering(alone(CausalChain.of(decoder_with()))), recording(300)
    for value in (np.nan, np.inf):
        bad = good.copy()
        bad[1, 5] = value
        with pytest.raises(Exception, match="NaN or infinite"):
            answer(np.stack([good, bad]))
    with pytest.raises(Exception, match="not in microvolts"):
        answer(np.stack([good, good / 1e6]))


def test_the_file_takes_microvolts_and_says_so(tmp_path):
    whole, signal = decoder_with(250, {"scale": "fixed"}), recording(1500)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(200, 2))
    decoder = replace(
        whole, net=net, layout=LAYOUT.keeping([2, 0]), front_end=whole.front_end.keeping([2, 0])
    )
    model = onnx.load(ob.export(decoder, tmp_path / "a.onnx", signal[[1, 0]], front_end=True))
    signals = np.stack([signal[[2, 0]], signal[[0, 1]]])
    expected = np.vstack([decoder.predict(one, [1375]) for one in signals])
    np.testing.assert_allclose(answering(model)(signals), expected, atol=1e-5)
    assert {node.domain for node in model.graph.node} == {""}
    facts = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (facts["front_end"], facts["rate"], facts["samples"], facts["mixing"]) == (True, 250, 249, None)
    assert facts["channels"] == ["C4", "C3"] and "microvolts at 250 Hz" in facts["input"]


@pytest.mark.parametrize(
    ("decoder", "example", "remedy"),
    [
        (decoder_with(100, {"causal": False}), recording(300), "causal: true"),
        (decoder_with(100, {"causal": False, "alignment": "euclidean"}), recording(300), "causal: true"),
        (decoder_with(100, {"scale": "fixed", "fitted_on": "calibration"}), recording(300), "calibrated"),
        (decoder_with(100, {"start": None}), recording(300), "preprocessing.start"),
        (decoder_with(None), recording(300), "several rates"),
        (decoder_with().net, recording(300), "ob.load"),
        (decoder_with(), recording(99), "at least 100 samples"),
        (decoder_with(), recording(300) / 1e6, "give it in microvolts"),
    ],
)
def test_what_cannot_equal_predict_is_refused(tmp_path, decoder, example, remedy):
    with pytest.raises(ob.InputError, match=remedy):
        ob.export(decoder, tmp_path / "a.onnx", example, front_end=True)
    assert not any(tmp_path.iterdir())


def test_a_file_that_differs_from_predict_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("orbital_bench.deploy.front_end_graph._standardised", lambda op, x, factor: x)
    with pytest.raises(ob.RunError, match="differs from its source"):
        ob.export(decoder_with(), tmp_path / "a.onnx", recording(300), front_end=True)
    assert not any(tmp_path.iterdir())
