"""An EEGNet as a lab might write it. It knows nothing of orbital-bench."""

from torch import nn


class MyEEGNet(nn.Module):
    """From (trials, 1, channels, samples) to the probability of each class."""

    def __init__(self, n_chans, n_times, n_outputs, dropout=0.25):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, (1, 33), padding="same", bias=False),
            nn.BatchNorm2d(8),
            nn.Conv2d(8, 16, (n_chans, 1), groups=8, bias=False),
            nn.BatchNorm2d(16),
            nn.ELU(),
            nn.AvgPool2d((1, 4)),
            nn.Dropout(dropout),
            nn.Conv2d(16, 16, (1, 9), padding="same", groups=16, bias=False),
            nn.Conv2d(16, 16, 1, bias=False),
            nn.BatchNorm2d(16),
            nn.ELU(),
            nn.AvgPool2d((1, 2)),
            nn.Dropout(dropout),
        )
        self.classifier = nn.Linear(16 * (n_times // 8), n_outputs)

    def forward(self, x):
        return self.classifier(self.features(x).flatten(1)).softmax(1)
