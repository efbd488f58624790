"""The Time-then-Space model: attention over each sensor's window, then graph convolution over sensors."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, Batch, QuantileForecast
from stforecast.errors import InputError
from stforecast.models.base import NAMED_CHANNELS, Cost, Task, linear_weights
from stforecast.models.context import ContextLayer
from stforecast.models.tts_inputs import ModelInputs, ProfiledModel
from stforecast.models.tts_options import SHORT_DATA_SKIPS, TimeThenSpaceOptions
from stforecast.nn.attention import SHORT_WINDOW, TemporalAttention, TemporalBlock, put_batch_last
from stforecast.nn.calendar import TimeEmbedding
from stforecast.nn.familiarity import Caution, RecentSteps
from stforecast.nn.graph import CONVOLUTIONS, OPERATORS, FixedMixing, GraphLayer, LearnedMixing
from stforecast.nn.quantiles import GAPS, Gaps, OrderedOffsets

SMALL_START = 0.1  # of its usual first weights, for a head that begins as a correction


class TimeThenSpace(ProfiledModel):
    """Attention over each sensor's window, then graph convolution over sensors.

    Maps `[batch, window, sensor, channel]` to `[batch, horizon, sensor, 1]`, in scaled units. The
    channels are the reading, the time of day in [0, 1), the weekday from 0 to 6, 1 where the reading
    was observed, and then any further inputs.

    Args:
        sensors: The number of sensors.
        window: Steps that it reads.
        horizon: Steps that it forecasts.
        channels: How many of the channels above it is given. It does without the rest.
        adjacency: The road graph, `[sensor, sensor]`. `A[i, j] > 0` is a road from i to j.
        config: Settings from the `model` section, such as `{"width": 32}`.
    """

    Options = TimeThenSpaceOptions
    levels: tuple[float, ...] = LEVELS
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
        options = TimeThenSpaceOptions.parse(config or {})
        if options.needs_regularize:
            raise InputError(
                "spare_key and cure_layers are options of `train`. "
                "For a model that you build yourself, call stforecast.regularize."
            )
        # Built by itself, it is never shown the training rows, so it cannot tell which hours they lack.
        super().__init__(task, options, tracks_hours=options.caution and _task is not None)
        self.tensor_channels = channels
        width, hidden, span, targets = options.width, options.hidden, window + horizon, task.targets

        self.embed = nn.Linear(task.channels + targets, width, bias=False)
        self.position = nn.Parameter(torch.randn(window, width) * 0.3)
        self.temporal = nn.Sequential(*(_temporal_block(options, width) for _ in range(options.blocks)))
        self.reduce = nn.Linear(window * width, hidden)

        self.sensor = nn.Parameter(torch.randn(sensors, 1, hidden) * 0.1) if options.embeddings else None
        self.time = TimeEmbedding(hidden, task.weekly, task.weekend) if options.embeddings else None
        if self.profile is not None:
            self.embed_profile = nn.Linear(targets * span * self.profile.features, hidden, bias=False)
            self.profile_share = nn.Parameter(torch.zeros(targets * horizon))

        self.mixings, self.spatial = _graph_layers(task, adjacency, options)

        self.head = nn.Sequential(
            nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, targets * horizon)
        )
        # Speeds persist and counts do not, so how much of the last reading to keep is learned.
        self.last_share = nn.Parameter(torch.full((targets * horizon,), 0.5))
        if task.by_sensor and task.lags and self.profile is not None and not task.yearly:
            self._start_from_the_profile()
        self.offsets = OrderedOffsets()
        self.gaps = Gaps(2 * hidden, targets * horizon * GAPS)
        self.context = None
        if task.has_context:
            features = self.profile.features if self.profile else 0
            self.context = ContextLayer(task, hidden, features, _temporal_block(options, options.ahead))
        self.caution = None
        if self.familiarity is not None:
            self.caution = Caution(window, horizon, task.steps_per_day, hidden, targets)

    @torch.no_grad()
    def _start_from_the_profile(self) -> None:
        """Hours ahead, a count is best told by its profile. A few weeks give too few steps to learn that."""
        self.last_share.zero_()
        self.profile_share.fill_(1)
        for parameter in self.head[-1].parameters():
            parameter.mul_(SMALL_START)

    def forecast(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        inputs = self.inputs(batch)
        hidden = self._through_time(inputs)  # [sensor, batch, hidden]
        hidden = self._with_what_is_usual(hidden, inputs)
        hidden = self._through_space(hidden)
        median, offsets = self._read_out(hidden, inputs)  # [sensor, batch, target, horizon], and a level
        median, offsets = self._hedged(median, offsets, inputs)
        quantiles = inputs.absolute(median[..., None] + offsets)
        return QuantileForecast(quantiles.permute(1, 3, 0, 2, 4), self.levels)

    def _through_time(self, inputs: ModelInputs) -> Tensor:
        steps = torch.cat([inputs.reading, inputs.observed.to(inputs.reading.dtype), inputs.further], 2)
        steps = self.embed(steps.flatten(0, 1).transpose(1, 2)) + self.position
        return self.reduce(self.temporal(steps).flatten(1)).unflatten(0, inputs.reading.shape[:2])

    def _with_what_is_usual(self, hidden: Tensor, inputs: ModelInputs) -> Tensor:
        """Adds what is known of this sensor and this hour."""
        times, now = inputs.times, self.task.window - 1
        if inputs.usual is not None:
            hidden = hidden + self.embed_profile(inputs.usual.flatten(2))
        if self.sensor is not None and self.time is not None:
            hour = self.time(times.time_of_day[:, now], times.weekday[:, now])
            if times.familiar is not None:
                hour = hour * times.familiar[:, now, None]
            hidden = hidden + self._sometimes(self.sensor, hidden) + self._sometimes(hour, hidden)
        if self.caution is not None:
            hidden = hidden + self.caution(times.familiar)
        if self.context is not None:
            hidden = self.context.summary(hidden, inputs.usual, inputs.history, inputs.known)
        return hidden

    def _through_space(self, hidden: Tensor) -> Tensor:
        for layer in self.spatial:
            hidden = layer(hidden, self.mixings)
        return hidden

    def _read_out(self, hidden: Tensor, inputs: ModelInputs) -> tuple[Tensor, Tensor]:
        """The median, and each quantile's distance from it."""
        ahead = self.task.targets, self.task.horizon
        last, usual = inputs.last, inputs.usual
        anchor = self.last_share.view(ahead) * last
        if usual is not None:
            anchor = anchor + self.profile_share.view(ahead) * usual[..., self.task.window :, 0]
        state = self.head[:2](hidden)
        median = anchor + self.head[2](state).unflatten(-1, ahead)
        gaps: Tensor | float = 0.0
        if self.context is not None:
            median, gaps = self.context(
                state, median, last, usual, inputs.times, inputs.history, inputs.known
            )
        return median, self._offsets(state, gaps)

    def _offsets(self, state: Tensor, more_gaps: Tensor | float) -> Tensor:
        gaps = self.gaps(state).unflatten(-2, (self.task.targets, self.task.horizon))
        return self.offsets(gaps + more_gaps)

    def _hedged(self, median: Tensor, offsets: Tensor, inputs: ModelInputs) -> tuple[Tensor, Tensor]:
        """At hours that training lacked. Not in training, which would learn to undo it."""
        if self.caution is None or self.familiarity is None or self.training:
            return median, offsets
        usual = None if inputs.usual is None else inputs.usual[..., 0]
        recent = RecentSteps(inputs.reading, inputs.observed, inputs.last, usual)
        return self.caution.hedged(median, offsets, recent, self.familiarity.doubt(inputs.times))

    def _sometimes(self, embedding: Tensor, hidden: Tensor) -> Tensor:
        """Training hides an embedding now and then, so that no forecast rests on it."""
        if not (self.training and self.options.dropout):
            return embedding
        return embedding * (torch.rand_like(hidden[..., :1], dtype=torch.float32) >= self.options.dropout)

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


def _temporal_block(options: TimeThenSpaceOptions, width: int) -> TemporalBlock:
    attention = TemporalAttention(
        width,
        options.heads,
        options.attention,
        options.diagonal,
        options.strength,
        constant_variance=options.constant_variance,
    )
    return TemporalBlock(attention, options.feedforward * width // options.width, options.residual)


def _graph_layers(
    task: Task, adjacency: Any, options: TimeThenSpaceOptions
) -> tuple[nn.ModuleList, nn.ModuleList]:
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
