"""The layers that are pretrained: attention over the window, then over earlier days, and then space."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from stforecast.data.neighbours import RELATIONS
from stforecast.models.pretrained.almanac import (
    BLOCK,
    CLOCK_FACTS,
    DAY_FACTS,
    RECENT,
    SAMPLES,
    SPAN,
    WINDOW,
    Outlook,
)
from stforecast.models.pretrained.features import SensorView, magnified, softened, view_of
from stforecast.models.pretrained.sizes import Architecture
from stforecast.nn.attention import TemporalAttention, TemporalBlock
from stforecast.nn.graph import GraphLayer
from stforecast.nn.quantiles import GAPS, OrderedOffsets
from stforecast.nn.soft_mask import SoftMask

PATCH = 4  # recent readings in one token
TOLD = 8  # the last steps that a sensor tells its neighbours of
TRENDS = 5
BELOW_ZERO = 0.1  # the slope that is left there, so that a forecast which is too low can still learn
SENSORS_AT_ONCE = 2048  # more would outgrow the processor's cache
NEAR = WINDOW + BLOCK  # the steps of an earlier day that lie around the forecast


class NeighbourLinks(NamedTuple):
    # For each relation, the weighted mean of `[block, sensor, channel]` over each sensor's neighbours
    means: Sequence[Callable[[Tensor], Tensor]]
    strength: Tensor  # [block or 1, sensor, relation, 2], as `link_strength` gives it


def link_strength(weights: Tensor) -> Tensor:
    """From the weights of a sensor's neighbours, on the last axis."""
    return torch.stack([weights.amax(-1).sqrt(), weights.sum(-1).log1p()], -1)


class PretrainedNetwork(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.sizes = sizes
        self.present = PresentEncoder(sizes)
        self.time_layers = nn.Sequential(*(FeedForward(sizes.width) for _ in range(sizes.time_layers)))
        self.earlier_days = EarlierDays(sizes)
        self.space = Space(sizes)
        self.last_layers = nn.Sequential(*(FeedForward(sizes.width) for _ in range(sizes.last_layers)))
        self.head = BlendingHead(sizes)

    def forward(
        self, history: Tensor, outlook: Outlook, links: NeighbourLinks, covariates: Tensor | None = None
    ) -> Tensor:
        """From `[block, sensor, 1 + DAYS, SPAN]` to quantiles `[block, sensor, BLOCK, level]`, in its unit.

        `covariates` are added to each sensor's state, `[block, sensor, width]`.
        """
        if history.shape[1] <= SENSORS_AT_ONCE or torch.compiler.is_exporting():
            state, view, analogues = self._through_time(history, outlook, covariates)
        else:
            state, view, analogues = self._through_time_in_parts(history, outlook, covariates)
        state = self.last_layers(self.space(state, view, links))
        quantiles = view.mean[..., None] + view.scale[..., None] * self.head(state, view, analogues)
        # Where most counts are 0, so is the median. Without this floor the head would have to hit it exactly.
        floored = nn.functional.leaky_relu(quantiles, BELOW_ZERO)
        return torch.where(view.never_negative[..., None], floored, quantiles)

    def _through_time(
        self, history: Tensor, outlook: Outlook, covariates: Tensor | None
    ) -> tuple[Tensor, SensorView, Tensor]:
        view = view_of(history, outlook)
        state = self.present(view, outlook)
        state = self.time_layers(state if covariates is None else state + covariates)
        state, analogues = self.earlier_days(state, view, outlook)
        return state, view, analogues

    def _through_time_in_parts(
        self, history: Tensor, outlook: Outlook, covariates: Tensor | None
    ) -> tuple[Tensor, SensorView, Tensor]:
        """Until space, each sensor is on its own. The earlier days are large, and not needed after that."""
        parts = []
        for first in range(0, history.shape[1], SENSORS_AT_ONCE):
            some = slice(first, first + SENSORS_AT_ONCE)
            own = None if covariates is None else covariates[:, some]
            state, view, analogues = self._through_time(history[:, some], outlook, own)
            nothing = state.new_empty(*state.shape[:2], 0)
            parts.append((state, *view._replace(days=nothing, days_seen=nothing), analogues))
        state, *fields, analogues = (torch.cat(each, 1) for each in zip(*parts, strict=True))
        return state, SensorView._make(fields), analogues

    def hidden_matrices(self) -> list[Tensor]:
        """For Muon."""
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return [layer.weight for layer in layers if layer is not self.head.linear]


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, width)
        self.dropout = nn.Dropout(0)  # pretraining may raise it
        self.down = nn.Linear(width, width)

    def forward(self, state: Tensor) -> Tensor:
        return state + self.down(self.dropout(nn.functional.silu(self.up(self.norm(state)))))


class PresentEncoder(nn.Module):
    """The recent readings, the usual ones and the calendar, as one state for each sensor."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * RECENT + SAMPLES + WINDOW + SPAN + 2 * NEAR + 8, sizes.width)
        self.clock = nn.Linear(CLOCK_FACTS, sizes.width, bias=False)
        self.window = WindowAttention(sizes) if sizes.window_layers else None

    def forward(self, view: SensorView, outlook: Outlook) -> Tensor:
        recent, changes = softened(view.recent), magnified(view.recent - view.last)
        roughness = (view.recent[..., 1:] - view.recent[..., :-1]).abs().mean(-1)
        numbers = [
            *(view.support[..., step].log1p() for step in (0, -BLOCK - 1, -BLOCK, -1)),
            view.sampled.mean(-1) - 1,
            magnified(view.spread[..., :SAMPLES].mean(-1)),
            (roughness + 0.01).log() / 2,
            magnified(view.zero[..., 0]) / 4,
        ]
        columns = [
            recent,
            view.seen - 1,
            changes,
            magnified(view.departures),
            softened(view.usual),
            magnified(view.usual[..., SAMPLES:] - view.usual[..., -BLOCK - 1, None]),
            magnified(view.spread[..., SAMPLES:]),
            torch.stack(numbers, -1),
        ]
        state = self.linear(torch.cat(columns, -1)) + self.clock(outlook.clock)[:, None]
        if self.window is not None:
            state = state + self.window(torch.stack([recent, changes, view.seen - 1], -1))
        return state


def temporal_attention(sizes: Architecture) -> TemporalAttention:
    return TemporalAttention(sizes.token_width, sizes.heads, sizes.attention, sizes.diagonal, sizes.strength)


class WindowAttention(nn.Module):
    """Self-attention over patches of the recent readings, `[block, sensor, RECENT, 3]`, to a state."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        patches, width = RECENT // PATCH, sizes.token_width
        self.embed = nn.Linear(3 * PATCH, width)
        self.positions = nn.Parameter(0.2 * torch.randn(patches, width))
        blocks = [TemporalBlock(temporal_attention(sizes), width, True) for _ in range(sizes.window_layers)]
        self.blocks = nn.Sequential(*blocks)
        self.out = nn.Linear(patches * width, sizes.width)

    def forward(self, steps: Tensor) -> Tensor:
        tokens = self.embed(steps.reshape(-1, RECENT // PATCH, 3 * PATCH))
        tokens = self.blocks(tokens + self.positions.to(tokens.dtype))
        return self.out(tokens.flatten(1)).unflatten(0, steps.shape[:2])


class EarlierDays(nn.Module):
    """Each head searches the earlier days from the present, and returns what followed on those it finds."""

    _has_one_query = True  # tells the probe that these are heads, though they share their values

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        width = sizes.token_width
        self.heads = sizes.heads
        self.embed = nn.Linear(NEAR + WINDOW + 4, width)
        self.embed_calendar = nn.Linear(DAY_FACTS, width, bias=False)
        self.layers = nn.ModuleList(temporal_attention(sizes) for _ in range(sizes.day_layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(sizes.day_layers))
        self.norm = nn.LayerNorm(sizes.width)
        self.query = nn.Linear(sizes.width, sizes.heads * width)
        self.out = nn.Linear(sizes.heads * (width + SPAN), sizes.width)
        self.mask = SoftMask()

    def forward(self, state: Tensor, view: SensorView, outlook: Outlook) -> tuple[Tensor, Tensor]:
        """The new state, and each head's analogue `[block, sensor, head, SPAN]`, less the usual readings."""
        useful = view.days_seen[..., -BLOCK:].amax(-1)
        tokens = self._tokens(view, outlook)
        for norm, layer in zip(self.norms, self.layers, strict=True):
            attended = layer(norm(tokens).flatten(0, 1), mask=useful.flatten(0, 1) > 0)
            tokens = tokens + attended.view(tokens.shape)

        query = self.query(self.norm(state)).unflatten(-1, (self.heads, -1))
        # The search starts from the weights that the days have in the usual reading.
        prior = 3 * outlook.day_facts[:, None, :, 0] + 30 * (useful - 1)
        with torch.autocast(state.device.type, enabled=False):  # small products are faster in float32
            tokens = tokens.float()
            scores = query.float() @ tokens.mT * tokens.shape[-1] ** -0.5
            weights = self.mask(scores + prior[:, :, None], useful[:, :, None] > 0).softmax(-1)
            analogues = weights @ view.days
            found = torch.cat([weights @ tokens, magnified(analogues)], -1)
        return state + self.out(found.flatten(2)), analogues

    def _tokens(self, view: SensorView, outlook: Outlook) -> Tensor:
        """`[block, sensor, day, width]`: each day's readings, and how far they lay from today's."""
        differences = view.days[..., :-BLOCK] - view.departures[:, :, None]
        numbers = [
            view.days_seen[..., SAMPLES:-BLOCK].mean(-1) - 1,
            view.days_seen[..., -BLOCK:].mean(-1) - 1,
            magnified(differences[..., :SAMPLES].mean(-1)),
            magnified(differences[..., :SAMPLES].abs().mean(-1)),
        ]
        columns = [
            magnified(view.days[..., SAMPLES:]),
            magnified(differences[..., SAMPLES:].abs()),
            torch.stack(numbers, -1),
        ]
        return (self.embed(torch.cat(columns, -1)) + self.embed_calendar(outlook.day_facts)[:, None]).relu()


class Space(nn.Module):
    """Adds the neighbours' last readings and departures, then runs graph layers on a narrow state."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        relations = len(RELATIONS)
        self.means = nn.Linear(relations * (2 * TOLD + 3), sizes.width)
        self.layers = nn.ModuleList(
            GraphLayer(sizes.graph_width, relations - 1) for _ in range(sizes.graph_layers)
        )
        if self.layers:
            self.narrow = nn.Linear(sizes.width, sizes.graph_width)
            self.widen = nn.Linear(sizes.graph_width, sizes.width)

    def forward(self, state: Tensor, view: SensorView, links: NeighbourLinks) -> Tensor:
        told = [view.departures[..., -TOLD:], softened(view.recent[..., -TOLD:]), view.seen[..., -1:]]
        message = torch.cat(told, -1)
        heard = torch.stack([mean(message) for mean in links.means], 2).float()
        strength = links.strength.expand(state.shape[0], -1, -1, -1)
        columns = [magnified(heard[..., :TOLD]), heard[..., TOLD:], strength]
        state = state + self.means(torch.cat(columns, -1).flatten(2))
        if not self.layers:
            return state
        narrow = self.narrow(state)
        mixings: Any = links.means[:-1]  # the last relation repeats the sensors of another
        for layer in self.layers:
            narrow = layer(narrow, mixings)
        return state + self.widen(narrow)


class BlendingHead(nn.Module):
    """The median blends simple forecasts and carries on today's departure. The other quantiles flank it."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.parts = (2 + sizes.heads, TRENDS, 1, 1, GAPS)
        self.norm = nn.LayerNorm(sizes.width)
        self.linear = nn.Linear(sizes.width, sum(self.parts) * BLOCK)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.offsets = OrderedOffsets()

    def forward(self, state: Tensor, view: SensorView, analogues: Tensor) -> Tensor:
        numbers = self.linear(self.norm(state)).float().unflatten(-1, (-1, BLOCK))
        with torch.autocast(state.device.type, enabled=False):
            blend, gates, correction, log_width, gaps = numbers.split(self.parts, 2)
            usual = view.usual[:, :, None, -BLOCK:]
            last = view.last[..., None].expand_as(usual)
            forecasts = torch.cat([last, usual, usual + analogues[..., -BLOCK:]], 2)
            shares = blend.sigmoid() + 1e-6
            blended = (shares * forecasts).sum(2, keepdim=True) / shares.sum(2, keepdim=True)
            width = log_width.clamp(-6, 4).exp()
            carried = (gates * _trends(view)).sum(2, keepdim=True)
            median = blended + 0.5 * carried + 0.2 * width * correction
            return median.mT + width.mT * self.offsets(gaps.mT)


def _trends(view: SensorView) -> Tensor:
    """`[block, sensor, TRENDS, BLOCK]`: today's departures, held as they are or as a share of the usual."""
    level = (view.usual - view.zero).abs() + 0.05
    ahead = level[..., -BLOCK:]

    def growth(steps: slice) -> Tensor:
        return (ahead / level[..., steps].mean(-1, keepdim=True)).clamp(max=4)

    newest = view.departures[..., -1:]
    lately = view.departures[..., -3:].mean(-1, keepdim=True)
    window = view.window_departures.mean(-1, keepdim=True)
    day = view.departures[..., :SAMPLES].mean(-1, keepdim=True)
    trends = [
        newest.expand_as(ahead),
        lately * growth(slice(-BLOCK - 3, -BLOCK)),
        window.expand_as(ahead),
        window * growth(slice(SAMPLES, -BLOCK)),
        day * growth(slice(SAMPLES)),
    ]
    return torch.stack(trends, 2)
