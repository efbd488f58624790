"""The tables of a diagnosis: their rows, headings and number formats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stforecast.diagnosis.values import Layer, Measurements, finite

ALL_LAYERS = "all at once"
EDITS = {"uniform": "made uniform", "self": "made to attend to itself"}  # by their keys in `Layer.effect`
CHANGE = "+.1%"  # the format of an effect on the error
SHARE = ".0%"
RELIES = (
    "An effect is the relative change in the mean absolute error when the attention is replaced. It measures "
    "what the trained model relies on, not what retraining without that attention would lose."
)
UNIFORM = "Uniform is what uniform attention gives under the same mask, in the same block."
SINK_RATE = (
    "The sink rate is the share of the sequences in which a head has a sink, as a mean over the heads."
)
_INTERVAL = (
    "Low and high bound a 95% interval, from a bootstrap over blocks of windows. The median is the change in "
    "the median window when the attention is made uniform: far below the effect, it shows that a few windows "
    "give most of that."
)
_PATHS = (
    "Residual, value and weight are each path's share of the sensitivity. The error is the median "
    "standard error of an entry, relative to that entry."
)
_BESIDE_UNIFORM = "uniform attention under the same mask"
_UNDEFINED = "-"
_MOST_LABELS = 5  # of each condition


@dataclass(frozen=True)
class NumberCell:
    """A figure with those that belong beside it. The page gives each a column, and a terminal the `text`."""

    text: str
    spec: str  # as for `format`
    numbers: dict[str, float | None]  # by their headings


Row = dict[str, str | NumberCell]  # by the column's heading


@dataclass(frozen=True)
class ProbeTable:
    title: str
    rows: Sequence[Row]
    brackets: str = ""  # what a cell's `text` has in brackets
    notes: Sequence[str] = ()  # what the columns mean


@dataclass(frozen=True)
class LayerFigure:
    """A field of `Layer` that has a `uniform_` twin."""

    key: str
    label: str
    spec: str

    def cell(self, layer: Layer) -> NumberCell:
        value = finite(getattr(layer, self.key))
        uniform = finite(getattr(layer, f"uniform_{self.key}"))
        text = _UNDEFINED
        if value is not None and uniform is not None:
            text = f"{value:{self.spec}} ({uniform:{self.spec}})"
        return NumberCell(text, self.spec, {"model": value, "uniform": uniform})


_DIAGONAL_MASS = LayerFigure("diagonal_mass", "diagonal mass", ".3f")
_ENTROPY = LayerFigure("entropy", "entropy", ".2f")
_TOP_MASS = LayerFigure("top_step_mass", "top", ".3f")
_DIAGONAL = LayerFigure("diagonal_sensitivity", "diagonal sensitivity", "#.3g")
_OFF_DIAGONAL = LayerFigure("off_diagonal_sensitivity", "off-diagonal sensitivity", "#.3g")
HEADLINES = (_DIAGONAL_MASS, _DIAGONAL, _OFF_DIAGONAL)  # those in the summary of a run or a study


def probe_tables(diagnosis: Measurements) -> list[ProbeTable]:
    """Those that have any rows."""
    how = "exact" if diagnosis.exact else "estimated"
    tables = [
        ProbeTable(
            "Temporal attention", _map_rows(diagnosis.temporal), _BESIDE_UNIFORM, [UNIFORM, SINK_RATE]
        ),
        ProbeTable("Attention over sensors", _map_rows(diagnosis.over_sensors), "", [UNIFORM, SINK_RATE]),
        ProbeTable(
            "Effect on the error", _effect_rows(diagnosis), "a 95% interval over the windows", [_INTERVAL]
        ),
        ProbeTable(
            f"Sensitivity, mean entry, {how}",
            [_sensitivity_row(layer) for layer in diagnosis.all_layers if layer.sensitivity is not None],
            "the same block with uniform attention",
            [UNIFORM, _PATHS],
        ),
    ]
    return [table for table in tables if table.rows]


def brief_table(diagnosis: Measurements) -> ProbeTable:
    """The temporal layers in one table, for the end of a training."""
    rows: list[Row] = []
    for layer in diagnosis.temporal:
        figures = {figure.label: figure.cell(layer) for figure in HEADLINES}
        rows.append({"layer": layer.name, "verdict": layer.verdict, **figures})
    return ProbeTable("Temporal attention", rows, _BESIDE_UNIFORM)


def conditions_table(layer: Layer) -> ProbeTable:
    """The highest sink rates of each condition under which there is any sink."""
    rows: list[Row] = []
    for condition, rates in layer.sink_rate_by.items():
        if not any(rates.values()):
            continue
        highest = sorted(rates, key=rates.__getitem__, reverse=True)[:_MOST_LABELS]
        for label in highest:
            rows.append({"condition": condition, "label": label, "sink rate": _share(rates[label])})
    return ProbeTable("What brings a sink", rows, notes=[f"The {_MOST_LABELS} highest of each."])


def _share(share: float | None) -> NumberCell:
    share = finite(share)
    return NumberCell(_UNDEFINED if share is None else f"{share:{SHARE}}", SHARE, {"share": share})


def _map_rows(layers: Sequence[Layer]) -> list[Row]:
    units = {layer.key_word for layer in layers}
    unit = units.pop() if len(units) == 1 else "key"
    return [
        {
            "layer": layer.name,
            "verdict": layer.verdict,
            _DIAGONAL_MASS.label: _DIAGONAL_MASS.cell(layer),
            _ENTROPY.label: _ENTROPY.cell(layer),
            f"{_TOP_MASS.label} {unit}": f"{_top_key(layer)}: {_TOP_MASS.cell(layer).text}",
            "sink rate": _share(layer.mean_sink_rate),
        }
        for layer in layers
    ]


def _top_key(layer: Layer) -> str:
    return f"{layer.top_step} (no readings)" if layer.top_step in layer.added_keys else str(layer.top_step)


def _effect_rows(diagnosis: Measurements) -> list[Row]:
    rows: list[Row] = [
        {"layer": layer.name, **_effect_cells(layer), "worst head": _worst_head(layer)}
        for layer in diagnosis.all_layers
        if layer.effect
    ]
    if len(rows) > 1:
        rows.append({"layer": ALL_LAYERS, **_effect_cells(diagnosis), "worst head": _UNDEFINED})
    return rows


def _effect_cells(edited: Layer | Measurements) -> Row:
    effects = edited.effect or {}
    intervals = edited.effect_interval or {}
    median = (edited.median_effect or {}).get("uniform")
    return {
        EDITS["uniform"]: _effect(effects.get("uniform"), intervals.get("uniform")),
        "median": NumberCell(_effect(median, None).text, CHANGE, {"median": finite(median)}),
        EDITS["self"]: _effect(effects.get("self"), intervals.get("self")),
    }


def _effect(effect: float | None, interval: tuple[float, float] | None) -> NumberCell:
    effect = finite(effect)
    low, high = map(finite, interval or (None, None))
    if effect is None:
        text = _UNDEFINED
    elif low is None or high is None:
        text = f"{effect:{CHANGE}}"
    else:
        text = f"{effect:{CHANGE}} ({100 * low:+.1f} to {100 * high:+.1f})"
    return NumberCell(text, CHANGE, {"effect": effect, "low": low, "high": high})


def _worst_head(layer: Layer) -> str:
    if layer.head_effect is None:
        return _UNDEFINED
    # A head without which the error is not even finite is the worst.
    by_head = np.where(np.isfinite(layer.head_effect), layer.head_effect, np.inf)
    head = by_head.argmax()
    text = f"{head}: {by_head[head]:{CHANGE}}"
    if (
        layer.head_median_effect is None
        or len(by_head) == 1
        or not np.isfinite(layer.head_median_effect[head])
    ):
        return text
    return f"{text}, median {layer.head_median_effect[head]:{CHANGE}}"


def _sensitivity_row(layer: Layer) -> Row:
    return {
        "layer": layer.name,
        "diagonal": _DIAGONAL.cell(layer),
        "off-diagonal": _OFF_DIAGONAL.cell(layer),
        "residual/value/weight %": _path_shares(layer),
        "error": _share(_relative_error(layer)),
    }


def _path_shares(layer: Layer) -> str:
    """Each path's share of the squared Jacobian. One that opposes the rest is negative."""
    assert layer.sensitivity is not None
    energy = finite(np.sum(layer.sensitivity**2))
    if not energy:
        return _UNDEFINED
    shares = [np.sum(part * layer.sensitivity) / energy for part in layer.contributions.values()]
    if not np.isfinite(shares).all():
        return _UNDEFINED
    return "/".join(str(round(100 * share)) for share in shares)


def _relative_error(layer: Layer) -> float | None:
    """The median, over the entries of the sensitivity that are not zero."""
    if layer.sensitivity is None or layer.standard_error is None:
        return None
    positive = layer.sensitivity > 0
    if not positive.any():
        return None
    return float(np.median(layer.standard_error[positive] / layer.sensitivity[positive]))
