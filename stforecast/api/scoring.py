"""`score`, as the package offers it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from stforecast.data.intervals import parse_interval
from stforecast.data.options import ReadOptions
from stforecast.errors import InputError, warn
from stforecast.evaluation.saved.parts import source_name
from stforecast.evaluation.saved.scorer import score_saved
from stforecast.host import left_as_found
from stforecast.keywords import ReadingKeywords
from stforecast.reporting.document import write_document
from stforecast.reporting.saved import SavedReport
from stforecast.runs.store.outputs import check_output
from stforecast.signatures import with_keywords


@with_keywords
@left_as_found()
def score(
    predictions: str | Path | pd.DataFrame | Mapping[str, Any],
    data: Any = None,
    *,
    below: float | None = None,
    channel: str | None = None,
    unit: str | None = None,
    overall: bool = False,
    out: str | Path | None = None,
    figures: str | None = None,
    **options: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """Score forecasts that any program made, by the code that scores a run.

    Returns the columns variant, metric, step and value, and `target` if there are several. The metrics are
    `mae`, `rmse` and `mape`, and then those of any intervals and jams, such as `coverage` and `crps`.

    Args:
        predictions: A file or a folder, a DataFrame with a row for each forecast, or a mapping with the
            arrays `prediction` and `target`, each `[window, step, sensor]`.
        data: The readings that followed, for a table without a column `target`.
        below: A speed under this is a jam, which adds the scores of jams.
        channel: Score only this one, where several are forecast.
        unit: Of the readings, for the tables in `out`.
        overall: Give each metric over all steps together, and no column `step`.
        out: Also write the tables, as `.html`, `.md`, `.tex` or `.csv`.
        figures: `pdf`, `png` or `svg`, to save each figure as a file too, in a folder beside `out`.
        options: The reading options, such as `zeros="real"` or `freq="5min"`.
    """
    report = saved_report(
        predictions, data, below, channel, unit, Path(out) if out else None, figures, options
    )
    for note in report.notes():
        warn(note)
    return report.frame(overall)


def saved_report(
    predictions: Any,
    data: Any,
    below: float | None,
    channel: str | None,
    unit: str | None,
    out: Path | None,
    figures: str | None,
    options: Mapping[str, Any],
) -> SavedReport:
    """It is written to `out`, if that is given."""
    reading = ReadOptions.parse(options)
    interval = parse_interval("--freq", reading.freq)
    if figures and not out:
        raise InputError("--figures are saved beside a report. Give --out too.")
    if out:
        check_output(out, [each for each in (predictions, data) if isinstance(each, str | Path)])
    scored = score_saved(predictions, data, reading, below, channel, unit)
    interval = interval or next(iter(scored.values())).freq
    source = source_name(predictions)
    readings = str(data) if isinstance(data, str | Path) else None
    report = SavedReport(source, scored, interval and interval.total_seconds(), below, readings)
    if out:
        write_document(report.document(), out, figures)
    return report
