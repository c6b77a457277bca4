"""The Lab Streaming Layer example, against a stream that is played here."""

import runpy
import socket
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import orbital_bench as ob
from tests.deploy.test_front_end import decoder_with, recording

# liblsl would look for streams by broadcast and multicast. With this it sends to 127.0.0.1 alone, on ports
# that the system hands out. No setting moves an outlet's data and clock ports off the wildcard address.
ON_THIS_MACHINE = """\
[ports]
IPv6 = disable
MulticastPort = {port}
PortRange = 0
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {{127.0.0.1}}
Interfaces = {{127.0.0.1}}
[lab]
KnownPeers = {{}}
SessionID = {session}
[log]
file = {log}
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    settings, log = (tmp_path_factory.mktemp("lsl") / name for name in ("lsl_api.cfg", "log"))
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        settings.write_text(ON_THIS_MACHINE.format(port=free.getsockname()[1], session=uuid.uuid4(), log=log))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LSLAPICFG", str(settings))
        lsl = pytest.importorskip("mne_lsl.lsl")
        # This reads the settings, and opens no socket. liblsl takes its defaults if it cannot read them.
        lsl.StreamInfo("unused", "EEG", 1, 1, "float32", "")
    assert f"Configuration loaded from {settings}" in log.read_text()
    return SimpleNamespace(lsl=lsl, **runpy.run_path(Path(__file__).parents[2] / "examples/live/decode.py"))


def outlet_of(live, channels, units, rate):
    info = live.lsl.StreamInfo("amplifier", "EEG", len(channels), rate, "float64", "")
    info.set_channel_names(channels)
    info.set_channel_units(units)
    return live.lsl.StreamOutlet(info)


def test_a_played_stream_gives_predicts_logits(live):
    decoder, signal = decoder_with(250), recording(1500, dead=0).astype(float)
    outlet = outlet_of(live, ["c4", "Aux", "EEG C3", "Cz."], ["volts", "none", "microvolts", "-3"], 250)
    played = np.column_stack([signal[2] / 1e6, signal[0] * 0, signal[0], signal[1] / 1e3])
    first, *rest = np.split(played, [400, 402, 777, 1234])
    player = threading.Thread(target=lambda: outlet.wait_for_consumers(10) and outlet.push_chunk(first))
    player.start()
    chunks, found = live.chunks(decoder, "amplifier", hop=0.02), {}
    for cue, logits in live.decisions(decoder, chunks):
        found[cue] = logits
        if cue == 1375:
            break
        if rest:
            outlet.push_chunk(rest.pop(0))
    player.join()
    chunks.close()
    assert len(found) >= 5
    np.testing.assert_allclose(list(found.values()), decoder.predict(signal, list(found)), atol=1e-5)


@pytest.mark.parametrize(
    ("channels", "unit", "rate", "fault"),
    [
        (["C3", "Cz", "C4"], "uV", 128, "at 128 Hz"),
        (["C3", "Cz", "Pz"], "uV", 100, "no channel C4"),
        (["C3", "Cz", "C4"], "counts", 100, "unit counts"),
    ],
)
def test_another_stream_than_the_decoders_is_refused(live, channels, unit, rate, fault):
    outlet = outlet_of(live, channels, unit, rate)
    with pytest.raises(ob.InputError, match=fault):
        next(live.chunks(decoder_with(), "amplifier"))
    del outlet


@pytest.mark.parametrize(
    ("rate", "options"), [(128, {"factor": 0.02}), (100, {"band": (0.5, 30), "scale": "microvolts"})]
)
def test_a_long_session_forgets_only_what_no_longer_counts(live, monkeypatch, rate, options):
    decoder, signal, lengths = decoder_with(rate, options), recording(30_000, dead=0), []
    signal[:, 5000:5100] *= 3  # an artefact of 100 mV
    predict = ob.Decoder.predict
    monkeypatch.setattr(
        ob.Decoder, "predict", lambda self, x, cues: lengths.append(x.shape[1]) or predict(self, x, cues)
    )
    found = dict(live.decisions(decoder, np.array_split(signal, 29, axis=1)))
    assert len(found) == 29 and max(lengths) < 7000
    expected = predict(decoder, signal, list(found))
    np.testing.assert_allclose(list(found.values()), expected, rtol=1e-5, atol=1e-4)
