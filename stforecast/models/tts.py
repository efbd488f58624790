"""The Time-then-Space model: attention over each sensor's window, then graph convolution over sensors."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import Batch, Forecast
from stforecast.errors import InputWarning
from stforecast.models.base import NAMED_CHANNELS, Cost, Model, Task, filled, linear_weights, point_forecast
from stforecast.models.options import AttentionOptions
from stforecast.nn.attention import SHORT_WINDOW, TemporalAttention, TemporalBlock
from stforecast.nn.calendar import DailyProfile, TimeEmbedding
from stforecast.nn.graph import CONVOLUTIONS, OPERATORS, FixedMixing, GraphLayer, LearnedMixing


class Options(AttentionOptions):
    """The Time-then-Space model."""

    residual: bool = Field(default=True, description="Keep the residual around attention.")
    constant_variance: bool = Field(default=False, description="Give a clock one variance at every step.")
    width: int = Field(default=16, ge=2, le=4096, description="Channels for each step of a window.")
    heads: int = Field(default=2, ge=1, description="Attention heads; must divide `width`.")
    blocks: int = Field(default=1, ge=1, le=100, description="Temporal attention blocks.")
    feedforward: int = Field(default=32, ge=1, le=16384, description="Inner channels of a temporal block.")
    hidden: int = Field(default=64, ge=2, le=4096, description="Channels for each sensor, after time.")
    space: Literal[*OPERATORS, *CONVOLUTIONS] = Field(  # type: ignore[valid-type]
        default="diffusion",
        description="Diffusion with and against the traffic, or a layer of PyTorch Geometric.",
    )
    graph_layers: int = Field(default=3, ge=0, le=100, description="Graph convolution layers.")
    learned_graph: int = Field(
        default=16, ge=0, le=1024, description="Rank of the learned adjacency; 0 turns it off."
    )
    embeddings: bool = Field(default=True, description="Embed the sensor, time of day and day of week.")
    profile: bool = Field(default=True, description="Read each sensor's usual readings around this time.")
    dropout: float = Field(
        default=0.2,
        ge=0,
        lt=1,
        description="Chance in training of hiding an embedding; half that for a window.",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        return self


class TimeThenSpace(Model):
    """Attention over each sensor's window, then graph convolution over sensors.

    Maps `[batch, window, sensor, channel]` to `[batch, horizon, sensor, 1]`, in scaled units. The
    channels are the reading, the time of day in [0, 1), the weekday from 0 to 6, 1 where the reading
    was observed, and then any further inputs. With fewer `channels`, the model does without the rest.
    `config` holds keys of a recipe's `model` section.
    """

    Options = Options
    tolerates_bf16 = True

    def __init__(
        self,
        sensors: int,
        window: int,
        horizon: int,
        channels: int = 4,
        adjacency: sparse.csr_array | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        _task: Task | None = None,
    ) -> None:
        task = _task or Task(sensors, window, horizon, 1 + max(channels - NAMED_CHANNELS, 0))
        super().__init__(task)
        self.options = options = Options.parse(config or {})
        self.tensor_channels = channels
        width, hidden = options.width, options.hidden

        self.embed = nn.Linear(task.channels + 1, width, bias=False)
        self.position = nn.Parameter(torch.randn(window, width) * 0.3)
        self.temporal = nn.Sequential(*(_temporal_block(options) for _ in range(options.blocks)))
        self.reduce = nn.Linear(window * width, hidden)

        self.sensor = nn.Parameter(torch.randn(sensors, 1, hidden) * 0.1) if options.embeddings else None
        self.time = TimeEmbedding(hidden, task.weekly) if options.embeddings else None
        self.profile = None
        if options.profile and task.daily:
            self.profile = DailyProfile(sensors, task.slots, task.steps_per_day, task.weekly)
            self.embed_profile = nn.Linear((window + horizon) * self.profile.features, hidden, bias=False)
            self.profile_share = nn.Parameter(torch.zeros(horizon))

        self.mixings, self.spatial = _graph_layers(sensors, adjacency, options)

        self.head = nn.Sequential(nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, horizon))
        # Speeds persist and counts do not, so how much of the last reading to keep is learned.
        self.last_share = nn.Parameter(torch.full((horizon,), 0.5))

    def forecast(self, batch: Batch[Tensor]) -> Forecast[Tensor]:
        # Sensors come first throughout, so that a graph product is one matrix's.
        readings = batch.readings.permute(2, 0, 1, 3)  # [sensor, batch, time, channel]
        reading, further = readings[..., 0], filled(readings[..., 1:])
        observed = ~reading.isnan() & self._kept(reading, self.options.dropout / 2)
        usual = self._usual(batch)  # [sensor, batch, window + horizon, feature]
        window = self.task.window
        last = _last_observed(reading, observed, 0 if usual is None else usual[:, :, window - 1, :1])

        # Time
        steps = torch.stack([torch.where(observed, reading, last), observed.to(reading.dtype)], -1)
        steps = self.embed(torch.cat([steps, further], -1).flatten(0, 1)) + self.position
        hidden = self.reduce(self.temporal(steps).flatten(1)).unflatten(0, reading.shape[:2])

        # What is known of this sensor and this hour
        anchor = self.last_share * last
        if usual is not None:
            hidden = hidden + self.embed_profile(usual.flatten(2))
            anchor = anchor + self.profile_share * usual[:, :, window:, 0]
        if self.sensor is not None and self.time is not None:
            for embedding in self.sensor, self.time(batch.time_of_day[:, -1:], batch.weekday[:, -1:]):
                kept = self._kept(hidden, self.options.dropout)  # torch 2.11 cannot export `x * True`
                hidden = hidden + (embedding if kept is True else embedding * kept)

        # Space
        for layer in self.spatial:
            hidden = layer(hidden, self.mixings)
        return point_forecast((anchor + self.head(hidden)).permute(1, 2, 0))

    def _kept(self, like: Tensor, chance: float) -> Tensor | bool:
        """`[sensor, batch, 1]`. Training hides an input now and then, so that no forecast rests on it."""
        if not (self.training and chance):
            return True
        return torch.rand_like(like[..., :1], dtype=torch.float32) >= chance

    def _usual(self, batch: Batch[Tensor]) -> Tensor | None:
        if self.profile is None:
            return None
        own = None if batch.targets is None else torch.cat([batch.readings[..., 0], batch.targets[..., 0]], 1)
        return self.profile(batch.time_of_day, batch.weekday, self.task.horizon, own).permute(2, 0, 1, 3)

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        if self.profile is not None:
            for each in rows:
                self.profile.observe(each.readings[0, ..., 0], each.time_of_day[0], each.weekday[0])
        elif self.options.profile:
            message = "The model does without a daily profile, which needs two days of training rows."
            warnings.warn(message, InputWarning, stacklevel=1)

    def from_tensor(self, x: Tensor) -> Batch[Tensor]:
        self.check_shape(x, self.tensor_channels)
        return super().from_tensor(nn.functional.pad(x, (0, max(NAMED_CHANNELS - x.shape[-1], 0)), value=1))

    def hidden_matrices(self) -> list[Tensor]:
        return linear_weights(self, but=[self.embed, self.head[-1]])

    def speed_up_training(self) -> None:
        for layer in self.modules():
            if isinstance(layer, TemporalAttention):
                layer.batch_last = True

    def worth_compiling(self) -> list[nn.Module]:
        return [self.temporal]

    @classmethod
    def build(cls, task: Task, options: Any) -> Self:
        sizes = task.sensors, task.window, task.horizon, task.tensor_channels
        return cls(*sizes, task.adjacency, options.model_dump(), _task=task)

    @staticmethod
    def cost(task: Task, options: Any) -> Cost:
        width, hidden, steps = options.width, options.hidden, task.window * options.blocks
        scores = (
            0 if options.attention == "sdpa" and task.window > SHORT_WINDOW else options.heads * task.window
        )
        activations = (
            steps * (6 * width + options.feedforward + scores) + (options.graph_layers + 1) * 4 * hidden
        )
        block = width * (4 * width + 2 * options.feedforward)
        others = hidden * (task.window * width + options.graph_layers * 2 * hidden + task.sensors)
        return Cost(
            task.sensors * activations, 5 * (options.blocks * block + others), task.sensors * steps * block
        )


def _temporal_block(options: Options) -> TemporalBlock:
    attention = TemporalAttention(
        options.width,
        options.heads,
        options.attention,
        options.diagonal,
        options.strength,
        constant_variance=options.constant_variance,
    )
    return TemporalBlock(attention, options.feedforward, options.residual)


def _graph_layers(sensors: int, adjacency: Any, options: Options) -> tuple[nn.ModuleList, nn.ModuleList]:
    """The mixings that all layers share, and the layers."""
    mixings, layers = nn.ModuleList(), nn.ModuleList()
    roads = None if adjacency is None else sparse.csr_array(adjacency)
    if options.graph_layers and roads is not None and options.space in OPERATORS:
        mixings.extend(map(FixedMixing, OPERATORS[options.space](roads)))
    if options.graph_layers and options.learned_graph and sensors > 1:
        mixings.append(LearnedMixing(sensors, options.learned_graph))
    for _ in range(options.graph_layers):
        convolution = None
        if roads is not None and options.space in CONVOLUTIONS:
            convolution = CONVOLUTIONS[options.space](roads, options.hidden)
        layers.append(GraphLayer(options.hidden, len(mixings), convolution))
    return mixings, layers


def _last_observed(reading: Tensor, observed: Tensor, otherwise: Tensor | float) -> Tensor:
    """`[..., time]` to `[..., 1]`."""
    rank = observed * torch.arange(1, reading.shape[-1] + 1, device=reading.device)
    newest = rank.amax(-1, keepdim=True)
    return torch.where(newest > 0, reading.gather(-1, (newest - 1).clamp(min=0)), otherwise)
