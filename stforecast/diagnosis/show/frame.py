"""A diagnosis as a DataFrame. It has the same columns whatever was measured."""

from typing import Any

import numpy as np
import pandas as pd

from stforecast.diagnosis.values import Layer, Measurements
from stforecast.errors import InputError

_NAMES = {"layer": str, "over": str}
_EFFECTS = dict.fromkeys(["effect", "effect_low", "effect_high", "median_effect", "self_effect"], float)
_WITH_A_TWIN = (
    "diagonal_mass",
    "entropy",
    "top_step_mass",
    "diagonal_sensitivity",
    "off_diagonal_sensitivity",
)
_LAYER_FIGURES = [prefix + name for name in _WITH_A_TWIN for prefix in ("", "uniform_")]
_LAYER_WORDS = ("reliance", "reason", "advice", "cure_flags")
_LAYER_COLUMNS = {
    **_NAMES,
    "verdict": str,
    **dict.fromkeys(["queries", "keys", "heads", "top_step"], int),
    **dict.fromkeys(["sink_rate", "spare_mass", *_LAYER_FIGURES], float),
    **_EFFECTS,
    **dict.fromkeys(_LAYER_WORDS, object),
}
_HEAD_FIGURES = ("sink_rate", "weighted_sink_rate", "sink_value", "first_key_rate", "spare_mass")
_HEAD_COLUMNS = {**_NAMES, "head": int, "verdict": str, **dict.fromkeys(_HEAD_FIGURES, float), **_EFFECTS}


def as_frame(diagnosis: Measurements, by: str) -> pd.DataFrame:
    layers = diagnosis.all_layers
    if by == "layer":
        return _frame([_layer_row(layer) for layer in layers], _LAYER_COLUMNS)
    if by == "head":
        rows = [_head_row(layer, head) for layer in layers for head in range(len(layer.head_verdicts))]
        return _frame(rows, _HEAD_COLUMNS)
    raise InputError(f"by={by!r} is no kind of row. Pass 'layer' or 'head'.")


def _frame(rows: list[dict[str, Any]], columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def _layer_row(layer: Layer) -> dict[str, Any]:
    effects = layer.effect or {}
    low, high = (layer.effect_interval or {}).get("uniform") or (None, None)
    return {
        "layer": layer.name,
        "over": layer.unit,
        "verdict": layer.verdict,
        "queries": layer.size[0],
        "keys": layer.size[1],
        "heads": len(layer.head_verdicts),
        "top_step": layer.top_step,
        "sink_rate": layer.mean_sink_rate,
        "spare_mass": layer.spare_mass.mean(),
        "effect": effects.get("uniform"),
        "effect_low": low,
        "effect_high": high,
        "median_effect": (layer.median_effect or {}).get("uniform"),
        "self_effect": effects.get("self"),
        **{name: getattr(layer, name) for name in (*_LAYER_FIGURES, *_LAYER_WORDS)},
    }


def _head_row(layer: Layer, head: int) -> dict[str, Any]:
    def own(by_head: np.ndarray | None) -> Any:
        return None if by_head is None else by_head[head]

    low, high = (None, None) if layer.head_effect_interval is None else layer.head_effect_interval[head]
    return {
        "layer": layer.name,
        "over": layer.unit,
        "head": head,
        "verdict": layer.head_verdicts[head],
        **{name: own(getattr(layer, name)) for name in _HEAD_FIGURES},
        "effect": own(layer.head_effect),
        "effect_low": low,
        "effect_high": high,
        "median_effect": own(layer.head_median_effect),
        "self_effect": own(layer.head_self_effect),
    }
