"""Sensors, told from measures and details. Where a message suggests a flag, the test follows it."""

import numpy as np
import pandas as pd
import pytest
from exports import HOURS, QUARTERS, assert_counts, beside, lines, remedies

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.reading.known import read_known


@pytest.mark.parametrize(
    "name",
    [
        *(
            "temp",
            "Temperature (°C)",
            "rain_1h",
            "clouds_all",
            "WindSpeed10m",
            "is_holiday",
            "Niederschlag [mm]",
            "Globalstrahlung (W/m²)",
            "NO2 (µg/m3)",
        ),
        *(
            "Quay-status",
            "Main St flag",
            "# Lane Points",
            "% Observed",
            "Lanes",
            "Quality Index",
            "Day Type ID",
        ),
        *("speed_limit", "Latitude", "status_7"),
    ],
)
def test_what_is_no_sensor_is_left_out_with_a_note(name, read):
    series = read(beside(name))
    assert_counts(series, HOURS, 2)
    assert repr(name) in series.notes[0]
    assert read(beside(name), keep_columns="*").sensors == (name, "Main St", "Quay")


@pytest.mark.parametrize(
    "name",
    [
        "Snow Hill",
        "Temple",
        "Holiday Drive",
        "Quality Street",
        "Park Lane",
        "City Limit",
        "Six Flags",
        "temp_3",
        "flow 2",
    ],
)
def test_a_street_with_such_a_word_is_a_sensor(name, read):
    assert read(beside(name)).sensors == (name, "Main St", "Quay")


@pytest.mark.parametrize(
    "header",
    [
        "temp,date_time,traffic_volume",
        "# Lane Points,5 Minutes,Lane 1 Flow (Veh/5 Minutes)",
        "Quality Index,Date,Flow",
    ],
)
def test_one_sites_flow_beside_its_details(header, save, read):
    rows = " / 280.5,2020-03-02 08:00,5000 / 281.5,2020-03-02 09:00,4000 / 282.0,2020-03-02 10:00,3000"
    assert read(save(lines(header + rows))).values.tolist() == [[[5000]], [[4000]], [[3000]]]


@pytest.mark.parametrize(
    ("names", "target", "sensors"),
    [
        (["flow", "speed", "occ"], "flow", 3),
        (["Lane 1 Flow", "Lane 2 Flow", "Flow (Veh/5 Minutes)"], "Flow (Veh/5 Minutes)", 3),
        (["casual", "registered", "cnt"], "cnt", 3),
        (["A_flow", "A_speed", "B_flow"], "A_flow", 2),
        (["temp", "rain", "wind"], "temp", 3),
        (["cars", "avg_kmh", "pct_heavy"], "avg_kmh", 3),
    ],
)
def test_different_measures_need_a_choice(names, target, sensors, read, advice):
    table = beside("x").set_axis(names, axis=1)
    one, several = advice(table)
    assert read(table, **one).values.ravel().tolist() == table[target].tolist()
    assert len(read(table, **several).sensors) == sensors


@pytest.mark.parametrize("names", [["Volume N", "Volume S"], ["Speed Hill", "Travel Plaza", *"abcdefgh"]])
def test_sensors_may_be_named_for_what_they_measure(names, read):
    assert read(pd.DataFrame(5.0, HOURS, names)).sensors == tuple(names)


def test_an_unknown_column_beside_one_sites_count_and_weather(read, advice):
    table = beside("temp").rename(columns={"Main St": "Rented Bike Count", "Quay": "Pollen"}).assign(rain=0)
    assert_counts(read(table, **advice(table)[0]), HOURS)


def test_the_suggested_pattern_does_not_bring_the_details_back(read, advice):
    lanes = ["Lane 1 Flow", "Lane 2 Flow"]
    table = pd.DataFrame(5.0, HOURS, [*lanes, "Speed (mph)", "# Lane Points", "% Observed"])
    assert read(table, **advice(table)[1]).sensors == tuple(lanes)
    assert advice(table.drop(columns=lanes[1])) == [{"value_column": "Speed (mph)"}]


def test_a_webtris_export(save, read, advice):
    """Each row is dated by its last minute with data, which may come early."""
    head = (
        "MIDAS ID, Site Name / 1C13F4,MIDAS site at M42; GPS Ref: 416339;277915 /  / Local Date, Local Time, "
        "Day Type ID, Speed Value, Total Carriageway Flow, Total Flow vehicles above 11.6m, Quality Index, "
        "Network Link Id, NTIS Model Version"
    )
    ends = QUARTERS + pd.to_timedelta(np.where(np.arange(288) == 50, 9, 14), "min")
    rows = [
        f"{t:%Y-%m-%d,%H:%M:%S},{t.day},{90 + n % 9},{n + 1},{n % 7},15,112006801,9"
        for n, t in enumerate(ends)
    ]
    path = save(lines(" / ".join([head, *rows])))
    (flow,) = advice(path)
    assert_counts(read(path, **flow, **advice(path, **flow)[-1]), QUARTERS)


def test_the_weather_becomes_an_input_as_the_note_says(read):
    table = beside("temperature").assign(holiday="Easter")
    ahead, past = remedies(read(table).notes[0])
    assert (read(table, **past).values[..., 1] == 7.5).all()
    options = ReadOptions(**ahead)
    assert_counts(read(table, **ahead), HOURS, 2)
    assert (read_known(table, ["Main St", "Quay"], options, options.known_columns).at(HOURS) == 7.5).all()


def test_status_columns_and_patterns(save, read):
    text = "Datetime,7 (Ring),71 (in),7-status,71-status / "
    text += "2023-06-01 00:00,30,10,0,0 / 2023-06-01 00:15,50,20,0,0"
    path = save(lines(text))
    assert read(path).values.mean() == 27.5 and read(path).sensors == ("7 (Ring)", "71 (in)")
    assert (
        read(path, keep_columns="*(RING)").sensors
        == read(path, drop_columns=["71*"]).sensors
        == ("7 (Ring)",)
    )
    assert read(beside("Speed [km/h]"), drop_columns="Speed [km/h]").sensors == ("Main St", "Quay")
    for flag in "keep_columns", "drop_columns":
        with pytest.raises(InputError, match=r"'72\*' matches no column"):
            read(path, **{flag: ["7 *", "72*"]})
    with pytest.raises(InputError, match="matches none"):
        read(path, keep_columns="72*")


def test_a_long_tables_weather_and_status_are_not_its_readings(read):
    table = beside("x").iloc[:, 1:].rename_axis(index="time", columns="site").stack().reset_index(name="n")
    assert_counts(read(table.assign(temp=table.n / 7, status=table.n % 3)), HOURS, 2)


def sites(**ids):
    """A long table in which the sensors have these ids, and read as assert_counts wants them."""
    sensors = pd.DataFrame(ids)
    table = sensors.merge(pd.DataFrame({"time": HOURS}), how="cross")
    return table.assign(volume=table.index % 72 + 1 + table.index // 72 * 1000)


@pytest.mark.parametrize(
    ("ids", "first"),
    [
        ({"Site": [7, 7, 8, 8], "Detector": [1, 2, 1, 2]}, "7+1"),
        ({"direction_of_travel": [*"NSNS"], "count_point_id": [7, 7, 8, 8]}, "7+N"),
        ({"station": [7, 7, 7, 8], "direction": [*"NNSS"], "lane": [1, 2, 1, 1]}, "7+N+1"),
        ({"station": [5, 6, 7, 8], "direction": [*"NNSS"], "lane": [1, 2, 1, 1]}, "5"),
        ({"detid_15": [10**14 + n for n in range(4)]}, str(10**14)),
    ],
)
def test_columns_that_name_a_sensor_together(ids, first, read):
    assert_counts(series := read(table := sites(**ids)), HOURS, 4)
    assert series.sensors[0] == first
    assert read(table[:5], "1h", series.sensors).sensors == (first,)


def test_lanes_can_still_be_averaged(read):
    series = read(sites(station=[7, 7], lane=[1, 2]), repeats="average", value_column="volume")
    assert series.sensors == ("7",) and series.values[0].item() == 501


@pytest.mark.parametrize(
    "ids",
    [{"NB_PLACE": [7, 7, 8, 8], "NB_LOOP": [1, 2, 1, 2]}, {"site": [7, 7, 8, 8], "class": [2, 3, 2, 3]}],
)
def test_the_message_finds_the_columns_that_tell_rows_apart(ids, read, advice):
    table = sites(**ids).assign(noise=np.arange(288) * 7 % 50)
    assert_counts(read(table, value_column="volume", **advice(table, value_column="volume")[0]), HOURS, 4)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%H:%M"])
def test_two_columns_of_times_need_a_choice(form, read, advice):
    table = sites(site=[7]).rename(columns={"time": "alku"})
    table = table.assign(day=HOURS.date, alku=HOURS.strftime(form), loppu=HOURS.shift(1).strftime(form))
    assert_counts(read(table, **advice(table)[0]), HOURS)


def test_a_holiday_that_is_named_at_its_midnight_lasts_all_day():
    named = np.where(np.arange(72) == 24, "Labor Day", "None")
    known = read_known(pd.DataFrame({"holiday": named, "works": named}, HOURS), ["a"], ReadOptions())
    assert known.at(HOURS)[:, 0].T.tolist() == [[0] * 24 + [1] * 24 + [0] * 24, [0] * 24 + [1] + [0] * 47]


def test_repeats_that_differ(read, advice):
    table = pd.DataFrame({"flow": [5, 5, 6], "temp": [1, 3, 4]}, HOURS[[0, 0, 1]])
    assert read(table, input_columns="temp").values.tolist() == [[[5, 2]], [[6, 4]]]
    table["flow"] = [4, 8, 6]
    assert read(table, **advice(table)[-1]).values.ravel().tolist() == [6, 6]
