"""tsl's datasets, and HDF5 as pandas really writes it: tsl brings PyTables along."""

import datetime
import zoneinfo
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from stforecast.data.options import GraphOptions, ReadOptions
from stforecast.errors import InputError
from stforecast.reading.graphs.read import default_graph
from stforecast.reading.read import read_series

pytest.importorskip("tsl")
from tsl.datasets.prototypes import DatetimeDataset

ROADS = np.array([[1, 0.5, 0.01], [0, 1, 0.25], [0, 0, 1]], np.float32)


class Roads(DatetimeDataset):
    similarity_options = frozenset({None, "distance"})

    def compute_similarity(self, method, **_):
        return ROADS.copy()


@pytest.fixture
def frame():
    index = pd.date_range("2024-03-30 12:00", periods=40, freq="1h")
    return pd.DataFrame(np.arange(120.0).reshape(40, 3), index, ["b", "a", "c"])


def test_the_mask_decides_what_is_missing(frame):
    mask = np.ones((40, 3), bool)
    mask[5:9, 1] = False
    series = read_series(Roads(frame, mask=mask))
    assert (series.sensors, series.zeros) == (("b", "a", "c"), ("real",))
    assert list(series.index) == list(frame.index)
    np.testing.assert_array_equal(series.values[..., 0], frame.where(mask))


def test_channels(frame):
    both = pd.concat({"flow": frame + 1, "speed": frame + 500}, axis=1).swaplevel(axis=1).sort_index(axis=1)
    mask = np.ones((40, 3, 2), bool)
    mask[0, 2, 1] = False
    series = read_series(Roads(both, mask=mask), ReadOptions(value_column="speed", input_columns=("flow",)))
    np.testing.assert_array_equal(series.values[0], [[501, 2], [500, 1], [np.nan, 3]])


def test_its_graph_keeps_its_direction(frame):
    graph = default_graph(Roads(frame, similarity_score="distance"), ("b", "a", "c"))
    np.testing.assert_array_equal(graph.adjacency.toarray(), np.where(ROADS < 0.1, 0, ROADS))
    assert default_graph(Roads(frame), ("b", "a", "c")) is None


def test_its_graph_obeys_a_threshold(frame):
    graph = default_graph(
        Roads(frame, similarity_score="distance"), ("b", "a", "c"), GraphOptions(threshold=0)
    )
    np.testing.assert_array_equal(graph.adjacency.toarray(), ROADS)


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"a": int, "c": np.float32}),
        lambda frame: frame.set_axis([30, 10, 20], axis=1),
        lambda frame: frame.set_axis(["é", "b", "c"], axis=1),
        lambda frame: frame.tz_localize("UTC"),
        lambda frame: frame.tz_localize("UTC").tz_convert("Europe/Paris"),
        lambda frame: frame.tz_localize("UTC").tz_convert(zoneinfo.ZoneInfo("America/New_York")),
        lambda frame: frame.tz_localize(datetime.timezone(datetime.timedelta(hours=-3.5))),
    ],
)
def test_hdf5_from_pandas(layout, change, frame, tmp_path):
    frame = change(frame)
    frame.to_hdf(tmp_path / "a.h5", key="data/speed", format=layout, complevel=1)
    series = read_series(tmp_path / "a.h5", ReadOptions(zeros="real"))
    assert [time.isoformat() for time in series.index] == [time.isoformat() for time in frame.index]
    assert series.sensors == tuple(map(str, frame.columns))
    np.testing.assert_array_equal(series.values[..., 0], frame)


@pytest.mark.filterwarnings("ignore:.*left out .open.")
@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_a_column_of_booleans_reads_as_it_does_in_parquet(layout, frame, tmp_path, large):
    frame["open"] = np.arange(40) % 3 == 0
    frame.to_hdf(tmp_path / "a.h5", key="df", format=layout)
    frame.to_parquet(tmp_path / "a.parquet")
    expected = read_series(tmp_path / "a.parquet", ReadOptions(zeros="real"))
    for reading in nullcontext(), large(30):
        with reading:
            series = read_series(tmp_path / "a.h5", ReadOptions(zeros="real"))
            assert series.sensors == expected.sensors
            np.testing.assert_array_equal(series.values[:], expected.values)


@pytest.mark.parametrize("layout", ["fixed", "table", "two levels of rows", "two levels of columns"])
def test_long_and_layered_hdf5_from_pandas(layout, frame, tmp_path):
    long = frame.rename_axis("time").reset_index().melt("time", var_name="sensor")
    if layout == "fixed":  # which pickles a column of text
        long.to_hdf(tmp_path / "a.h5", key="df")
        with pytest.raises(InputError, match="could run code"):
            read_series(tmp_path / "a.h5")
        return
    if layout == "table":
        long.to_hdf(tmp_path / "a.h5", key="df", format="table")
    elif layout == "two levels of rows":
        long.set_index(["time", "sensor"]).to_hdf(tmp_path / "a.h5", key="df")
    else:
        Roads(frame).dataframe().to_hdf(tmp_path / "a.h5", key="df")
    series = read_series(tmp_path / "a.h5", ReadOptions(zeros="real"))
    assert list(series.index) == list(frame.index) and sorted(series.sensors) == ["a", "b", "c"]
    np.testing.assert_array_equal(series.values[..., 0], frame[list(series.sensors)])
