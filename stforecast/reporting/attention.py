"""A run's attention and sensitivity as heat maps, coloured against uniform so that a flat map looks flat."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from stforecast.reporting import svg
from stforecast.reporting.document import Block, Figure, Figures, Section
from stforecast.reporting.svg import tag, text
from stforecast.reporting.table import Cell, Number, Table

OCTAVES = 3  # from an eighth of uniform to eight times it
# These keep the page small whatever the window and the model.
MOST_PIXELS, MOST_HEAD_PIXELS, MOST_HEADS, MOST_LAYERS = 128, 64, 9, 12
WIDTH, LEFT, SIDE = 310, 46, 244
FIGURES = {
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
    drawn = _sinks_first([layer["verdict"] for layer in layers], MOST_LAYERS)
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
    keys = [prefix + key for key in FIGURES for prefix in ("", "uniform_")]
    rows: list[list[Cell]] = [
        [layer["name"], layer["verdict"], *(Number(layer[key], "#.3g") for key in keys)] for layer in layers
    ]
    bands = ["", "", *(label for label in FIGURES.values() for _ in range(2))]
    header = ["layer", "verdict", *["model", "uniform"] * len(FIGURES)]
    return Table(header, rows, f"Temporal attention, trained on {data}", [UNIFORM], bands)


def _layer(layer: Mapping[str, Any]) -> Section:
    attention, uniform = np.array(layer["attention"], float), np.array(layer["uniform_attention"], float)
    caption = "The mean over windows, sensors and heads. White is uniform; grey is masked."
    figures = [_heat_map("Attention / uniform", attention, uniform, "key step", "query step", caption)]
    if layer["sensitivity"] is not None and layer["uniform_sensitivity"] is not None:
        measured, reference = (np.array(layer[key], float) for key in ("sensitivity", "uniform_sensitivity"))
        caption = "Against the same block with uniform attention, so the residual alone does not show."
        figures.append(
            _heat_map("Sensitivity / uniform", measured, reference, "input step", "output step", caption)
        )
    if len(layer["head_attention"]) > 1:
        figures.append(_heads(layer["head_attention"], layer["head_verdicts"], uniform))
    reason = f"{layer['reason']} {layer['advice']}"
    return Section(f"{layer['name']}: {layer['verdict']}", [reason, Figures(figures, small=True)])


def _sinks_first(verdicts: Sequence[str], most: int) -> list[int]:
    return sorted(sorted(range(len(verdicts)), key=lambda at: not verdicts[at].endswith("sink"))[:most])


def _heat_map(
    title: str, values: np.ndarray, uniform: np.ndarray, x: str, y: str, caption: str, first_row: int = 0
) -> Figure:
    (rows, columns), bottom = values.shape, SIDE + 2
    labels = ["1/8", "1/4", "1/2", "1", "2", "4", "8"]
    parts = [
        _image(values, uniform, MOST_PIXELS, LEFT, 2, SIDE),
        *(text(str(at), LEFT + SIDE * (at + 0.5) / columns, bottom + 16) for at in sorted({0, columns - 1})),
        *(
            text(str(at + first_row), LEFT - 5, max(6 + SIDE * (at + 0.5) / rows, 12), "end")
            for at in sorted({0, rows - 1})
        ),
        text(x, LEFT + SIDE / 2, bottom + 16),
        svg.upright(y, LEFT - 12, SIDE / 2),
        svg.colour_bar(svg.DIVERGING, labels, LEFT, bottom + 28, SIDE),
    ]
    if (pooled := math.ceil(max(rows, columns) / MOST_PIXELS)) > 1:
        caption += f" Each cell is the mean of up to {pooled} by {pooled} steps."
    return Figure(title, svg.picture(title, bottom + 58, parts, WIDTH), caption)


def _heads(heads: Sequence[Any], verdicts: Sequence[str], uniform: np.ndarray) -> Figure:
    shown = _sinks_first(verdicts, MOST_HEADS)
    across = math.ceil(math.sqrt(len(shown)))
    pitch = WIDTH / across
    parts = []
    for place, head in enumerate(shown):
        x, y = pitch * (place % across), (pitch + 12) * (place // across)
        parts.append(
            _image(np.array(heads[head], float), uniform, MOST_HEAD_PIXELS, x + 6, y + 2, pitch - 12)
        )
        parts.append(
            text(
                f"{head}: {verdicts[head]}".replace("diagonal-", "diag. ").replace("position-", "pos. "),
                x + pitch / 2,
                y + pitch + 6,
            )
        )
    height = round((pitch + 12) * math.ceil(len(shown) / across))
    some = (
        f" {len(shown)} of {len(heads)} are drawn, those with a sink first."
        if len(heads) > len(shown)
        else ""
    )
    return Figure(
        "Each head", svg.picture("Attention by head", height, parts, WIDTH), f"On the same scale.{some}"
    )


def _image(values: np.ndarray, uniform: np.ndarray, pixels: int, x: float, y: float, side: float) -> str:
    colours = ratio_colours(*(_pooled(matrix, pixels) for matrix in (values, uniform)))
    Image.fromarray(colours).quantize(method=Image.Quantize.MAXCOVERAGE).save(png := io.BytesIO(), "png")
    box = {"x": x, "y": y, "width": side, "height": side}
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    frame = tag("rect", fill="none", stroke=svg.BLANK, **box)
    return tag("image", href=source, preserveAspectRatio="none", **box) + frame


def ratio_colours(values: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """`[row, column, red, green or blue]`: white at uniform, and grey where that is nothing or unknown."""
    known = (uniform > 0) & np.isfinite(values)
    octaves = np.log2(np.divide(values, uniform, out=np.ones_like(values), where=known).clip(1e-9))
    colours = svg.shades(0.5 + octaves / (2 * OCTAVES), svg.DIVERGING)
    colours[~known] = list(bytes.fromhex(svg.BLANK[1:]))
    return colours


def _pooled(matrix: np.ndarray, pixels: int) -> np.ndarray:
    """Sums over squares of cells. The ratio of two such sums is that of their means."""
    for axis, size in enumerate(matrix.shape):
        matrix = np.add.reduceat(matrix, np.arange(0, size, math.ceil(size / pixels)), axis)
    return matrix
