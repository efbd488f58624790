"""The hash by which readings are known again."""

import hashlib

import numpy as np

from stforecast.data.series import Series
from stforecast.data.windows import row_chunks


def series_hash(series: Series) -> str:
    digest = hashlib.sha256(repr((series.sensors, series.values.shape)).encode())
    digest.update(series.index.tz_localize(None).to_numpy("datetime64[us]").tobytes())
    for rows in row_chunks(series.values):
        chunk = series.values[rows]
        digest.update(np.where(np.isnan(chunk), np.float32("nan"), chunk).tobytes())  # NaN has many spellings
    return digest.hexdigest()
