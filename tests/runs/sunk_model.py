"""A custom model with a position sink in one head of each of its two layers."""

import torch
from torch import nn


class Sinking(nn.Module):
    """Two heads over time. Head 1 is biased towards step 2."""

    def forward(self, steps):
        heads = steps.unflatten(-1, (2, -1)).transpose(2, 3)
        bias = torch.zeros(2, 1, steps.shape[2])
        bias[1, :, 2] = 6
        return steps + ((heads @ heads.mT / 20 + bias).softmax(-1) @ heads).transpose(2, 3).flatten(3)


class Sunk(nn.Module):
    def __init__(self, window, horizon):
        super().__init__()
        self.embed, self.first, self.second = nn.Linear(1, 8), Sinking(), Sinking()
        self.head = nn.Linear(8 * window, horizon)

    def forward(self, x):
        steps = self.second(self.first(self.embed(x[..., :1]).transpose(1, 2)))
        return self.head(steps.flatten(2)).transpose(1, 2)[..., None]
