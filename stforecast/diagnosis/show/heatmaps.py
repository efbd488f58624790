"""Heat maps of a diagnosis, on scales that do not turn noise into a pattern."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stforecast.heat_maps import OCTAVES, draw_ratio, sinks_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DECADES = 3  # sensitivity, from its largest entry down to a thousandth of it
_MOST_HEADS = 8


def draw(diagnosis: Mapping[str, Any]) -> "Figure":
    """Draw `Diagnosis.to_dict()`: a row for each layer, then the whole model.

    Attention is shown as a multiple of uniform attention on one fixed scale, so a flat map is white.
    """
    from matplotlib.figure import Figure

    layers, influence = diagnosis["layers"], diagnosis["forecast"]["influence"]
    rows = max(len(layers) + (influence is not None), 1)
    figure = Figure(figsize=(11 if layers else 5, 3.1 * rows), layout="constrained")
    panels = figure.subfigures(rows, 1, squeeze=False)[:, 0]
    for panel, layer in zip(panels, layers, strict=False):
        panel.suptitle(f"{layer['name']}: {layer['verdict']}", fontweight="bold", parse_math=False)
        heads = layer["head_attention"]
        columns = max(math.ceil(min(len(heads), _MOST_HEADS) / 2), 2)
        grid = panel.add_gridspec(2, columns + 2, width_ratios=[2.6, *[1] * columns, 2.6])
        axes = panel.add_subplot(grid[:, 0])
        image = draw_ratio(axes, layer["attention"], layer["uniform_attention"])
        _label(axes, "attention / uniform", "key step", "query step")
        panel.colorbar(image, ax=axes, extend="both", shrink=0.8).set_ticks(
            [*OCTAVES], labels=OCTAVES.values()
        )
        for place, head in enumerate(
            sinks_first(layer["head_verdicts"], _MOST_HEADS) if len(heads) > 1 else []
        ):
            axes = panel.add_subplot(grid[place // columns, 1 + place % columns], xticks=[], yticks=[])
            draw_ratio(axes, heads[head], layer["uniform_attention"])
            axes.set_title(f"head {head}", fontsize="small")
        if layer["sensitivity"] is not None:
            axes = panel.add_subplot(grid[:, -1])
            panel.colorbar(_sensitivity(axes, layer["sensitivity"]), ax=axes, extend="min", shrink=0.8)
            _label(axes, "sensitivity, any residual included", "input step", "output step")
    if influence is not None:
        axes = panels[-1].add_subplot()
        values = np.array(influence, dtype=float)
        extent = (-0.5, values.shape[1] - 0.5, len(values) + 0.5, 0.5)  # forecast steps count from 1
        image = axes.imshow(values, vmin=0, cmap="viridis", extent=extent, aspect="auto")
        panels[-1].colorbar(image, ax=axes, shrink=0.8)
        _label(axes, "whole model: influence on the forecast", "input step", "forecast step")
    elif not layers:
        figure.text(0.5, 0.5, "No temporal attention", ha="center")
    return figure


def _sensitivity(axes: "Axes", sensitivity: list) -> Any:
    values = np.nan_to_num(np.array(sensitivity, dtype=float))
    top = values.max() or 1.0
    floor = top * 10.0**-_DECADES
    return axes.imshow(values.clip(floor), cmap="viridis", norm="log", vmin=floor, vmax=top, aspect="auto")


def _label(axes: "Axes", title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize="medium")
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params(integer=True)
