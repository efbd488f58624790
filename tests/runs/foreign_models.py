"""Models as a user might bring them."""

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, window, horizon):
        super().__init__()
        self.embed = nn.Linear(3, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8 * window, horizon)

    def forward(self, x):
        steps = self.encoder(self.embed(x).transpose(1, 2).flatten(0, 1))
        return self.head(steps.flatten(1)).unflatten(0, (len(x), -1)).transpose(1, 2)[..., None]


class Linear(nn.Module):
    def __init__(self, sensors, window, horizon, channels, adjacency):
        super().__init__()
        self.given = sensors, window, horizon, channels, adjacency
        self.head, self.unused = nn.Linear(window, horizon), nn.Linear(1, 1)

    def forward(self, x):
        return self.head(x[..., :1].transpose(1, 3)).transpose(1, 3)


class Gated(nn.Module):
    """Its layers are not defined in the order of use, and one has a gradient only every other step."""

    steps = 0

    def __init__(self, window, horizon):
        super().__init__()
        self.middle, self.head = nn.Linear(32, 32), nn.Linear(32, horizon)
        self.embed, self.sometimes = nn.Linear(window, 32), nn.Linear(32, 32)

    def forward(self, x):
        self.steps += self.training
        hidden = self.middle(self.embed(x[..., :1].transpose(1, 3)))
        return self.head(self.sometimes(hidden) if self.steps % 2 else hidden).transpose(1, 3)


class Diverging(Encoder):
    """Returns NaN from its sixth training step."""

    steps, sound_steps = 0, 5

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) + (torch.nan if self.training and self.steps > self.sound_steps else 0)


class AlwaysNan(Encoder):
    def forward(self, x):
        return super().forward(x) + (0 if self.training else torch.nan)


class WrongShape(Encoder):
    def forward(self, x):
        return super().forward(x)[..., 0]


def rejecting():
    return nn.Linear(99, 1)


def needy(layers):
    return nn.Linear(layers, 1)


def no_module():
    return "a model"
