"""The model of the run `own-model`."""

from torch import nn


class Encoder(nn.Module):
    def __init__(self, window, horizon):
        super().__init__()
        self.embed = nn.Linear(3, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8 * window, horizon)

    def forward(self, x):
        steps = self.encoder(self.embed(x).transpose(1, 2).flatten(0, 1))
        return self.head(steps.flatten(1)).unflatten(0, (x.shape[0], -1)).transpose(1, 2)[..., None]
