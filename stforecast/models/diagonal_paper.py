"""The model of the diagonal-sink paper (arXiv 2602.10956), as its released code builds it."""

from typing import Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from stforecast.data.batch import Batch, QuantileForecast
from stforecast.models.base import PLAIN_TRAINING, Cost, Model, Task, filled, linear_weights
from stforecast.models.options import DiagonalOptions, check_heads
from stforecast.nn.attention import TemporalAttention, put_batch_last
from stforecast.nn.dropout import Dropout

EMBEDDING, HOPS = 10, 2  # of the adaptive graph
TERMS = 1 + 2 * HOPS  # a sensor's own state, and each hop in both directions


class DiagonalPaperOptions(DiagonalOptions):
    """The diagonal paper's model, at its sizes."""

    controls_its_diagonal: ClassVar[bool] = True

    residual: bool = Field(default=True, description="Keep the residual around attention.")
    width: int = Field(default=72, ge=2, le=4096, description="Channels for each step of a window.")
    heads: int = Field(default=8, ge=1, description="Attention heads; must divide `width`.")
    blocks: int = Field(default=12, ge=1, le=100, description="Each is attention, then a graph sublayer.")
    dropout: float = Field(
        default=0.1, ge=0, lt=1, description="On the input, the attention's weights and every branch."
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        check_heads(self.width, self.heads)
        return self


class _OverTime(nn.Module):
    def __init__(self, options: DiagonalPaperOptions) -> None:
        super().__init__()
        width, self.residual = options.width, options.residual
        self.attention = TemporalAttention(
            width,
            options.heads,
            diagonal=options.diagonal,
            strength=options.strength,
            bias=True,
            dropout=options.dropout,
        )
        self.time, self.dropout, self.norm = (
            nn.Linear(1, width),
            Dropout(options.dropout),
            nn.LayerNorm(width),
        )
        # As torch's MultiheadAttention begins, which draws queries, keys and values as one matrix.
        for layer in self.attention.query, self.attention.key, self.attention.value:
            nn.init.uniform_(layer.weight, -((1.5 / width) ** 0.5), (1.5 / width) ** 0.5)
            nn.init.zeros_(layer.bias)
        nn.init.zeros_(self.attention.out.bias)

    def forward(self, x: Tensor, time_of_day: Tensor) -> Tensor:
        """`[sensor, batch, time, width]` and `[batch, time, 1]`."""
        branch = self.dropout(
            self.attention(x.flatten(0, 1)).unflatten(0, x.shape[:2]) + self.time(time_of_day)
        )
        return self.norm(x + branch if self.residual else branch)


class _OverSpace(nn.Module):
    """The authors' code keeps only the diagonal of its adaptive graph, so sensors never mix.

    Each hop then multiplies a sensor's state by a number, and all hops fold into one matrix for each sensor.
    """

    def __init__(self, sensors: int, options: DiagonalPaperOptions) -> None:
        super().__init__()
        width = options.width
        self.source, self.target = (nn.Parameter(torch.randn(sensors, EMBEDDING)) for _ in range(2))
        self.combine = nn.Linear(TERMS * width, width)
        self.time, self.dropout, self.norm = (
            nn.Linear(1, width),
            Dropout(options.dropout),
            nn.LayerNorm(width),
        )

    def forward(self, x: Tensor, time_of_day: Tensor) -> Tensor:
        scores = (self.source @ self.target.T).relu()
        kept = [scores.softmax(axis).diagonal() ** hop for axis in (1, 0) for hop in range(1, HOPS + 1)]
        factors = torch.stack([torch.ones_like(kept[0]), *kept], 1)
        matrices = torch.einsum("sk,oki->sio", factors, self.combine.weight.unflatten(1, (TERMS, -1)))
        mixed = self.dropout(torch.baddbmm(self.combine.bias, x.flatten(1, 2), matrices)).view(x.shape)
        return self.norm(x + self.dropout(mixed + self.time(time_of_day)))


class DiagonalPaper(Model):
    Options = DiagonalPaperOptions
    most_sensors = 5000  # every block has a softmax over all pairs of them; that takes 7 GB
    tolerates_bf16 = True
    recipe: ClassVar = {
        "train": PLAIN_TRAINING
        | {"epochs": 150, "patience": 20, "batch_size": 128, "learning_rate": 2e-4}
        | {"schedule": "cosine", "warm_up": 0.033}
    }
    position: Tensor

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__(task)
        self.embed, self.dropout = nn.Linear(task.channels, options.width), Dropout(options.dropout)
        self.register_buffer("position", _positions(task.window, options.width), persistent=False)
        self.temporal = nn.ModuleList(_OverTime(options) for _ in range(options.blocks))
        self.spatial = nn.ModuleList(_OverSpace(task.sensors, options) for _ in range(options.blocks))
        self.each_step = nn.Linear(options.width + 1, task.targets)
        self.across_steps = nn.Linear(task.window, task.horizon)

    def forecast(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        readings = filled(batch.readings).permute(2, 0, 1, 3).contiguous()  # [sensor, batch, time, channel]
        hidden, time_of_day = self.dropout(self.embed(readings) + self.position), batch.time_of_day[..., None]
        for over_time, over_space in zip(self.temporal, self.spatial, strict=True):
            hidden = over_space(over_time(hidden, time_of_day), time_of_day)
        steps = self.each_step(torch.cat([hidden, time_of_day.expand_as(hidden[..., :1])], -1))
        return QuantileForecast(self.across_steps(steps.mT).permute(1, 3, 0, 2)[..., None])

    def hidden_matrices(self) -> list[Tensor]:
        edges = [
            self.embed,
            self.each_step,
            self.across_steps,
            *(each.time for each in (*self.temporal, *self.spatial)),
        ]
        return linear_weights(self, but=edges)

    def speed_up_training(self) -> None:
        put_batch_last(self)

    def worth_compiling(self) -> list[nn.Module]:
        return [*self.temporal, *self.spatial]

    @staticmethod
    def cost(task: Task, options: Any) -> Cost:
        steps = options.blocks * task.sensors * task.window
        floats = 12 * options.width + 2 * options.heads * task.window
        products = 2 * options.width * task.window  # the attention's; compiling gains little on wide layers
        return Cost(steps * floats, options.blocks * 3 * task.sensors**2, steps * products)


def _positions(window: int, width: int) -> Tensor:
    """tAPE (Foumani et al., 2024): the Transformer's sines and cosines, faster by width / window."""
    angles = torch.arange(window)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width) * (width / window)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]
