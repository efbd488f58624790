"""What the probe's figure and the report share. It imports no torch, so that a report starts quickly."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

OCTAVES = {-3: "1/8", -2: "1/4", -1: "1/2", 0: "1", 1: "2", 2: "4", 3: "8"}  # as multiples of uniform
RELIES = (
    "An effect is the relative change in the mean absolute error when the attention is replaced. It measures "
    "what the trained model relies on, not what retraining without that attention would lose."
)
ALL_LAYERS = "all at once"
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#7b8694"


def pooled(maps: np.ndarray, most: int) -> np.ndarray:
    """Means over squares of cells, so that each of the last two axes has at most `most`."""
    for axis in -1, -2:
        starts = np.arange(0, size := maps.shape[axis], math.ceil(size / most))
        cells = np.diff(starts, append=size).reshape(-1, *[1] * (-1 - axis))
        maps = np.add.reduceat(maps, starts, axis) / cells
    return maps


def draw_ratio(axes: Any, values: Any, uniform: Any, pixels: int = 4096, extent: Any = None) -> Any:
    """Grey where uniform attention gives nothing, or the value is unknown."""
    both = pooled(np.array([values, uniform], float), pixels)
    octaves = np.log2((both[0] / np.where(both[1] > 0, both[1], np.nan)).clip(1e-9))
    image = axes.imshow(octaves, "RdBu_r", extent=extent, origin="upper", aspect="auto", interpolation="none")
    image.set(cmap=image.cmap.with_extremes(bad="#b9bfc7"), clim=(min(OCTAVES), max(OCTAVES)))
    return image


def head_label(layer: Mapping[str, Any], head: int) -> str:
    """Its verdict, and its sink rate, since a sink that moves leaves no mark on a mean map."""
    verdict = layer["head_verdicts"][head].replace("diagonal-", "diag. ").replace("position-", "pos. ")
    rate = layer["sink_rate"][head] if "sink_rate" in layer else 0
    return verdict.replace("undetermined", "undet.") + (f" {rate:.0%}" if rate >= 0.005 else "")


def draw_effects(axes: Any, layer: Mapping[str, Any]) -> None:
    """The change in the error, with its interval, for the whole layer and for each head."""
    heads = len(layer["head_effect"]) if len(layer["head_effect"]) > 1 else 0
    effects = 100 * np.array([layer["effect"]["uniform"], *layer["head_effect"][:heads]], float)
    bounds = 100 * np.array(
        [layer["effect_interval"]["uniform"], *layer["head_effect_interval"][:heads]], float
    )
    colours = [_ORANGE] + [_BLUE] * heads
    axes.axhline(0, color=_GREY, linewidth=1)
    axes.vlines(range(heads + 1), *bounds.T, colors=colours)
    axes.scatter(range(heads + 1), effects, 18, colours)
    ticks = [0, *range(1, heads + 1, math.ceil(heads / 8) or 1)]
    axes.set_xticks(ticks, ["all", *(str(tick - 1) for tick in ticks[1:])])
    low, high = axes.get_ylim()  # never so narrow that a trifle looks large
    axes.set(
        xlabel="head",
        ylabel="change in the error, %",
        xlim=(-0.6, heads + 0.6),
        ylim=(min(low, -1), max(high, 1)),
    )


def draw_hops(axes: Any, hops: Mapping[str, Any]) -> None:
    """On a log scale, where a sensitivity of zero leaves a gap."""
    count = len(hops["upstream"])
    lines = ("upstream", hops["upstream"], _BLUE, "-"), ("downstream", hops["downstream"], _ORANGE, "--")
    further = [("further or unlinked", [hops["beyond"]] * count, _GREY, ":")] if hops["beyond"] else []
    for label, sensitivities, colour, style in *lines, *further:
        values = np.array([value or np.nan for value in sensitivities])
        axes.plot(values, style, marker="" if style == ":" else "o", color=colour, label=label)
    axes.set(xlabel="hops (0 is the sensor itself)", xticks=range(count))
    if any(hops["upstream"] + hops["downstream"]):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        low, high = np.log10(axes.get_ylim())
        axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
