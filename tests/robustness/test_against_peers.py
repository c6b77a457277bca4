"""On real EEG, no attack of ours is weaker than its counterpart in torchattacks or AutoAttack."""

import pytest
import torch

import orbital_bench as ob
from benchmarks.peer import peer_confirm
from orbital_bench.data.loading import load_trials
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.decoder.fast_path import fast_path
from orbital_bench.plugins.datasets.physionet import Physionet
from orbital_bench.plugins.models.stock import construct
from tests.robustness.cases import assert_same

EPS = 0.02


@pytest.fixture(scope="module")
def decoder(recordings):
    """A four-class EEGNet and its training trials: few channels and short, for the peer's sake."""
    parts = [
        load_trials(
            Physionet(subjects=[1, 15], runs=list(range(3, 15)), channels=["C3", "Cz", "C4", "CPz"]),
            subject,
            Preprocessing(start=0.5, duration=1.6),
            recordings / "mne",
        )
        for subject in (1, 15)
    ]
    x, y = (torch.cat([torch.from_numpy(getattr(part, name)) for part in parts]) for name in "xy")
    torch.manual_seed(0)
    net = construct("EEGNet", n_chans=4, n_times=x.shape[2], n_outputs=4, batch_norm_momentum=0.1)
    accelerator, optimiser = fast_path(net, x), torch.optim.Adam(net.parameters(), 1e-2)
    for _ in range(150):
        rows = torch.randperm(len(x))[:64]
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(accelerator.training_logits(x[rows]), y[rows]).backward()
        optimiser.step()
    return net.eval(), x, y


@pytest.fixture(scope="module")
def ours(decoder):
    return ob.evaluate(*decoder, EPS, certify=False)


def test_no_attack_is_weaker_than_its_peer(decoder, ours):
    net, x, y = decoder
    assert len(x) >= 300 and 0.2 < ours.union.sum() / ours.clean.sum() < 0.8
    theirs = peer_confirm(fast_path(net, x).frozen(), x, y, EPS)
    for name, survived in theirs.items():
        assert ours.survived[name].mean() <= survived.mean() + 0.01, name
    assert ours.union.mean() <= (sum(theirs.values()) == len(theirs)).mean() + 0.005
    assert not ours.flags


def test_certificates_change_no_column(decoder, ours):
    result = ob.evaluate(*decoder, EPS)
    assert_same(result, ours)
    assert result.certified.any() and ours.union[result.certified].all()
