"""`forecast`, as the package offers it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from stforecast.config import SHORTHANDS, Config, resolve
from stforecast.errors import InputError
from stforecast.host import left_as_found
from stforecast.keywords import ForecastKeywords
from stforecast.runs.fit.zero_shot import prepare_zero_shot
from stforecast.runs.use.predictor import Predictor, Questions
from stforecast.signatures import with_keywords


@with_keywords
@left_as_found()
def forecast(
    data: Any,
    graph: Any = None,
    *,
    horizon: int = 12,
    holidays: str | Path | None = None,
    quantiles: Sequence[float] | None = None,
    below: float | None = None,
    above: float | None = None,
    status: bool = False,
    at: Any = None,
    sensor: Any = None,
    weights: str | Path | None = None,
    **options: Unpack[ForecastKeywords],
) -> pd.DataFrame:
    """Forecast the steps after the last row of `data` with the pretrained model. Nothing is trained.

    Returns the columns of `Run.predict`: timestamp, sensor, step, forecast, lower and upper.

    Args:
        data: A path, a catalogue name or a DataFrame. It needs 12 rows, and a few weeks do much better.
        graph: A path, or a `[sensor, sensor]` matrix. Without one, neighbours come from the readings alone.
        horizon: Steps to forecast, up to two days.
        holidays: A country or subdivision, such as `DE-NW`, or a file of dates.
        quantiles: Levels such as `[0.1, 0.9]`, which add the columns `q0.1` and `q0.9`.
        below: Adds `p_below`, the probability of a reading under this.
        above: Adds `p_above`, the probability of a reading over this.
        status: Adds each sensor's status: ok, late, silent or suspect.
        at: The time of the last reading to use.
        sensor: An id or several, to return only their rows. The model still reads every sensor.
        weights: A file from `pretrain`, in place of the weights in the package.
        options: `unit`, `history`, and the options for reading the data and the graph, such as `resample=`.
    """
    questions = Questions.parse(quantiles, below, above)
    config = zero_shot_config(weights, {**options, "horizon": horizon, "holidays": holidays})
    model, series = prepare_zero_shot(data, graph, config, at)
    return Predictor(model).predict(series, questions, status, at=at, sensor=sensor).table


def zero_shot_config(weights: str | Path | None, options: dict[str, Any]) -> Config:
    for key in options:
        if SHORTHANDS.get(key, key).startswith(("train.", "model.")) or key == "window":
            raise InputError(f"{key} is a setting of `train`, and `forecast` trains nothing. Leave it out.")
    if options.get("known") is not None:  # a table in memory is no setting; it is refused in its turn
        options = options | {"known": "a table"}
    return resolve({"model.name": "pretrained", "model.weights": weights}, options)
