"""STID (Shao et al., CIKM 2022, arXiv 2208.05233): identity embeddings and an MLP, with no graph."""

import torch
from torch import Tensor, nn

from stforecast.nn.calendar import day_slots


class STID(nn.Module):
    """`[batch, window, sensor, channel]` to `[batch, horizon, sensor, 1]`, at the paper's sizes."""

    def __init__(
        self,
        sensors: int,
        window: int,
        horizon: int,
        channels: int,
        slots: int,
        width: int = 32,
        layers: int = 3,
    ) -> None:
        super().__init__()
        self.series = nn.Linear(window * (channels - 1), width)
        self.sensor, self.time_of_day = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width))) for rows in (sensors, slots)
        )
        # From zero, so that a weekday absent from a short training period adds nothing, not noise.
        self.weekday = nn.Parameter(torch.zeros(7, width))
        hidden = 4 * width
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.15), nn.Linear(hidden, hidden))
            for _ in range(layers)
        )
        self.head = nn.Linear(hidden, horizon)

    def forward(self, x: Tensor) -> Tensor:
        history = torch.cat([x[..., :2], x[..., 3:]], -1).transpose(1, 2).flatten(2)
        time_of_day = self.time_of_day[day_slots(x[:, -1, :1, 1], len(self.time_of_day))]
        weekday = self.weekday[x[:, -1, :1, 2].long()]
        hidden = torch.cat(
            torch.broadcast_tensors(self.series(history), self.sensor, time_of_day, weekday), -1
        )
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return self.head(hidden).transpose(1, 2)[..., None]
