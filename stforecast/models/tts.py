"""The Time-then-Space model: attention over each sensor's window, then graph convolution over sensors."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, MEDIAN, Batch, Forecast
from stforecast.errors import warn
from stforecast.models.base import NAMED_CHANNELS, Cost, Model, Task, filled, linear_weights
from stforecast.models.context import Context
from stforecast.models.options import AttentionOptions, check_heads
from stforecast.nn.attention import SHORT_WINDOW, TemporalAttention, TemporalBlock, put_batch_last
from stforecast.nn.calendar import Calendar, TimeEmbedding, Times
from stforecast.nn.graph import CONVOLUTIONS, OPERATORS, FixedMixing, GraphLayer, LearnedMixing
from stforecast.nn.history import History, Level, levels, thinned
from stforecast.nn.profile import DailyProfile, Usual
from stforecast.nn.quantiles import GAPS, Gaps, OrderedOffsets
from stforecast.settings import Before

SHORT_DATA_SKIPS = 0.15  # on a few days the graph layers learn single jams by heart; on more, skipping costs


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
    graph_dropout: Annotated[float | None, Before(0.0)] = Field(
        default=None,
        ge=0,
        lt=1,
        description="Chance in training that a sensor skips a graph layer. "
        f"Default: {SHORT_DATA_SKIPS} with under 14 days of training rows, and otherwise 0.",
    )
    learned_graph: int = Field(
        default=16, ge=0, le=1024, description="Rank of the learned adjacency; 0 turns it off."
    )
    embeddings: bool = Field(default=True, description="Embed the sensor, time of day and day of week.")
    profile: bool = Field(default=True, description="Read each sensor's usual readings around this time.")
    profile_noise: Annotated[float, Before(0.0)] = Field(
        default=0.35,
        ge=0,
        le=10,
        description="Shift the profile in training by about this share of its spread.",
    )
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
        check_heads(self.width, self.heads)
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
        self.time = TimeEmbedding(hidden, task.weekly, task.weekend) if options.embeddings else None
        self.profile = None
        if options.profile and task.daily:
            # A history of a week tells of this weekday, and more lately than training can.
            weekly = task.weekly and max(task.lags, default=0) < 6.5 * task.steps_per_day
            self.profile = DailyProfile(sensors * targets, task.slots, weekly, task.weekend)
            self.embed_profile = nn.Linear(targets * span * self.profile.features, hidden, bias=False)
            self.profile_share = nn.Parameter(torch.zeros(targets * horizon))

        self.mixings, self.spatial = _graph_layers(task, adjacency, options)

        self.head = nn.Sequential(
            nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, targets * horizon)
        )
        # Speeds persist and counts do not, so how much of the last reading to keep is learned.
        self.last_share = nn.Parameter(torch.full((targets * horizon,), 0.5))
        self.calendar = Calendar(task.steps_per_day, task.slots, task.holidays, task.weekend)
        self.offsets = OrderedOffsets()
        self.gaps = Gaps(2 * hidden, targets * horizon * GAPS) if options.quantiles else None
        self.context = None
        if task.has_context:
            features = self.profile.features if self.profile else 0
            self.context = Context(task, hidden, features, _temporal_block(options, options.ahead))

    def forecast(self, batch: Batch[Tensor]) -> Forecast[Tensor]:
        window, targets, horizon = self.task.window, self.task.targets, self.task.horizon
        # Sensors come first throughout, so that a graph product is one matrix's.
        readings = batch.readings.permute(2, 0, 3, 1)  # [sensor, batch, channel, time]
        reading, further = readings[:, :, :targets], filled(readings[:, :, targets:])
        times = self.calendar(batch, horizon)
        usual, any_day = self._usual(batch, times)  # [sensor, batch, target, window + horizon, feature]
        if (history := self._history(batch, times, any_day)) is not None:
            reading = history.lately.relative(reading)
            usual = None if usual is None else history.as_lately(usual)
        observed = self._observed(reading)
        last = _last_observed(reading, observed, 0 if usual is None else usual[..., window - 1, :1])

        # Time
        steps = torch.cat([torch.where(observed, reading, last), observed.to(reading.dtype), further], 2)
        steps = self.embed(steps.flatten(0, 1).transpose(1, 2)) + self.position
        hidden = self.reduce(self.temporal(steps).flatten(1)).unflatten(0, reading.shape[:2])

        # What is known of this sensor and this hour
        anchor = self.last_share.view(targets, horizon) * last
        if usual is not None:
            hidden = hidden + self.embed_profile(usual.flatten(2))
            anchor = anchor + self.profile_share.view(targets, horizon) * usual[..., window:, 0]
        if self.sensor is not None and self.time is not None:
            now = self.time(times.time_of_day[:, window - 1], times.weekday[:, window - 1])
            hidden = hidden + self._sometimes(self.sensor, hidden) + self._sometimes(now, hidden)
        if self.context is not None:
            hidden = self.context.summary(hidden, usual, history, batch.known)

        # Space
        for layer in self.spatial:
            hidden = layer(hidden, self.mixings)

        # The steps ahead
        state = self.head[:2](hidden)
        median = anchor + self.head[2](state).unflatten(-1, (targets, horizon))
        gaps: Tensor | float = 0.0
        if self.context is not None:
            median, gaps = self.context(state, median, last, usual, times, history, batch.known)
        quantiles = median[..., None]
        if self.gaps is not None:
            gaps = self.gaps(state).unflatten(-2, (targets, horizon)) + gaps
            quantiles = quantiles + self.offsets(gaps)
        if history is not None:
            quantiles = history.lately.widened().absolute(quantiles)
        return Forecast(quantiles.permute(1, 3, 0, 2, 4), LEVELS if self.options.quantiles else (MEDIAN,))

    def _usual(self, batch: Batch[Tensor], times: Times) -> Usual | tuple[None, Tensor]:
        if self.profile is None:
            return None, torch.arange(2.0, device=times.weekday.device).expand(times.weekday.shape[1], 2)
        own = None
        if batch.targets is not None:
            own = torch.cat([batch.readings[..., : self.task.targets], batch.targets], 1).flatten(2)
        usual = self.profile(times.time_of_day, times.weekday, own)
        if self.training and self.options.profile_noise:
            usual = usual.shifted(self.options.profile_noise)
        return Usual(*(each.unflatten(2, (-1, self.task.targets)).permute(2, 0, 3, 1, 4) for each in usual))

    def _history(self, batch: Batch[Tensor], times: Times, any_day: Tensor) -> History | None:
        if batch.history is None:
            return None
        past, lags = batch.history.permute(3, 0, 4, 1, 2), self.task.lags
        past = thinned(past) if self.training else past
        trained = lately = Level(torch.zeros_like(past[..., 0, :1]), torch.ones_like(past[..., 0, :1]))
        if self.task.drifts:
            trained, lately = levels(past, any_day)
        return History(lately.widened().relative(past), self.calendar.unlike(times, lags), trained, lately)

    def _observed(self, reading: Tensor) -> Tensor:
        """In training some sensors fall silent, and some are late, as they will in a live feed."""
        observed, chance, steps = ~reading.isnan(), self.options.dropout / 2, reading.shape[-1]
        if not (self.training and chance):
            return observed
        draw = torch.rand_like(reading[:, :, 0, :1], dtype=torch.float32)[..., None]
        if not self.options.quantiles:
            return observed & (draw >= chance)
        return observed & ((2 * draw / chance - 1) * steps >= torch.arange(1, steps + 1, device=draw.device))

    def _sometimes(self, embedding: Tensor, hidden: Tensor) -> Tensor:
        """Training hides an embedding now and then, so that no forecast rests on it."""
        if not (self.training and self.options.dropout):
            return embedding
        return embedding * (torch.rand_like(hidden[..., :1], dtype=torch.float32) >= self.options.dropout)

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        if self.profile is not None:
            for each in rows:
                readings = each.readings[0, ..., : self.task.targets].flatten(1)
                self.profile.observe(readings, each.time_of_day[0], self.calendar(each, 0).weekday[0])
            self.profile.total()
            if 0 < len(self.task.untrained) < self.task.sensors:
                borrowers = torch.zeros(self.task.sensors, self.task.targets, dtype=torch.bool)
                borrowers[list(self.task.untrained)] = True
                self.profile.lend(borrowers.flatten())
        elif self.options.profile:
            warn("The model does without a daily profile, which needs two days of training rows.")

    def from_tensor(self, x: Tensor) -> Batch[Tensor]:
        self.check_shape(x, self.tensor_channels)
        return super().from_tensor(nn.functional.pad(x, (0, max(NAMED_CHANNELS - x.shape[-1], 0)), value=1))

    def hidden_matrices(self) -> list[Tensor]:
        edges = [self.embed, self.head[-1], self.gaps, *(self.context.edges() if self.context else ())]
        return linear_weights(self, but=edges)

    def speed_up_training(self) -> None:
        put_batch_last(self)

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
        if task.lags:
            activations += (task.window + task.horizon) * 4 * len(
                task.lags
            ) + task.horizon * 8 * options.ahead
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


def _graph_layers(task: Task, adjacency: Any, options: Options) -> tuple[nn.ModuleList, nn.ModuleList]:
    """The mixings that all layers share, and the layers."""
    mixings, layers = nn.ModuleList(), nn.ModuleList()
    roads = None if adjacency is None else sparse.csr_array(adjacency)
    if options.graph_layers and roads is not None and options.space in OPERATORS:
        mixings.extend(map(FixedMixing, OPERATORS[options.space](roads)))
    if options.graph_layers and options.learned_graph and task.sensors > 1:
        mixings.append(LearnedMixing(task.sensors, options.learned_graph))
    if (skips := options.graph_dropout) is None:
        skips = 0 if task.weekly else SHORT_DATA_SKIPS
    for _ in range(options.graph_layers):
        convolution = None
        if roads is not None and options.space in CONVOLUTIONS:
            convolution = CONVOLUTIONS[options.space](roads, options.hidden)
        layers.append(GraphLayer(options.hidden, len(mixings), convolution, skips))
    return mixings, layers


def _last_observed(reading: Tensor, observed: Tensor, otherwise: Tensor | float) -> Tensor:
    """`[..., time]` to `[..., 1]`."""
    rank = observed * torch.arange(1, reading.shape[-1] + 1, device=reading.device)
    newest = rank.amax(-1, keepdim=True)
    # Clamped first: compiled for a GPU, padding has the least integer here, and one less would wrap round.
    return torch.where(newest > 0, reading.gather(-1, newest.clamp(min=1) - 1), otherwise)
