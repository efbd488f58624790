"""Signs in a whole series that its source means something else than it was taken for."""

import re
from dataclasses import replace

import numpy as np

from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.errors import warn
from stforecast.io.spelling import listed

SUM_WORDS = re.compile(r"total\w?|totaal|sum|summe|gesamt\w*|yhteens\w+|all lanes")
SUM = re.compile(rf"(?<![^\W_])(?:{SUM_WORDS.pattern})(?![^\W_])")
ROWS_TRIED = 256
STEPS_A_DAY = (12, 24, 48, 72, 96, 144, 288, 720, 1440)
SMOOTH, REPEATED = 0.5, 0.7  # correlations with the next column, and with that a day on
OPPOSED = 0.8  # half a day on, the correlation is so much lower


def second_look(series: Series, options: ReadOptions) -> Series:
    counted_from_start = options.start and series.read_as and series.read_as.times is None
    if counted_from_start and not options.transpose and _days_run_across(series.values[:, :, 0]):
        warn(
            f"{series.source}: a daily pattern runs across its {len(series.sensors):,} columns, which were "
            "taken for sensors. If its rows are the sensors, give --transpose."
        )
    sums = _named_as_sums(series.sensors)
    if not sums:
        return series
    note = (
        f"{listed(sums)} seem to be sums of other sensors, and count as sensors too. "
        "Remove their rows, or give their columns to --drop-columns."
    )
    return replace(series, notes=(*series.notes, note))


def _named_as_sums(sensors: tuple[str, ...]) -> list[str]:
    """None if all are, as where each site has only its total."""
    if not SUM_WORDS.search(" ".join(sensors).lower()):  # far quicker, for many sensors
        return []
    sums = [sensor for sensor in sensors if SUM.search(sensor.lower())]
    return sums if len(sums) < len(sensors) else []


def _days_run_across(values: np.ndarray) -> bool:
    """Whether the columns' levels rise and fall smoothly, and then do the same again."""
    rows, columns = values.shape
    if columns <= rows or columns < 2 * STEPS_A_DAY[0]:
        return False
    some = np.ma.masked_invalid(values[:ROWS_TRIED])
    levels = some.mean(axis=0, dtype=np.float64)
    levels = np.ma.filled(levels - levels.mean(), 0.0)
    if not levels.any():
        return False

    def correlation(lag: int) -> float:
        return float(np.mean(levels[lag:] * levels[:-lag]) / levels.var())

    days = [day for day in STEPS_A_DAY if 2 * day <= columns]
    return correlation(1) > SMOOTH and any(
        correlation(day) > max(REPEATED, correlation(day // 2) + OPPOSED) for day in days
    )
