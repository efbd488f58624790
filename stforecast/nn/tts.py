"""The Time-then-Space model."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.config import ModelConfig
from stforecast.errors import InputError
from stforecast.nn.attention import TemporalAttention, TemporalBlock
from stforecast.nn.calendar import DailyProfile, TimeEmbedding
from stforecast.nn.graph import SPACES, FixedMixing, GraphLayer, LearnedMixing

NAMED_CHANNELS = 4


class TimeThenSpace(nn.Module):
    """Attention over each sensor's window, then graph convolution over sensors.

    Maps `[batch, window, sensor, channel]` to `[batch, horizon, sensor, 1]`, in scaled units. The
    channels are the reading, the time of day in [0, 1), the weekday from 0 to 6, 1 where the reading
    was observed, and then any further inputs. With fewer `channels`, the model does without the rest.
    `config` holds keys of a recipe's `model` section. Keyword-only arguments are the trainer's, and private.
    """

    def __init__(
        self,
        sensors: int,
        window: int,
        horizon: int,
        channels: int = 4,
        adjacency: sparse.csr_array | None = None,
        config: ModelConfig | Mapping[str, Any] | None = None,
        *,
        weekly: bool = False,
        profile: DailyProfile | None = None,
    ) -> None:
        super().__init__()
        config = config if isinstance(config, ModelConfig) else ModelConfig.parse(config or {})
        width, hidden = config.width, config.hidden
        self.input_shape = (window, sensors, channels)
        self.horizon = horizon
        self.dropout = config.dropout

        self.embed = nn.Linear(max(channels, NAMED_CHANNELS) - 2, width, bias=False)
        self.position = nn.Parameter(torch.randn(window, width) * 0.3)
        self.temporal = nn.Sequential(*(_temporal_block(config) for _ in range(config.blocks)))
        self.reduce = nn.Linear(window * width, hidden)

        self.sensor = nn.Parameter(torch.randn(sensors, 1, hidden) * 0.1) if config.embeddings else None
        self.time = TimeEmbedding(hidden, weekly) if config.embeddings else None
        self.profile = profile
        if profile is not None:
            self.embed_profile = nn.Linear((window + horizon) * profile.features, hidden, bias=False)
            self.profile_share = nn.Parameter(torch.zeros(horizon))

        self.mixings = nn.ModuleList()
        if config.graph_layers and adjacency is not None:
            self.mixings.extend(map(FixedMixing, SPACES[config.space](sparse.csr_array(adjacency))))
        if config.graph_layers and config.learned_graph and sensors > 1:
            self.mixings.append(LearnedMixing(sensors, config.learned_graph))
        self.spatial = nn.ModuleList(
            GraphLayer(hidden, len(self.mixings)) for _ in range(config.graph_layers)
        )

        self.head = nn.Sequential(nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, horizon))
        # Speeds persist and counts do not, so how much of the last reading to keep is learned.
        self.last_share = nn.Parameter(torch.full((horizon,), 0.5))

    def forward(
        self,
        x: Tensor,
        *,
        own: Tensor | None = None,
        over_time: Callable[[Self, Tensor], Tensor] | None = None,
    ) -> Tensor:
        """The trainer alone gives `own`, readings for the profile to leave out, and a faster `over_time`."""
        if x.shape[1:] != self.input_shape:
            expected = ", ".join(map(str, self.input_shape))
            raise InputError(f"The model takes [batch, {expected}], not {list(x.shape)}.")
        if x.shape[-1] < NAMED_CHANNELS:
            x = nn.functional.pad(x, (0, NAMED_CHANNELS - x.shape[-1]), value=1)
        calendar = x[:, :, 0, 1:3]
        x = x.permute(2, 0, 1, 3)  # [sensor, batch, time, channel], so that a graph product is one matrix's
        reading, observed, further = x[..., 0], x[..., 3] > 0, x[..., 4:]
        if self.training and self.dropout:
            observed = observed & (torch.rand_like(reading[..., :1]) >= self.dropout / 2)

        usual = (
            None if self.profile is None else self.profile(calendar, self.horizon, own).permute(2, 0, 1, 3)
        )
        window = reading.shape[-1]
        last = _last_observed(reading, observed, 0 if usual is None else usual[:, :, window - 1, :1])
        steps = torch.stack([torch.where(observed, reading, last), observed.to(x.dtype)], -1)
        steps = torch.cat([steps, further], -1).flatten(0, 1)
        hidden = (over_time(self, steps) if over_time else self.over_time(steps)).unflatten(0, x.shape[:2])

        anchor = self.last_share * last
        if usual is not None:
            hidden = hidden + self.embed_profile(usual.flatten(2))
            anchor = anchor + self.profile_share * usual[:, :, window:, 0]
        if self.sensor is not None and self.time is not None:
            hidden = hidden + self._hide(self.sensor, hidden) + self._hide(self.time(calendar[:, -1]), hidden)
        for layer in self.spatial:
            hidden = layer(hidden, self.mixings)
        return (anchor + self.head(hidden)).permute(1, 2, 0)[..., None]

    def over_time(self, steps: Tensor) -> Tensor:
        """`[sequence, time, channel]` to `[sequence, hidden]`."""
        return self.reduce(self.temporal(self.embed(steps) + self.position).flatten(1))

    def _hide(self, embedding: Tensor, hidden: Tensor) -> Tensor:
        """In training, drop a whole embedding now and then, so that no forecast rests on it alone."""
        if not (self.training and self.dropout):
            return embedding
        return embedding * (torch.rand(*hidden.shape[:2], 1, device=hidden.device) >= self.dropout)


def _temporal_block(config: ModelConfig) -> TemporalBlock:
    attention = TemporalAttention(
        config.width,
        config.heads,
        config.attention,
        config.diagonal,
        config.strength,
        constant_variance=config.constant_variance,
    )
    return TemporalBlock(attention, config.feedforward, config.residual)


def _last_observed(reading: Tensor, observed: Tensor, otherwise: Tensor | float) -> Tensor:
    """`[..., time]` to `[..., 1]`."""
    rank = observed * torch.arange(1, reading.shape[-1] + 1, device=reading.device)
    newest = rank.amax(-1, keepdim=True)
    return torch.where(newest > 0, reading.gather(-1, (newest - 1).clamp(min=0)), otherwise)
