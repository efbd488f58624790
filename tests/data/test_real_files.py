"""Other people's files, against what pandas, h5py and pickle find in them."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

from stforecast.data.options import GraphOptions
from stforecast.errors import InputError, InputWarning
from stforecast.reading.graphs.read import read_graph, read_locations


def official(path):
    ids, _, matrix = pickle.loads(path.read_bytes(), encoding="latin1")
    return ids, matrix


@pytest.mark.parametrize("name", ["week.csv", "first-days.csv"])
def test_metr_la(name, shared, read, assert_holds):
    path = shared / "metr-la" / name
    series = read(path)
    assert_holds(series, pd.read_csv(path, index_col=0, parse_dates=True).replace(0, np.nan))
    graph = read_graph(shared / "metr-la/adj_mx.pkl", series.sensors)
    np.testing.assert_array_equal(graph.adjacency.toarray(), official(shared / "metr-la/adj_mx.pkl")[1])
    assert graph.edges == 1722 - 207
    places = read_locations(shared / "metr-la/graph_sensor_locations.csv", series.sensors).coordinates
    assert places[0].tolist() == [34.15497, -118.31829]
    with pytest.raises(InputError, match="lacks 207 of the data's 207 sensors"):
        read_graph(shared / "pems-bay/adj_mx_bay.pkl", series.sensors)


@pytest.mark.parametrize(
    ("name", "look"), [("metr-la/ten-sensors.h5", "outages"), ("den-haag/DH.h5", "real")]
)
def test_hdf5(name, look, shared, read, assert_holds):
    series = read(shared / name, zeros="real")
    with h5py.File(shared / name) as file:
        values, times, ids = (file["df"][key][:] for key in ("block0_values", "axis1", "axis0"))
    assert_holds(series, pd.DataFrame(values, pd.to_datetime(times), ids.astype(str)))
    assert series.zeros_found.look == look


def test_pems_bay_distances_rebuild_the_official_graph(shared):
    ids, matrix = official(shared / "pems-bay/adj_mx_bay.pkl")
    rebuilt = read_graph(shared / "pems-bay/distances_bay_2017.csv", ids).adjacency
    assert rebuilt.nnz == 2694
    np.testing.assert_allclose(rebuilt.toarray(), matrix, rtol=0, atol=1e-6)
    places = read_graph(shared / "pems-bay/graph_sensor_locations_bay.csv", ids).locations.coordinates
    assert places[0].tolist() == [37.364085, -121.901149]


@pytest.mark.parametrize("name", ["adj_mx.pkl", "denhaag_cost.csv"])
def test_den_haag_matches_by_position(name, shared, read):
    sensors = read(shared / "den-haag/DH.h5", zeros="real").sensors
    with pytest.raises(InputError, match=r"lacks 17 .*--graph-match position"):
        read_graph(shared / "den-haag" / name, sensors)
    graph = read_graph(shared / "den-haag" / name, sensors, GraphOptions(match="position"))
    np.testing.assert_allclose(
        graph.adjacency.toarray(), official(shared / "den-haag/adj_mx.pkl")[1], atol=1e-6
    )


def test_aarhus(shared, read, assert_holds):
    series = read(shared / "aarhus/speed.parquet", zeros="real")
    assert_holds(series, pd.read_parquet(shared / "aarhus/speed.parquet"))
    assert read_graph(shared / "aarhus/edges.csv", series.sensors, GraphOptions(threshold=0)).edges == 1208


def test_pems04(shared, read):
    path = shared / "pems04/PEMS04_first694.npz"
    series = read(path, start="2018-01-01", freq="5min", zeros="real", input_columns=["1", "2"])
    np.testing.assert_array_equal(series.values, np.load(path)["data"].astype(np.float32))
    graph = read_graph(shared / "pems04/PEMS04.csv", series.sensors, GraphOptions(threshold=0))
    assert graph.edges == 340 and graph.adjacency[73, 5] > 0 == graph.adjacency[5, 73]
    with pytest.raises(InputError, match=r"truncated.npz: it is cut off"):
        read(shared / "pems04/truncated.npz", start="2018-01-01", freq="5min")


def test_caltrans(shared, read, assert_holds):
    path = shared / "caltrans/d04_text_station_5min_2026_04_02.txt"
    series = read(path, value_column="speed")
    table = pd.read_csv(path, header=None)
    table[11] = table[11].where(table[8] > 0)  # the percentage that was observed
    speeds = table.pivot(index=0, columns=1, values=11).rename(columns=str)
    assert_holds(series, speeds.set_axis(pd.to_datetime(speeds.index, format="%m/%d/%Y %H:%M:%S")))
    with pytest.warns(InputWarning, match="lacks 276"):
        graph = read_graph(shared / "caltrans/d04_text_meta_2021_10_16.txt", series.sensors)
    assert graph.locations.coordinates[series.sensors.index("402835")] == pytest.approx([38, -122], abs=1)


def test_paris(shared, read, assert_holds):
    path = shared / "paris/comptages-routiers-permanents-washington.csv"
    series = read(path, value_column="Débit horaire", zeros="real")
    table = pd.read_csv(path, sep=";")
    times = pd.to_datetime(table["Date et heure de comptage"], utc=True)
    flows = pd.DataFrame({"4264": table["Débit horaire"].to_numpy()}, times).sort_index().asfreq("1h")
    assert_holds(series, flows)
    assert str(series.index.tz) == "Europe/Paris"


def test_largest_locations(shared):
    table = pd.read_csv(shared / "largest/gla_meta.csv")
    for column in "ID", "ID2":
        graph = read_graph(shared / "largest/gla_meta.csv", list(table[column].astype(str)))
        np.testing.assert_allclose(graph.locations.coordinates, table[["Lat", "Lng"]])
        assert 3834 * 6 < graph.edges < 3834 * 16
