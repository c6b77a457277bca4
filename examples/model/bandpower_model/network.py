from torch import nn


class BandPowerNet(nn.Module):
    def __init__(self, channels, classes, filters):
        super().__init__()
        self.filters = nn.Conv1d(channels, filters, 13, bias=False)
        self.classifier = nn.Linear(filters, classes)

    def forward(self, trials):
        power = self.filters(trials).square().mean(2)
        return self.classifier((power + 1e-6).log())
