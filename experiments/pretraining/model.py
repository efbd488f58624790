"""The Time-then-Space model. No weight belongs to a sensor, a network, a unit or an interval."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from experiments.pretraining.features import BLOCK, CONTEXT, DAY_FACTS, RECENT, WINDOW, Inputs
from experiments.pretraining.neighbours import RELATIONS
from stforecast.nn.attention import TemporalAttention, TemporalBlock
from stforecast.nn.graph import GraphLayer
from stforecast.nn.quantiles import GAPS, OrderedOffsets

SPAN = WINDOW + BLOCK
PATCH = 4  # recent readings in one token
SHARED = 8  # the last steps that a sensor tells its neighbours of
TRENDS = 3


@dataclass(frozen=True)
class Architecture:
    width: int = 192
    time_layers: int = 1  # feed-forward, before earlier days are searched
    last_layers: int = 3  # feed-forward, after space
    days: int = 24
    token_width: int = 32
    heads: int = 4
    window_layers: int = 1  # self-attention over the recent readings
    day_layers: int = 0  # self-attention over earlier days
    attention: str = "sdpa"
    diagonal: str = "none"
    neighbour_means: bool = True
    graph_layers: int = 1
    graph_width: int = 48


class Present(NamedTuple):
    """A row's own readings, with the gaps filled."""

    recent: Tensor  # [row, RECENT]
    seen: Tensor  # [row, RECENT], 1 or 0
    last: Tensor  # [row, 1]
    usual: Tensor  # [row, SPAN]
    departures: Tensor  # [row, WINDOW], from the usual; 0 where missing


def fill_gaps(inputs: Inputs) -> Present:
    """A gap takes the reading before it, else the usual one, else the mean."""
    seen = ~inputs.recent.isnan()
    newest = (seen * torch.arange(RECENT, device=seen.device)).cummax(1).values
    recent = inputs.recent.gather(1, newest)
    last = torch.where(recent[:, -1:].isnan(), inputs.usual[:, WINDOW - 1 : WINDOW], recent[:, -1:])
    last = last.nan_to_num()
    recent = torch.where(recent.isnan(), last, recent)
    usual = torch.where(inputs.usual.isnan(), recent[:, -WINDOW:].mean(1, keepdim=True), inputs.usual)
    departures = (recent[:, -WINDOW:] - usual[:, :WINDOW]) * seen[:, -WINDOW:]
    return Present(recent, seen.float(), last, usual, departures)


def magnified(differences: Tensor) -> Tensor:
    """Steep near zero and flat far out, so that both a quiet night's and a jam's differences are legible."""
    return 4 * differences * (1 + 8 * differences.abs()).rsqrt()


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, width)
        self.down = nn.Linear(width, width)

    def forward(self, state: Tensor) -> Tensor:
        return state + self.down(nn.functional.silu(self.up(self.norm(state))))


class PresentEncoder(nn.Module):
    """The recent readings, the usual ones and the calendar, as one state `[row, width]`."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * RECENT + WINDOW + 3 * SPAN + 4 + CONTEXT, sizes.width)
        self.window = WindowAttention(sizes) if sizes.window_layers else None

    def forward(self, inputs: Inputs, present: Present) -> Tensor:
        changes = magnified(present.recent - present.last)
        roughness = present.recent.diff().abs().mean(1, keepdim=True)
        columns = [
            present.recent,
            present.seen - 1,
            changes,
            magnified(present.departures),
            present.usual,
            magnified(present.usual - present.usual[:, WINDOW - 1 : WINDOW]),
            magnified(inputs.spread),
            inputs.support[:, [WINDOW - 1, WINDOW, -1]].log1p(),
            (roughness + 0.01).log() / 2,
            inputs.context,
        ]
        state = self.linear(torch.cat(columns, 1))
        if self.window is not None:
            state = state + self.window(torch.stack([present.recent, changes, present.seen - 1], -1))
        return state


def temporal_attention(sizes: Architecture) -> TemporalAttention:
    return TemporalAttention(sizes.token_width, sizes.heads, sizes.attention, sizes.diagonal)


class WindowAttention(nn.Module):
    """Self-attention over patches of the recent readings, `[row, RECENT, 3]` to `[row, width]`."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        patches, width = RECENT // PATCH, sizes.token_width
        self.embed = nn.Linear(3 * PATCH, width)
        self.positions = nn.Parameter(0.2 * torch.randn(patches, width))
        blocks = [TemporalBlock(temporal_attention(sizes), width, True) for _ in range(sizes.window_layers)]
        self.blocks = nn.Sequential(*blocks)
        self.out = nn.Linear(patches * width, sizes.width)

    def forward(self, steps: Tensor) -> Tensor:
        tokens = self.embed(steps.view(len(steps), RECENT // PATCH, -1))
        tokens = tokens + self.positions.to(tokens.dtype)
        return self.out(self.blocks(tokens).flatten(1))


class EarlierDays(nn.Module):
    """Each head searches the earlier days from the present, and returns what followed on those it finds."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        width = sizes.token_width
        self.heads = sizes.heads
        self.embed = nn.Linear(SPAN + WINDOW + 2 + DAY_FACTS, width)
        self.layers = nn.ModuleList(temporal_attention(sizes) for _ in range(sizes.day_layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(sizes.day_layers))
        self.norm = nn.LayerNorm(sizes.width)
        self.query = nn.Linear(sizes.width, sizes.heads * width)
        self.out = nn.Linear(sizes.heads * (width + SPAN), sizes.width)

    def forward(self, state: Tensor, inputs: Inputs, present: Present) -> tuple[Tensor, Tensor]:
        """The new state, and each head's analogue `[row, head, SPAN]` as a departure from the usual."""
        missing = inputs.days.isnan().unflatten(-1, (2, -1)).float().mean(-1)  # of the window, the block
        departures = (inputs.days - present.usual[:, None]).nan_to_num_()
        distances = (departures[..., :WINDOW] - present.departures[:, None]).abs_()
        tokens = self.embed(torch.cat([2 * departures, 2 * distances, missing, inputs.day_facts], -1)).relu_()
        useful = missing[..., 1] < 1
        for norm, layer in zip(self.norms, self.layers, strict=True):
            tokens = tokens + layer(norm(tokens), mask=useful)

        query = self.query(self.norm(state)).unflatten(1, (self.heads, -1))
        # The search starts from the weights of the usual reading.
        prior = 3 * inputs.day_facts[..., 0] - 30 * ~useful
        with torch.autocast(state.device.type, enabled=False):  # small products are faster in float32
            tokens = tokens.float()
            scores = query.float() @ tokens.mT * tokens.shape[-1] ** -0.5
            weights = (scores + prior[:, None]).softmax(-1)
            analogues = weights @ departures
            found = torch.cat([weights @ tokens, 2 * analogues], -1)
        return state + self.out(found.flatten(1)), analogues


class NeighbourMean(nn.Module):
    """The weighted mean of `[row, ...]` over each row's neighbours in one relation."""

    def __init__(self, offsets: Tensor, weights: Tensor) -> None:
        super().__init__()
        self.rows = offsets + torch.arange(len(offsets), device=offsets.device)[:, None]
        self.weights = weights / weights.sum(1, keepdim=True).clamp(min=1e-12)

    def forward(self, x: Tensor) -> Tensor:
        mixed = embedding_bag(self.rows, x.flatten(1).float(), mode="sum", per_sample_weights=self.weights)
        return mixed.to(x.dtype).view(x.shape)


class Space(nn.Module):
    """Adds the neighbours' last readings and departures, then runs graph layers on a narrow state."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        relations = len(RELATIONS)
        self.means = nn.Linear(relations * (2 * SHARED + 3), sizes.width) if sizes.neighbour_means else None
        self.layers = nn.ModuleList(
            GraphLayer(sizes.graph_width, relations - 1) for _ in range(sizes.graph_layers)
        )
        if self.layers:
            self.narrow = nn.Linear(sizes.width, sizes.graph_width)
            self.widen = nn.Linear(sizes.graph_width, sizes.width)

    def forward(self, state: Tensor, inputs: Inputs, present: Present) -> Tensor:
        weights = inputs.weights
        mixings = nn.ModuleList(map(NeighbourMean, inputs.neighbours.unbind(1), weights.unbind(1)))
        if self.means is not None:
            told = [present.departures[:, -SHARED:], present.recent[:, -SHARED:], present.seen[:, -1:]]
            message = torch.cat(told, 1)
            heard = torch.stack([mixing(message) for mixing in mixings], 1)
            strength = torch.stack([weights.amax(-1).sqrt(), weights.sum(-1).log1p()], -1)
            columns = [magnified(heard[..., :SHARED]), heard[..., SHARED:], strength]
            state = state + self.means(torch.cat(columns, -1).flatten(1))
        if self.layers:
            narrow = self.narrow(state)[:, None]  # all rows are one graph, and so a batch of one
            for layer in self.layers:
                narrow = layer(narrow, mixings[:-1])  # the last relation repeats the sensors of another
            state = state + self.widen(narrow[:, 0])
        return state


class Head(nn.Module):
    """The median blends simple forecasts and carries on today's departure. The other quantiles flank it."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.parts = (2 + sizes.heads, TRENDS, 1, 1, GAPS)
        self.norm = nn.LayerNorm(sizes.width)
        self.linear = nn.Linear(sizes.width, sum(self.parts) * BLOCK)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.offsets = OrderedOffsets()

    def forward(self, state: Tensor, inputs: Inputs, present: Present, analogues: Tensor) -> Tensor:
        numbers = self.linear(self.norm(state)).float().unflatten(1, (-1, BLOCK))
        with torch.autocast(state.device.type, enabled=False):
            blend, gates, correction, log_width, gaps = numbers.split(self.parts, 1)
            usual = present.usual[:, None, WINDOW:]
            last = present.last[..., None].expand_as(usual)
            forecasts = torch.cat([last, usual, usual + analogues[..., WINDOW:]], 1)
            width = log_width.clamp(-6, 4).exp()
            median = (blend.softmax(1) * forecasts).sum(1, keepdim=True) + 0.2 * width * correction
            median = median + 0.5 * (gates * self._trends(inputs, present)).sum(1, keepdim=True)
            return median.mT + width.mT * self.offsets(gaps.mT)

    @staticmethod
    def _trends(inputs: Inputs, present: Present) -> Tensor:
        """`[row, TRENDS, BLOCK]`: the newest departures, the window's, and the window's as a ratio."""
        newest = present.departures[:, -2:].mean(1, keepdim=True)
        overall = present.departures.mean(1, keepdim=True)
        zero = -(inputs.mean / inputs.scale).nan_to_num(0, 0, 0)[:, None]
        level = (present.usual - zero).abs() + 0.05
        growth = (level[:, WINDOW:] / level[:, :WINDOW].mean(1, keepdim=True)).clamp(max=4)
        return torch.stack([newest.expand_as(growth), overall.expand_as(growth), overall * growth], 1)


class Pretrained(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.sizes = sizes
        self.present = PresentEncoder(sizes)
        self.time_layers = nn.Sequential(*(FeedForward(sizes.width) for _ in range(sizes.time_layers)))
        self.earlier_days = EarlierDays(sizes)
        self.space = Space(sizes)
        self.last_layers = nn.Sequential(*(FeedForward(sizes.width) for _ in range(sizes.last_layers)))
        self.head = Head(sizes)

    def forward(self, inputs: Inputs) -> Tensor:
        """Quantiles `[row, BLOCK, level]`, in the readings' own unit."""
        present = fill_gaps(inputs)
        state = self.time_layers(self.present(inputs, present))
        state, analogues = self.earlier_days(state, inputs, present)
        state = self.last_layers(self.space(state, inputs, present))
        quantiles = self.head(state, inputs, present, analogues)
        return inputs.mean[:, None, None] + inputs.scale[:, None, None] * quantiles
