"""A run's diagnosis on its page. Heat maps are coloured against uniform, so that a flat map looks flat."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from stforecast.diagnosis import Diagnosis, Layer
from stforecast.diagnosis.show.maps import (
    EFFECTS,
    HEADS,
    HOPS,
    HeadMap,
    HeatMap,
    PlotText,
    attention_map,
    head_maps,
    influence_map,
    sensitivity_map,
)
from stforecast.diagnosis.show.plots import OCTAVES, draw_effects, draw_hops, draw_ratio
from stforecast.diagnosis.show.sentences import about_layer, about_skipped, about_whole_model, remarks
from stforecast.diagnosis.show.tables import ProbeTable, Row, conditions_table, probe_tables
from stforecast.reporting.document import Block, CsvDownload, Figures, Section
from stforecast.reporting.figures import Figure, add_colour_bar, new_axes
from stforecast.reporting.table import Cell, Number, ReportTable

# These keep the page small whatever the window and the model.
MOST_PIXELS, PIXELS_ACROSS_HEADS, MOST_LAYERS = 128, 192, 12
WIDTH = 310


def attention_blocks(diagnosis: Diagnosis | None) -> list[Block]:
    if diagnosis is None:
        return ["The model could not be probed."]
    blocks: list[Block] = [_table(table) for table in probe_tables(diagnosis)]
    blocks += remarks(diagnosis)
    layers = diagnosis.all_layers
    drawn = _sinks_and_first_others(layers)
    if len(drawn) < len(layers):
        blocks.append(
            f"{len(drawn)} of the {len(layers)} layers are drawn, those with a sink first. "
            "`stforecast probe --figure` draws them all."
        )
    blocks += [_layer(layer) for layer in drawn]
    skipped = about_skipped(diagnosis)
    if skipped.sentences:
        blocks.append(Section(skipped.heading, [*skipped.sentences, _all_skipped(diagnosis)], folded=True))
    whole_model = _whole_model(diagnosis)
    if whole_model.blocks:
        blocks.append(whole_model)
    return blocks


def _all_skipped(diagnosis: Diagnosis) -> CsvDownload:
    shown = {layer.name for layer in diagnosis.all_layers}
    rows = [[each.name, each.reason] for each in diagnosis.skipped if each.name not in shown]
    return CsvDownload("skipped.csv", ReportTable(["layer", "reason"], rows, "Every skipped layer"))


def _all_conditions(layer: Layer) -> CsvDownload:
    rows: list[list[Cell]] = [
        [condition, label, Number(rate)]
        for condition, rates in layer.sink_rate_by.items()
        for label, rate in rates.items()
    ]
    table = ReportTable(["condition", "label", "sink rate"], rows, "Every condition")
    return CsvDownload("conditions.csv", table)


def _sinks_and_first_others(layers: Sequence[Layer]) -> list[Layer]:
    """As many as there is room for, in their own order."""
    sinks_first = sorted(layers, key=lambda layer: not layer.verdict.endswith("sink"))
    chosen = sinks_first[:MOST_LAYERS]
    return [layer for layer in layers if layer in chosen]


def _table(table: ProbeTable) -> ReportTable:
    """A cell with several numbers becomes a column for each, under one band."""
    header: list[str] = []
    bands: list[str] = []
    for heading, cell in table.rows[0].items():
        if isinstance(cell, str) or len(cell.numbers) == 1:
            header.append(heading)
            bands.append("")
        else:
            header += cell.numbers
            bands += [heading] * len(cell.numbers)
    rows = [_cells(row) for row in table.rows]
    return ReportTable(header, rows, table.title, table.notes, bands if any(bands) else ())


def _cells(row: Row) -> list[Cell]:
    cells: list[Cell] = []
    for cell in row.values():
        if isinstance(cell, str):
            cells.append(cell)
        else:
            cells += [Number(number, cell.spec) for number in cell.numbers.values()]
    return cells


def _layer(layer: Layer) -> Section:
    attention = attention_map(layer)
    figures = [_heat_map(attention)]
    sensitivity = sensitivity_map(layer)
    if sensitivity:
        figures.append(_heat_map(sensitivity))
    heads = head_maps(layer)
    if heads:
        figures.append(_heads(heads, attention.even))
    if layer.effect:
        axes = _plot_axes()
        draw_effects(axes, layer)
        figures.append(_figure(EFFECTS, axes))
    passage = about_layer(layer)
    blocks: list[Block] = [" ".join(passage.sentences), Figures(figures, small=True)]
    conditions = conditions_table(layer)
    if conditions.rows:
        untitled = _table(replace(conditions, title=""))
        blocks.append(Section(conditions.title, [untitled, _all_conditions(layer)], folded=True))
    return Section(passage.heading, blocks)


def _whole_model(diagnosis: Diagnosis) -> Section:
    figures = []
    influence = influence_map(diagnosis.forecast)
    if influence:
        figures.append(_heat_map(influence))
    if diagnosis.forecast.hops:
        axes = _plot_axes()
        draw_hops(axes, diagnosis.forecast.hops)
        figures.append(_figure(HOPS, axes))
    passage = about_whole_model(diagnosis)
    blocks: list[Block] = [" ".join(passage.sentences)] if passage.sentences else []
    if figures:
        blocks.append(Figures(figures, small=True))
    return Section(passage.heading, blocks)


def _plot_axes() -> Axes:
    axes = new_axes("", "", WIDTH, WIDTH)
    axes.figure.subplots_adjust(left=0.2)
    return axes


def _figure(text: PlotText, axes: Axes) -> Figure:
    return Figure(text.title.capitalize(), axes, text.caption)


def _heat_map(heat_map: HeatMap) -> Figure:
    rows, columns = heat_map.size
    axes = new_axes(heat_map.x_label, heat_map.y_label, WIDTH, WIDTH + 16, grid=False)
    image = draw_ratio(axes, heat_map.values, heat_map.even, MOST_PIXELS, heat_map.extent)
    add_colour_bar(axes, image, OCTAVES)
    axes.set(xticks=[0, columns - 1], yticks=[heat_map.first_row, heat_map.first_row + rows - 1])
    text = heat_map.ratio
    side = math.ceil(max(rows, columns) / MOST_PIXELS)
    if side > 1:
        text = replace(
            text, caption=f"{text.caption} Each cell is the mean of up to {side} by {side} entries."
        )
    return _figure(text, axes)


def _heads(heads: Sequence[HeadMap], uniform: np.ndarray) -> Figure:
    across = min(math.ceil(math.sqrt(len(heads))), 3)
    down = math.ceil(len(heads) / across)
    # All on one pair of axes, a unit for each head, since axes are slow to make.
    axes = new_axes("", "", WIDTH, WIDTH * down // across, grid=False)
    pixels = PIXELS_ACROSS_HEADS // max(across, down, 3)
    for number, head in enumerate(heads):
        row, column = divmod(number, across)
        draw_ratio(axes, head.values, uniform, pixels, (column + 0.1, column + 0.9, row + 0.8, row))
        axes.text(column + 0.5, row + 0.82, f"{number}: {head.label}", ha="center", va="top")
    axes.set(xlim=(0, across), ylim=(down, 0), xticks=[], yticks=[], frame_on=False, position=(0, 0, 1, 0.97))
    return _figure(HEADS, axes)
