"""Wide and long tables, channels, zeros and frames."""

import numpy as np
import pandas as pd
import pytest

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")


@pytest.fixture
def speeds(speeds):
    return speeds.set_axis(["0017", "0018", "9001"], axis=1)


@pytest.fixture
def long(speeds):
    return speeds.reset_index().melt("timestamp", var_name="sensor", value_name="speed")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda long: long.set_index(["timestamp", "sensor"]),
        lambda long: long.set_index(["sensor", "timestamp"])["speed"],
        lambda long: long.set_index("timestamp"),
        lambda long: long[["speed", "sensor", "timestamp"]].sample(frac=1, random_state=0),
        lambda long: long.set_axis(["when", "where", "kmh"], axis=1),
        lambda long: long.set_axis(["ds", "unique_id", "y"], axis=1),
        lambda long: long.astype({"sensor": "category", "speed": "Float64"}),
        lambda long: long.astype(object),
        lambda long: long.assign(lat=long.sensor.astype(float) / 7, road="A1"),
        lambda long: long.dropna(),
    ],
)
def test_long_frames(arrange, long, speeds, read, assert_holds):
    assert_holds(read(arrange(long)), speeds)


def test_several_quantities_need_a_choice(long, speeds, read, assert_holds):
    long["Débit"] = long.speed * 10
    with pytest.raises(InputError, match=r"'speed', 'Débit'.*--value-column"):
        read(long)
    with pytest.raises(InputError, match="Did you mean 'speed'"):
        read(long, value_column="sped")
    series = read(long, value_column="SPEED", input_columns=["debit"])
    assert_holds(series, speeds)
    np.testing.assert_allclose(series.values[..., 1], speeds * 10, rtol=1e-6)


def test_two_sensors_at_one_place_facing_opposite_ways_are_two_series(long, read):
    north = long[long.sensor == "0017"].assign(direction="N", latitude=34.1, longitude=-118.2)
    south = north.assign(direction="S", speed=north.speed + 1)
    assert read(pd.concat([north, south.assign(sensor="0018")])).sensors == ("0017", "0018")
    series = read(pd.concat([north, south]))
    assert series.sensors == ("0017+N", "0017+S")
    np.testing.assert_allclose(np.diff(series.values[..., 0]), 1, atol=1e-5)


def test_ids_that_look_alike_stay_apart_with_a_warning(long, read):
    with pytest.warns(InputWarning, match="'17', '0017' look alike"):
        assert read(long.replace({"sensor": {"0018": "17"}})).sensors == ("17", "0017", "9001")


def test_a_sensor_called_station_is_no_column_of_ids(speeds, read, assert_holds):
    counts = (speeds // 20).set_axis(["Station", "Bridge", "Harbour"], axis=1)
    assert_holds(read(counts), counts)


def test_a_sum_over_all_sites_is_no_sensor(speeds, read, assert_holds):
    assert_holds(read(speeds.assign(**{"All Sites": speeds.sum(axis=1)})), speeds)


def test_one_sensors_columns_as_channels(speeds, read):
    series = read(speeds, value_column="9001", input_columns=["0017"])
    np.testing.assert_array_equal(series.values[:, 0], speeds[["9001", "0017"]].to_numpy(np.float32))


def test_a_row_for_each_sensor(speeds, save, read, assert_holds):
    speeds.columns = ["a", "b", "c"]
    for source in speeds.T, save(speeds.T.to_csv()), save(speeds.T.to_csv(index_label="station"), "b.csv"):
        assert_holds(read(source), speeds)


def test_zeros_are_missing_unless_real(speeds, read):
    speeds.iloc[2, 0] = 0
    assert np.isnan(read(speeds).values[2, 0, 0])
    assert read(speeds, zeros="real").values[2, 0, 0] == 0
    assert speeds.iloc[2, 0] == 0


def test_zeros_look_real_where_traffic_is_light_beside_them(read):
    index = pd.date_range("2024-01-01", periods=24 * 14, freq="1h")
    counts = pd.DataFrame({"a": np.round(50 - 50 * np.cos(index.hour / 12 * np.pi))}, index)
    assert read(counts).zeros_found.look == "real"
    outages = pd.DataFrame({"a": np.where(index.hour == 9, 0, 60.0)}, index)
    assert read(outages).zeros_found.look == "outages"


def test_negative_readings_are_kept_with_a_warning(speeds, read):
    speeds.iloc[2, 0] = -1
    with pytest.warns(InputWarning, match="1 negative reading"):
        assert read(speeds).values[2, 0, 0] == -1


@pytest.mark.parametrize("source", [None, 3, {"a": [1]}, pd.DataFrame(), pd.DataFrame({"a": ["x", "y"]})])
def test_what_is_no_table_of_readings_is_refused(source, read):
    with pytest.raises(InputError):
        read(source)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame[::-1],
        lambda frame: frame.assign(total=1.0),
        lambda frame: frame.drop(frame.index[3]),
        lambda frame: frame.astype(str),
    ],
)
def test_a_frame_that_needs_a_decision_gets_one_when_predicting(change, speeds, read, assert_holds):
    speeds.iloc[3] = np.nan
    assert_holds(read(change(speeds), run_freq="5min"), speeds)


def test_a_runs_columns_need_not_be_in_a_wide_frame(speeds, read, assert_holds):
    options = {"time_column": "when", "sensor_column": "where", "value_column": "kmh"}
    assert_holds(read(speeds.reset_index(), run_freq="5min", **options), speeds)


@pytest.mark.parametrize("names", ["flow+speed", ["flow", "speed"], ("Flow+speed", "flow")])
@pytest.mark.parametrize("form", ["long", "one site", "two levels"])
def test_several_targets(names, form, speeds, read):
    channels = {"rain": speeds * 0, "speed": speeds, "flow": speeds * 10}
    channels["speed"].iloc[1, 0] = channels["flow"].iloc[2, 0] = 0
    table = pd.concat(channels, axis=1).swaplevel(axis=1)
    if form != "two levels":
        table = (
            table["0017"]
            if form == "one site"
            else table.stack(0, future_stack=True).rename_axis(["time", "sensor"])
        )
    series = read(table, value_column=names, input_columns=["rain"])
    assert (series.channels, series.targets) == (("flow", "speed", "rain"), 2)
    first = np.float32(speeds.iloc[0, 0])
    np.testing.assert_allclose(series.values[0, 0], [10 * first, first, 0])
    assert np.isnan(series.values[1:3, 0]).tolist() == [[False, True, False], [False, False, False]]
    outages = read(table, value_column=names, input_columns=["rain"], zeros="missing")
    assert np.isnan(outages.values[1:3, 0]).tolist() == [[False, True, False], [True, False, True]]
    with pytest.raises(InputError, match="no 'flow' for --value-column"):
        read(table.rename(columns={"flow": "value"}), "5min", value_column=["speed", "flow"])


def test_several_channels_of_an_array_as_targets(read):
    values = np.arange(1.0, 31).reshape(5, 2, 3)
    series = read(values, start="2024-01-01", freq="1h", value_column=[0, 2], input_columns=[1])
    assert series.targets == 2 and (series.values == values[..., [0, 2, 1]]).all()


@pytest.mark.parametrize(
    ("given", "stored"), [("a", "a"), (["a"], "a"), (2, "2"), ([], None), ([0, "b"], ["0", "b"])]
)
def test_one_target_is_stored_as_text(given, stored):
    assert ReadOptions(value_column=given).model_dump(mode="json")["value_column"] == stored
