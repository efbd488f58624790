"""The Time-then-Space model: attention over each sensor's window, then graph convolution over sensors."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, Batch, Forecast
from stforecast.errors import InputWarning
from stforecast.models.base import NAMED_CHANNELS, Cost, Model, Task, filled, linear_weights
from stforecast.models.options import AttentionOptions
from stforecast.nn.attention import SHORT_WINDOW, TemporalAttention, TemporalBlock
from stforecast.nn.calendar import SATURDAY, SUNDAY, DailyProfile, HolidayTable, TimeEmbedding, Times, Usual
from stforecast.nn.future import DayEmbedding, FutureSteps
from stforecast.nn.graph import CONVOLUTIONS, OPERATORS, FixedMixing, GraphLayer, LearnedMixing
from stforecast.nn.history import PastDays, levels
from stforecast.nn.quantiles import GAPS, OrderedOffsets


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
    ahead: int = Field(
        default=32, ge=2, le=4096, description="Channels for each step ahead, with history or known inputs."
    )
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
    tolerates_bf16 = forecasts_quantiles = reads_context = True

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
        width, hidden, span, targets = options.width, options.hidden, window + horizon, task.targets

        self.embed = nn.Linear(task.channels + targets, width, bias=False)
        self.position = nn.Parameter(torch.randn(window, width) * 0.3)
        self.temporal = nn.Sequential(*(_temporal_block(options, width) for _ in range(options.blocks)))
        self.reduce = nn.Linear(window * width, hidden)

        self.sensor = nn.Parameter(torch.randn(sensors, 1, hidden) * 0.1) if options.embeddings else None
        self.time = TimeEmbedding(hidden, task.weekly) if options.embeddings else None
        self.profile = None
        if options.profile and task.daily:
            self.profile = DailyProfile(sensors * targets, task.slots, task.weekly)
            self.embed_profile = nn.Linear(targets * span * self.profile.features, hidden, bias=False)
            self.profile_share = nn.Parameter(torch.zeros(targets * horizon))

        self.mixings, self.spatial = _graph_layers(sensors, adjacency, options)

        self.head = nn.Sequential(
            nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, targets * horizon)
        )
        # Speeds persist and counts do not, so how much of the last reading to keep is learned.
        self.last_share = nn.Parameter(torch.full((targets * horizon,), 0.5))
        self.offsets = OrderedOffsets()
        self.holidays = None if task.holidays is None else HolidayTable(task.holidays)
        self.future = self.gaps = None
        if task.has_context:
            ahead, days = options.ahead, len(task.lags)
            named = None if task.holidays is None else len(task.holidays)
            self.days = DayEmbedding(ahead, task.weekly, named, task.yearly)
            past = PastDays(days * (2 * targets + 1), _temporal_block(options, ahead)) if days else None
            candidates = 2 + days + (self.profile.features if self.profile else 0)
            self.future = FutureSteps(2 * hidden, ahead, horizon, targets, candidates, task.known, past)
            self.embed_context = nn.Linear(span * task.known + 2 * targets, hidden, bias=False)
        elif options.quantiles:
            rank = int(os.environ.get("X_GAPS", 0))
            self.gaps = nn.Linear(2 * hidden, targets * horizon * GAPS)
            if rank:
                self.gaps = nn.Sequential(
                    nn.Linear(hidden, rank), nn.ReLU(), nn.Linear(rank, targets * horizon * GAPS)
                )

    def forecast(self, batch: Batch[Tensor]) -> Forecast[Tensor]:
        task = self.task
        window, targets, by_step = task.window, task.targets, (task.targets, task.horizon)
        # Sensors come first throughout, so that a graph product is one matrix's.
        readings = batch.readings.permute(2, 0, 3, 1)  # [sensor, batch, channel, time]
        reading, further = readings[:, :, :targets], filled(readings[:, :, targets:])
        observed = ~reading.isnan() & self._arrived(reading)
        true_times = Times(batch.time_of_day, batch.weekday, batch.date).followed_by(
            task.horizon, task.steps_per_day, task.slots
        )
        times = self._as_sundays(true_times)
        usual, any_day = self._usual(batch, times)  # [sensor, batch, target, window + horizon, feature]
        level = past = None
        if task.lags:
            past = batch.history.permute(3, 0, 4, 1, 2)
            if self.training:
                shape = (1, past.shape[1], 1, 1, 1)
                keep = torch.rand(shape, device=past.device) * (len(task.lags) + 1) / 0.05 - 1
                past = torch.where(
                    torch.arange(len(task.lags), device=past.device)[:, None] < keep, past, torch.nan
                )
            week = (
                sum(lag <= 7 * task.steps_per_day for lag in task.lags)
                if os.environ.get("X_WEEK", "1") == "1"
                else 99
            )
            trained, level = levels(past[:, :, :, :week], any_day)
            reading, past = level.relative(reading), (past - level.mean[..., None]) / level.spread[..., None]
            if usual is not None:
                centre = torch.tensor([1, 0, 1][: usual.shape[-1]], device=usual.device)
                usual = (usual - trained.mean[..., None] * centre) / trained.spread[..., None]
        last = _last_observed(reading, observed, 0 if usual is None else usual[..., window - 1, :1])

        # Time
        steps = torch.cat([torch.where(observed, reading, last), observed.to(reading.dtype), further], 2)
        steps = self.embed(steps.flatten(0, 1).transpose(1, 2)) + self.position
        hidden = self.reduce(self.temporal(steps).flatten(1)).unflatten(0, reading.shape[:2])

        # What is known of this sensor and this hour
        anchor = self.last_share.view(by_step) * last
        if usual is not None:
            hidden = hidden + self.embed_profile(usual.flatten(2))
            anchor = anchor + self.profile_share.view(by_step) * usual[..., window:, 0]
        if self.sensor is not None and self.time is not None:
            for embedding in (
                self.sensor,
                self.time(times.time_of_day[:, window - 1], times.weekday[:, window - 1]),
            ):
                hidden = hidden + embedding * self._kept(hidden, self.options.dropout)
        known = None
        if self.future is not None:
            parts = (
                [torch.zeros_like(last[..., 0])] * 2
                if level is None
                else [level.mean[..., 0], level.spread[..., 0].log()]
            )
            if task.known:
                known = filled(batch.known).permute(2, 0, 1, 3).expand(len(hidden), -1, -1, -1)
                parts.append(known.flatten(2))
                known = known[:, :, window:]
            hidden = hidden + self.embed_context(torch.cat(parts, -1))

        # Space
        for layer in self.spatial:
            hidden = layer(hidden, self.mixings)

        # The steps ahead
        state = self.head[:2](hidden)
        median = anchor + self.head[2](state).unflatten(-1, by_step)
        gaps = (
            None
            if self.gaps is None
            else self.gaps(hidden if isinstance(self.gaps, nn.Sequential) else state).unflatten(
                -1, (*by_step, GAPS)
            )
        )
        if self.future is not None:
            ahead = Times(*(None if each is None else each[:, window:] for each in times))
            holiday = (
                None
                if self.holidays is None
                else self.holidays(ahead.date[..., None] + torch.arange(-1, 2, device=hidden.device))
            )
            candidates = [median[..., None], last[..., None].expand_as(median[..., None])]
            base = 0
            if usual is not None:
                candidates.append(usual[..., window:, :])
                base = usual[..., window:, :1]
            memory = None
            if past is not None:
                past = past[..., window:].transpose(3, 4)
                there = ~past.isnan()
                past = torch.where(there, past - base, 0)
                candidates.append(past)
                back = torch.tensor(task.lags, device=past.device).div(task.steps_per_day).round()
                then = Times(
                    None,
                    (true_times.weekday[:, window:, None] - back) % 7,
                    None if times.date is None else ahead.date[..., None] - back,
                )
                kind = lambda weekday: (weekday - SATURDAY + 1).clamp(min=0)
                unlike = kind(self._as_sundays(then).weekday) != kind(ahead.weekday)[..., None]
                if os.environ.get("X_ALIKE", "0") == "1":
                    candidates[-1] = past * ~unlike[:, None]
                memory = torch.cat(
                    [
                        torch.cat([past, (~there).to(past.dtype)], -1).transpose(2, 3).flatten(3),
                        unlike.expand(len(past), -1, -1, -1).to(past.dtype),
                    ],
                    -1,
                )
            correction, gaps = self.future(
                state, self.days(ahead, holiday), torch.cat(candidates, -1), known, memory
            )
            median = median + correction
        if not self.options.quantiles:
            quantiles, names = median[..., None], (0.5,)
        else:
            quantiles, names = median[..., None] + self.offsets(gaps), LEVELS
        if level is not None:
            quantiles = torch.addcmul(level.mean[..., None], quantiles, level.spread[..., None])
        return Forecast(quantiles.permute(1, 3, 0, 2, 4), names)

    def _kept(self, like: Tensor, chance: float) -> Tensor | bool:
        """`[sensor, batch, 1]`. Training hides an input now and then, so that no forecast rests on it."""
        if not (self.training and chance):
            return True
        return torch.rand_like(like[..., :1], dtype=torch.float32) >= chance

    def _arrived(self, reading: Tensor) -> Tensor | bool:
        """`[sensor, batch, 1, time]`. In training some sensors fall silent, and some are late."""
        chance = self.options.dropout / 2
        if not (self.training and chance):
            return True
        draw = torch.rand_like(reading[:, :, 0, :1], dtype=torch.float32)[..., None]
        if not self.options.quantiles:
            return draw >= chance
        steps = reading.shape[-1]
        return (2 * draw / chance - 1) * steps >= torch.arange(1, steps + 1, device=draw.device)

    def _as_sundays(self, times: Times) -> Times:
        if self.holidays is None or times.date is None:
            return times
        return times._replace(weekday=torch.where(self.holidays(times.date) > 0, SUNDAY, times.weekday))

    def _usual(self, batch: Batch[Tensor], times: Times) -> tuple[Tensor | None, Tensor]:
        if self.profile is None:
            return None, torch.tensor([0.0, 1.0], device=batch.readings.device).expand(
                times.weekday.shape[1], 2
            )
        own = None
        if batch.targets is not None:
            own = torch.cat([batch.readings[..., : self.task.targets], batch.targets], 1).flatten(2)
        usual = self.profile(times.time_of_day, times.weekday, own)
        return Usual(*(each.unflatten(2, (-1, self.task.targets)).permute(2, 0, 3, 1, 4) for each in usual))

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        if self.profile is not None:
            for each in rows:
                weekday = self._as_sundays(Times(each.time_of_day, each.weekday, each.date)).weekday
                self.profile.observe(
                    each.readings[0, ..., : self.task.targets].flatten(1), each.time_of_day[0], weekday[0]
                )
        elif self.options.profile:
            message = "The model does without a daily profile, which needs two days of training rows."
            warnings.warn(message, InputWarning, stacklevel=1)

    def from_tensor(self, x: Tensor) -> Batch[Tensor]:
        self.check_shape(x, self.tensor_channels)
        return super().from_tensor(nn.functional.pad(x, (0, max(NAMED_CHANNELS - x.shape[-1], 0)), value=1))

    def hidden_matrices(self) -> list[Tensor]:
        return linear_weights(
            self,
            but=[
                self.embed,
                self.head[-1],
                *([] if self.gaps is None else [[*self.gaps.modules()][-1]]),
                *([] if self.future is None else [self.future.out, self.days.near, self.days.season]),
            ],
        )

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


def _temporal_block(options: Options, width: int) -> TemporalBlock:
    attention = TemporalAttention(
        width,
        options.heads,
        options.attention,
        options.diagonal,
        options.strength,
        constant_variance=options.constant_variance,
    )
    return TemporalBlock(attention, options.feedforward * width // options.width, options.residual)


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
