"""The figure of a diagnosis, on scales that do not turn noise into a pattern."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stforecast.heat_maps import OCTAVES, draw_effects, draw_hops, draw_ratio, head_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

_DECADES = 3  # sensitivity is coloured from its largest entry down to a thousandth of it
_HEADS_ACROSS = 6
_INCHES = 1.55  # for a row of heads


def draw(diagnosis: Mapping[str, Any]) -> "Figure":
    """Draw `Diagnosis.to_dict()`: a row for each layer, then the whole model.

    Attention is shown as a multiple of uniform attention on one fixed scale, so a flat map is white.
    """
    from matplotlib.figure import Figure

    layers, forecast = [*diagnosis["layers"], *diagnosis.get("spatial", ())], diagnosis["forecast"]
    whole = forecast["influence"] is not None or forecast.get("hops") is not None
    heights = [_head_grid(layer)[0] * _INCHES for layer in layers] + [2 * _INCHES] * (whole or not layers)
    across = max((_head_grid(layer)[1] for layer in layers), default=0)
    effects = any(layer.get("effect") for layer in layers)
    wide = whole or any(layer["sensitivity"] is not None for layer in layers)
    width = 4 + 3.5 * wide + 1.2 * across + 2.5 * effects
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    panels = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for panel, layer in zip(panels, layers, strict=False):
        _draw_layer(panel, layer)
    if whole:
        _draw_forecast(panels[-1], forecast)
    elif not layers:
        figure.text(0.5, 0.5, "No attention", ha="center")
    return figure


def _head_grid(layer: Mapping[str, Any]) -> tuple[int, int]:
    heads = len(layer["head_attention"])
    down = max(math.ceil(heads / _HEADS_ACROSS), 2)
    return down, max(math.ceil(heads / down), 2) * (heads > 1)


def _draw_layer(panel: "SubFigure", layer: Mapping[str, Any]) -> None:
    panel.suptitle(f"{layer['name']}: {layer['verdict']}", fontweight="bold", parse_math=False)
    heads, unit, (down, across) = layer["head_attention"], layer.get("unit", "step"), _head_grid(layer)
    queries = "query" if layer["diagonal_mass"] is None else f"query {unit}"
    widths = (
        [2.6, *[1] * across] + [2.6] * (layer["sensitivity"] is not None) + [2] * bool(layer.get("effect"))
    )
    grid = panel.add_gridspec(down, len(widths), width_ratios=widths)
    axes = panel.add_subplot(grid[:, 0])
    image = draw_ratio(axes, layer["attention"], layer["uniform_attention"], extent=_extent(layer))
    _label(axes, "mean attention / uniform", f"key {unit}", queries)
    panel.colorbar(image, ax=axes, extend="both", shrink=0.8).set_ticks(
        [*OCTAVES], labels=[*OCTAVES.values()]
    )
    for head, attention in enumerate(heads if len(heads) > 1 else []):
        axes = panel.add_subplot(grid[head // across, 1 + head % across], xticks=[], yticks=[])
        draw_ratio(axes, attention, layer["uniform_attention"])
        axes.set_title(f"head {head}", fontsize="small", pad=2)
        axes.set_xlabel(head_label(layer, head), fontsize="x-small", labelpad=2)
    if layer["sensitivity"] is not None:
        axes = panel.add_subplot(grid[:, across + 1])
        values = np.nan_to_num(np.array(layer["sensitivity"], dtype=float))
        floor = (top := values.max() or 1.0) * 10.0**-_DECADES
        image = axes.imshow(values.clip(floor), "viridis", "log", vmin=floor, vmax=top, aspect="auto")
        panel.colorbar(image, ax=axes, extend="min", shrink=0.8)
        residual = {None: "any residual included", True: "with the residual", False: "no residual"}
        _label(
            axes,
            f"sensitivity, {residual[layer.get('has_residual')]}",
            f"input {unit}",
            queries.replace("query", "output"),
        )
    if layer.get("effect"):
        axes = panel.add_subplot(grid[:, -1])
        draw_effects(axes, layer)
        axes.set_title("made uniform", fontsize="medium")


def _extent(layer: Mapping[str, Any]) -> tuple[float, ...]:
    """A stored map over many sensors has fewer cells than they are."""
    queries, keys = layer.get("size") or np.shape(layer["attention"])
    return -0.5, keys - 0.5, queries - 0.5, -0.5


def _draw_forecast(panel: "SubFigure", forecast: Mapping[str, Any]) -> None:
    panel.suptitle("The whole model", fontweight="bold")
    has_influence, has_hops = forecast["influence"] is not None, forecast.get("hops") is not None
    row = panel.subplots(1, has_influence + has_hops, squeeze=False)[0]
    left, right = row[0], row[-1]
    if has_influence:
        values = np.array(forecast["influence"], dtype=float)
        extent = (-0.5, values.shape[1] - 0.5, len(values) + 0.5, 0.5)  # forecast steps count from 1
        panel.colorbar(
            left.imshow(values, "viridis", vmin=0, extent=extent, aspect="auto"), ax=left, shrink=0.8
        )
        _label(left, "influence on the forecast", "input step", "forecast step")
    if has_hops:
        draw_hops(right, forecast["hops"])
        right.set_title("sensitivity to another sensor", fontsize="medium")
        right.legend()


def _label(axes: "Axes", title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize="medium")
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params(integer=True, min_n_ticks=1)
