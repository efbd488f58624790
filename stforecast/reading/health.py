"""The faults of a source's detectors, from its path or its table."""

from collections.abc import Mapping
from typing import Any, Unpack

import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.faults.finder import find_faults
from stforecast.faults.findings import periods
from stforecast.keywords import ReadingKeywords
from stforecast.reading.read import read_series
from stforecast.signatures import with_keywords


@with_keywords
def health(data: Any, **options: Unpack[ReadingKeywords]) -> pd.DataFrame:
    """Find each period of a fault in a detector: `silent`, `stuck`, `zero`, `spike` or `shift`.

    Returns the columns sensor, fault, start and end, which are the times of the first and last step.

    Args:
        data: A path, a catalogue name or a DataFrame.
        options: The reading options, such as `value_column="speed"`.
    """
    series = read_for_health(data, options)
    return periods(series, find_faults(series))


def read_for_health(data: Any, options: Mapping[str, Any]) -> Series:
    """As for training."""
    return read_series(data, ReadOptions.parse(options))
