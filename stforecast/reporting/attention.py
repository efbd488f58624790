"""A run's attention and sensitivity as heat maps, coloured against uniform so that a flat map looks flat."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stforecast.heat_maps import OCTAVES, draw_ratio, sinks_first
from stforecast.reporting.document import Block, Figures, Section
from stforecast.reporting.figures import Figure, add_colour_bar, new_axes
from stforecast.reporting.table import Cell, Number, Table

# These keep the page small whatever the window and the model.
MOST_PIXELS, MOST_HEAD_PIXELS, MOST_HEADS, MOST_LAYERS = 128, 64, 9, 12
WIDTH = 310
MEASURES = {
    "diagonal_mass": "diagonal mass",
    "diagonal_sensitivity": "diagonal sensitivity",
    "off_diagonal_sensitivity": "off-diagonal sensitivity",
}
UNIFORM = "Uniform is what uniform attention gives under the same mask, in the same block."


def attention_blocks(probe: Mapping[str, Any] | None, data: str) -> list[Block]:
    if probe is None:
        return ["The model could not be probed."]
    layers = probe["layers"]
    blocks: list[Block] = [probe["note"]] if probe["note"] else []
    if layers:
        blocks.append(_table(layers, data))
    drawn = sinks_first([layer["verdict"] for layer in layers], MOST_LAYERS)
    if len(drawn) < len(layers):
        blocks.append(f"{len(drawn)} of the {len(layers)} layers are drawn, those with a sink first.")
    blocks += [_layer(layers[at]) for at in drawn]
    if (influence := probe["forecast"]["influence"]) is not None:
        values = np.array(influence, float)
        even = np.broadcast_to(values.mean(1, keepdims=True), values.shape)
        caption = "How much each forecast step depends on each input step, against an even share."
        figure = _heat_map("Influence / even share", values, even, "input step", "forecast step", caption, 1)
        blocks.append(Section("The whole model", [Figures([figure], small=True)]))
    return blocks


def _table(layers: Sequence[Mapping[str, Any]], data: str) -> Table:
    keys = [prefix + key for key in MEASURES for prefix in ("", "uniform_")]
    rows: list[list[Cell]] = [
        [layer["name"], layer["verdict"], *(Number(layer[key], "#.3g") for key in keys)] for layer in layers
    ]
    bands = ["", "", *(label for label in MEASURES.values() for _ in range(2))]
    header = ["layer", "verdict", *["model", "uniform"] * len(MEASURES)]
    return Table(header, rows, f"Temporal attention, trained on {data}", [UNIFORM], bands)


def _layer(layer: Mapping[str, Any]) -> Section:
    attention, uniform = layer["attention"], layer["uniform_attention"]
    caption = "The mean over windows, sensors and heads. White is uniform; grey is masked."
    figures = [_heat_map("Attention / uniform", attention, uniform, "key step", "query step", caption)]
    if layer["sensitivity"] is not None and layer["uniform_sensitivity"] is not None:
        measured, reference = layer["sensitivity"], layer["uniform_sensitivity"]
        caption = "Against the same block with uniform attention, so the residual alone does not show."
        figures.append(
            _heat_map("Sensitivity / uniform", measured, reference, "input step", "output step", caption)
        )
    if len(layer["head_attention"]) > 1:
        figures.append(_heads(layer["head_attention"], layer["head_verdicts"], uniform))
    reason = f"{layer['reason']} {layer['advice']}"
    return Section(f"{layer['name']}: {layer['verdict']}", [reason, Figures(figures, small=True)])


def _heat_map(
    title: str, values: Any, uniform: Any, x: str, y: str, caption: str, first_row: int = 0
) -> Figure:
    rows, columns = np.shape(values)
    axes = new_axes(x, y, WIDTH, WIDTH + 16, grid=False)
    extent = -0.5, columns - 0.5, first_row + rows - 0.5, first_row - 0.5
    add_colour_bar(axes, draw_ratio(axes, values, uniform, MOST_PIXELS, extent), OCTAVES)
    axes.set(xticks=[0, columns - 1], yticks=[first_row, first_row + rows - 1])
    if (pooled := math.ceil(max(rows, columns) / MOST_PIXELS)) > 1:
        caption += f" Each cell is the mean of up to {pooled} by {pooled} steps."
    return Figure(title, axes, caption)


def _heads(heads: Sequence[Any], verdicts: Sequence[str], uniform: np.ndarray) -> Figure:
    shown = sinks_first(verdicts, MOST_HEADS)
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    # All on one pair of axes, a unit for each head, since axes are slow to make.
    axes = new_axes("", "", WIDTH, WIDTH * down // across, grid=False)
    for place, head in enumerate(shown):
        row, column = divmod(place, across)
        extent = column + 0.1, column + 0.9, row + 0.8, row
        draw_ratio(axes, heads[head], uniform, MOST_HEAD_PIXELS, extent)
        verdict = verdicts[head].replace("diagonal-", "diag. ").replace("position-", "pos. ")
        axes.text(column + 0.5, row + 0.82, f"{head}: {verdict}", ha="center", va="top")
    axes.set(xlim=(0, across), ylim=(down, 0), xticks=[], yticks=[], frame_on=False, position=(0, 0, 1, 0.97))
    caption = "On the same scale."
    if len(heads) > len(shown):
        caption += f" {len(shown)} of {len(heads)} are drawn, those with a sink first."
    return Figure("Each head", axes, caption)
