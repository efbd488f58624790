"""What fine-tuning adds to the pretrained model, for the inputs that a network has beside its targets."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from stforecast.data.batch import Batch
from stforecast.models.base import Task, filled
from stforecast.models.pretrained.almanac import BLOCK, WINDOW

PACE = 30.0  # an effect is learned from nothing in the few, gentle steps of fine-tuning


class Covariates(nn.Module):
    """What pretraining never had: a sensor's other channels, and inputs known ahead. It begins as nothing."""

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        self.task = task
        features = min(task.window, WINDOW) * task.channels + (1 + BLOCK) * task.known
        self.linear = nn.Linear(features, task.targets * width)
        self.effect = nn.Linear(2 * task.known, task.targets, bias=False) if task.known else None
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: Batch[Tensor], blocks: int) -> Tensor:
        """`[batch * block * target, sensor, width]`."""
        task = self.task
        window = filled(batch.readings[:, -WINDOW:]).transpose(1, 2).flatten(2)
        columns = [window[:, None].expand(-1, blocks, -1, -1)]  # [batch, block, sensor, feature]
        if batch.known is not None:
            known = filled(batch.known)
            ahead = pad(known[:, task.window :], (0, 0, 0, 0, 0, blocks * BLOCK - task.horizon))
            ahead = ahead.unflatten(1, (blocks, BLOCK)).transpose(2, 3).flatten(3)
            lately = known[:, : task.window].mean(1, keepdim=True)
            columns += [each.expand(-1, blocks, task.sensors, -1) for each in (ahead, lately)]
        states = self.linear(torch.cat(columns, -1)).unflatten(-1, (task.targets, -1))
        return states.transpose(2, 3).flatten(0, 2)

    def factor(self, batch: Batch[Tensor]) -> Tensor | float:
        """On each step's forecast, `[batch, horizon, sensor or 1, target, 1]`: rain halves the cyclists."""
        if self.effect is None or batch.known is None:
            return 1.0
        known = filled(batch.known)
        ahead = known[:, self.task.window :]
        lately = known[:, : self.task.window].mean(1, keepdim=True).expand_as(ahead)
        return (PACE * self.effect(torch.cat([ahead, lately], -1)).float()).clamp(-3, 3).exp()[..., None]
