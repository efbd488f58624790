import numpy as np
import pandas as pd
import pytest
from exports import remedies

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.reading.read import read_series


@pytest.fixture
def speeds():
    """30 steps of 3 sensors, over a midnight, with one missing reading. One id has a leading zero."""
    values = np.random.default_rng(0).uniform(20, 70, (30, 3)).round(2)
    values[4, 1] = np.nan
    index = pd.date_range("2024-03-13 23:00", periods=30, freq="5min", name="timestamp")
    return pd.DataFrame(values, index, ["0017", "773869", "9001"])


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read():
    def read(source, run_freq=None, sensors=(), **options):
        return read_series(
            source, ReadOptions(**options), freq=run_freq and pd.Timedelta(run_freq), sensors=sensors
        )

    return read


@pytest.fixture
def advice(read):
    def advice(source, **options):
        with pytest.raises(InputError) as caught:
            read(source, **options)
        return remedies(caught.value)

    return advice


@pytest.fixture
def assert_holds():
    def assert_holds(series, frame, ids=True):
        assert list(series.index) == list(frame.index)
        assert series.sensors == tuple(frame.columns if ids else map(str, range(frame.shape[1])))
        np.testing.assert_array_equal(series.values[:, :, 0], frame.to_numpy(np.float32))

    return assert_holds
