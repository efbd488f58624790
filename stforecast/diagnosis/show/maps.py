"""The pictures of a diagnosis, before they are drawn: their values, titles and labels."""

import math
from dataclasses import dataclass

import numpy as np

from stforecast.diagnosis.show.tables import EDITS, SHARE
from stforecast.diagnosis.values import Forecast, Layer

MOST_SENSORS = 128  # a map over more is stored and drawn with this many cells across
_LEAST_SINK_RATE = 0.005  # a lower one would show as 0%
_RESIDUAL = {None: "any residual included", True: "with the residual", False: "no residual"}


@dataclass(frozen=True)
class PlotText:
    title: str
    caption: str


EFFECTS = PlotText(EDITS["uniform"], "The whole layer, and each head alone, with 95% intervals.")
HEADS = PlotText("each head", "On the same scale, each with its verdict and any sink rate.")
HOPS = PlotText(
    "sensitivity to another sensor",
    "How much a sensor's forecast depends on the readings of one other. Zero is not drawn.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class HeatMap:
    """A matrix, to be drawn as it is or as a multiple of what an even spread would give."""

    title: str  # when drawn as it is
    values: np.ndarray
    ratio: PlotText  # when drawn as a multiple of `even`
    even: np.ndarray
    x_label: str
    y_label: str
    size: tuple[int, ...]  # rows and columns, which over many sensors are more than `values` has
    first_row: int = 0

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top."""
        rows, columns = self.size
        return -0.5, columns - 0.5, self.first_row + rows - 0.5, self.first_row - 0.5


@dataclass(frozen=True, eq=False)
class HeadMap:
    values: np.ndarray
    label: str


def pooled(maps: np.ndarray, most: int) -> np.ndarray:
    """Means over squares of cells, so that each of the last two axes has at most `most`."""
    for axis in -1, -2:
        size = maps.shape[axis]
        starts = np.arange(0, size, math.ceil(size / most))
        cells = np.diff(starts, append=size).reshape(-1, *[1] * (-1 - axis))
        maps = np.add.reduceat(maps, starts, axis) / cells
    return maps


def attention_map(layer: Layer) -> HeatMap:
    caption = "The mean over sequences and heads. White is uniform; grey is masked."
    return HeatMap(
        title="attention",
        values=_reduced(layer, layer.attention),
        ratio=PlotText("attention / uniform", caption),
        even=_reduced(layer, layer.uniform_attention),
        x_label=layer.other_keys or f"key {layer.unit}",
        y_label=_row_label(layer, "query"),
        size=layer.size,
    )


def head_maps(layer: Layer) -> list[HeadMap]:
    """On the scale of `attention_map`. A single head gets none, since that map is its own."""
    if len(layer.head_attention) == 1:
        return []
    return [
        HeadMap(_reduced(layer, attention), _head_label(layer, head))
        for head, attention in enumerate(layer.head_attention)
    ]


def sensitivity_map(layer: Layer) -> HeatMap | None:
    if layer.sensitivity is None or layer.uniform_sensitivity is None:
        return None
    caption = "Against the same block with uniform attention, so the residual alone does not show."
    return HeatMap(
        title=f"sensitivity, {_RESIDUAL[layer.has_residual]}",
        values=layer.sensitivity,
        ratio=PlotText("sensitivity / uniform", caption),
        even=layer.uniform_sensitivity,
        x_label=f"input {layer.key_word}",
        y_label=_row_label(layer, "output"),
        size=layer.sensitivity.shape,
    )


def influence_map(forecast: Forecast) -> HeatMap | None:
    influence = forecast.influence
    if influence is None:
        return None
    caption = "How much each forecast step depends on each input step, against an even share."
    return HeatMap(
        title="influence on the forecast",
        values=influence,
        ratio=PlotText("influence / even share", caption),
        even=np.broadcast_to(influence.mean(1, keepdims=True), influence.shape),
        x_label="input step",
        y_label="forecast step",
        size=influence.shape,
        first_row=1,
    )


def _reduced(layer: Layer, attention: np.ndarray) -> np.ndarray:
    return pooled(attention, MOST_SENSORS) if layer.unit == "sensor" else attention


def _row_label(layer: Layer, role: str) -> str:
    """Without a diagonal, the queries need not be of the same kind as the keys."""
    return role if layer.diagonal_mass is None else f"{role} {layer.unit}"


def _head_label(layer: Layer, head: int) -> str:
    """Its verdict, and its sink rate, since a sink that moves leaves no mark on a mean map."""
    label = layer.head_verdicts[head]
    for long, short in ("diagonal-", "diag. "), ("position-", "pos. "), ("undetermined", "undet."):
        label = label.replace(long, short)
    rate = layer.sink_rate[head]
    return f"{label} {rate:{SHARE}}" if rate >= _LEAST_SINK_RATE else label
