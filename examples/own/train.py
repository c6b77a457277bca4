"""Trains MyEEGNet on days 1 and 2 with SciPy and plain torch, and saves its weights as my-eegnet.pt."""

from pathlib import Path

import numpy as np
import torch
from nets import MyEEGNet
from scipy.signal import butter, sosfilt

band_pass = butter(4, [1, 30], "bandpass", fs=256, output="sos")
trials, labels = [], []
for path in sorted(Path("muse-p300").glob("subject1/session[12]/*.csv")):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    signal = sosfilt(band_pass, (table[:, 1:5] - table[0, 1:5]).T)
    for cue in np.flatnonzero(table[:-192, 6]):
        trials.append(signal[:, cue : cue + 192])
        labels.append(table[cue, 6] - 1)
x, y = torch.tensor(np.array(trials)).float()[:, None], torch.tensor(labels).long()

torch.manual_seed(1)
net = MyEEGNet(4, 192, 2, dropout=0.25)
optimiser = torch.optim.Adam(net.parameters(), 5e-3)
for _ in range(10):
    for rows in torch.randperm(len(x)).split(64):
        optimiser.zero_grad()
        torch.nn.functional.nll_loss(net(x[rows]).log(), y[rows]).backward()
        optimiser.step()
torch.save(net.state_dict(), "my-eegnet.pt")
print(f"Trained on {len(x)} trials, {y.float().mean():.0%} of them rare")
