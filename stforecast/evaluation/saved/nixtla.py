"""The table of Nixtla's `cross_validation`: a `cutoff` in place of the step, and columns named by model."""

import re

import numpy as np
import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.io.limits import MOST_STEPS
from stforecast.io.table import Table
from stforecast.notes import Notes
from stforecast.reading.tables.numbers import read_numbers
from stforecast.reading.time.dates import read_times

NO_MODEL = "unique id|ds|cutoff|y|index|step|last|unnamed .*|"  # the plain names of its other columns
BOUND = re.compile(r"(?P<model>.+)-(?P<side>lo|hi)-(?P<level>\d{1,2}(?:\.\d+)?)")  # as in NHITS-lo-90
MEDIAN = "-median"  # ends the name of the point forecast, where a model was trained on quantiles


def model_columns(table: Table) -> dict[str, dict[str, int]]:
    """By model, the place of its `prediction` and of each quantile. Empty for any other kind of table."""
    if not (table.named("unique id") and table.named("ds")):
        return {}
    others = table.named(NO_MODEL)
    models: dict[str, dict[str, int]] = {}
    for place in table.holding("number"):
        if place in others:
            continue
        name = table.names[place]
        bound = BOUND.fullmatch(name)
        if bound is None:
            models.setdefault(name.removesuffix(MEDIAN), {}).setdefault("prediction", place)
        else:
            half = float(bound["level"]) / 200
            level = 0.5 - half if bound["side"] == "lo" else 0.5 + half
            models.setdefault(bound["model"], {})[f"q{round(level, 9)}"] = place
    return {model: columns for model, columns in models.items() if "prediction" in columns}


def steps_after_cutoff(
    table: Table, time: int, cutoff: int, sensors: np.ndarray, options: ReadOptions
) -> np.ndarray:
    """`time` and `cutoff` are the places of two columns. Either holds times, or counts steps."""
    times, cutoffs = (_as_numbers(table, place, options) for place in (time, cutoff))
    leads = times - cutoffs
    early = ~(leads > 0)
    if early.any():
        raise InputError(
            f"{table.where(int(early.argmax()), cutoff)}: a cutoff must lie before its forecast."
        )
    steps = leads / leads.min()
    if not np.allclose(steps, steps.round(), rtol=0, atol=1e-6):  # months differ in length, for one
        steps = pd.Series(leads).groupby([sensors, cutoffs]).rank(method="dense").to_numpy()
    if steps.max() > MOST_STEPS:
        raise InputError(f"{table.where(int(steps.argmax()), cutoff)}: it is over {MOST_STEPS:,} steps back.")
    return steps.round().astype(int)


def _as_numbers(table: Table, place: int, options: ReadOptions) -> np.ndarray:
    """A time in seconds, and NaN for an empty cell."""
    if table.kind(place) == "number":
        return read_numbers(table, [place], options.decimal, np.float64)[:, 0]
    instants = read_times(table.column(place), options, table.row_names(), Notes()).instants
    return (instants - pd.Timestamp(0, tz=instants.tz)).total_seconds().to_numpy()
