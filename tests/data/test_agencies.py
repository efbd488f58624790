"""Tables as road agencies publish them. Where a message suggests a flag, the test follows it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from stforecast.data.graphs.read import read_graph
from stforecast.data.known import read_known
from stforecast.data.options import ReadOptions
from stforecast.errors import InputError

HOURS = pd.date_range("2024-03-13", periods=72, freq="1h")
QUARTERS = pd.date_range("2024-03-13", periods=288, freq="15min")


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def remedies(message):
    """Each flag of a message with its value, as a shell would pass them."""
    found = re.findall(r"--([a-z-]+) ('[^']*'|[\w+*]+)", str(message))
    return [{flag.replace("-", "_"): shlex.split(value)[0]} for flag, value in found]


@pytest.fixture
def advice(read):
    def advice(source, **options):
        with pytest.raises(InputError) as caught:
            read(source, **options)
        return remedies(caught.value)

    return advice


def assert_counts(series, index, sensors=1):
    """Sensor s reads 1000 s + n + 1 at step n."""
    assert list(series.index) == list(index)
    expected = np.arange(len(index))[:, None] + 1 + 1000 * np.arange(sensors)
    np.testing.assert_array_equal(series.values[..., 0], expected)


def beside(name):
    return pd.DataFrame({name: 7.5, "Main St": np.arange(1.0, 73), "Quay": np.arange(1001.0, 1073)}, HOURS)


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
    ["Snow Hill", "Temple", "Holiday Drive", "Quality Street", "Park Lane", "City Limit", "temp_3", "flow 2"],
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
    ],
)
def test_different_measures_need_a_choice(names, target, sensors, read, advice):
    table = beside("x").set_axis(names, axis=1)
    one, several = advice(table)
    assert read(table, **one).values.ravel().tolist() == table[target].tolist()
    assert len(read(table, **several).sensors) == sensors


def test_the_weather_becomes_an_input_as_the_note_says(read):
    table = beside("temperature").assign(holiday="Easter")
    ahead, past = remedies(read(table).notes[0])
    assert (read(table, **past).values[..., 1] == 7.5).all()
    options = ReadOptions(**ahead)
    assert_counts(read(table, **ahead), HOURS, 2)
    assert (read_known(table, ["Main St", "Quay"], options, options.known_columns).at(HOURS) == 7.5).all()


def test_status_columns_and_patterns(save, read):
    text = "Datetime,7 (Ring),71 (in),7-status,71-status / 2023-06-01 00:00,30,10,0,0 / 2023-06-01 00:15,50,20,0,0"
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


def test_repeats_that_differ(read, advice):
    table = pd.DataFrame({"flow": [5, 5, 6], "temp": [1, 3, 4]}, HOURS[[0, 0, 1]])
    assert read(table, input_columns="temp").values.tolist() == [[[5, 2]], [[6, 4]]]
    table["flow"] = [4, 8, 6]
    assert read(table, **advice(table)[-1]).values.ravel().tolist() == [6, 6]


def twelve(hour):
    return f"{(hour - 1) % 12 + 1}:00"


HEADINGS = {
    "hour_00": [f"hour_{h:02}" for h in range(24)],
    "hours from 1": [f"H{h:02}" for h in range(1, 25)],
    "hr": [f"{h} hr" for h in range(24)],
    "V00": [f"V{n:02}" for n in range(96)],
    "0:00": [f"{n // 4}:{n % 4 * 15:02}" for n in range(96)],
    "00:00:00": [f"{h:02}:00:00" for h in range(24)],
    "ends": [f"{h}:00" for h in range(1, 25)],
    "0015": [f"{n // 4:02}{n % 4 * 15:02}" for n in range(96)],
    "0-1": [f"{h}-{h + 1}" for h in range(24)],
    "1am": [f"{(h - 1) % 12 + 1}{'ap'[h // 12]}m" for h in range(24)],
    "11:00-12:00PM": [f"{twelve(h)}-{twelve(h + 1)}{'AP'[(h + 1) % 24 // 12]}M" for h in range(24)],
}


def across(names, sites=1):
    """Three days of each site, as assert_counts wants them."""
    counts = np.arange(3 * len(names)).reshape(3, -1) + 1
    days = [pd.DataFrame(counts + 1000 * site, columns=names) for site in range(sites)]
    table = pd.concat(days, keys=[970 + site for site in range(sites)], names=["Site", "Date"]).reset_index()
    table["Date"] = [f"{13 + day}/03/2024" for day in table.Date]
    return table.drop(columns=["Site"] * (sites == 1))


@pytest.mark.parametrize("style", HEADINGS)
@pytest.mark.parametrize("sites", [1, 2])
def test_times_of_day_across(style, sites, save, read):
    table, index = across(HEADINGS[style], sites), HOURS if len(HEADINGS[style]) == 24 else QUARTERS
    assert_counts(read(save(table.to_csv(index=False))), index, sites)
    today = table[table.Date == "13/03/2024"]
    assert_counts(read(today, index.freq), index[: len(index) // 3], sites)


@pytest.mark.parametrize("second", [0, 1])
def test_across_with_details_a_second_header_and_empty_last_columns(second, save, read):
    table = across(HEADINGS["V00"], 2)
    table.insert(1, "NB_LATITUDE", -37.8)
    table.insert(1, "Location", table.Site.map({970: "High St N", 971: "High St S"}))
    rows = table.assign(Site=970, daily_total=9).to_csv(index=False).splitlines()
    rows.insert(second, ",,,Start Time," + ",".join(HEADINGS["0:00"]) + ",")
    series = read(save(",,,\n".join([*rows, ""])))
    assert_counts(series, QUARTERS, 2)
    assert series.sensors == ("High St N", "High St S")


def test_across_with_directions_and_utc_dates(read):
    table = across(HEADINGS["hour_00"], 2)
    table = table.assign(direction=table.Site.map({970: "E", 971: "W"}), Site=5)
    table["Date"] = pd.to_datetime(table.Date, dayfirst=True).dt.strftime("%Y-%m-%dT00:00:00Z")
    assert_counts(series := read(table), HOURS, 2)
    assert series.sensors == ("5+E", "5+W")


def test_two_detectors_under_one_name(read, advice):
    table = across(HEADINGS["V00"], 2).rename(columns={"Site": "VR Internal"}).assign(Location="High St")
    assert_counts(read(table, **advice(table)[0]), QUARTERS, 2)


def test_numbers_may_be_hours_or_sensors(read, advice):
    table = across([str(n) for n in range(1, 25)])
    hours, sensors = advice(table)
    assert_counts(read(table, **hours), HOURS)
    assert (
        read(table, **sensors).values.shape
        == read(across([f"s{n}" for n in range(24)])).values.shape
        == (3, 24, 1)
    )
    assert_counts(read(across([str(n) for n in range(24)], 2)), HOURS, 2)


def test_two_sets_of_hours_need_a_choice(read, advice):
    table = across([f"R1H{h:02}" for h in range(24)]).assign(**{f"R2H{h:02}": 5 for h in range(24)})
    assert_counts(read(table, **advice(table)[0]), HOURS)


@pytest.mark.parametrize(
    ("corner", "name"), [("Name / Date: 2024_03_{}", "{}.csv"), ("Name", "counts202403{}.csv")]
)
def test_a_file_for_each_day(corner, name, save, read, tmp_path):
    for date, day in across(HEADINGS["ends"], 2).groupby("Date"):
        table = day.drop(columns="Date").rename(columns={"Site": corner.format(date[:2])})
        text = table.replace({table.columns[0]: {970: "a", 971: "b"}}).to_csv(index=False)
        save(text, name.format(date[:2]))
    assert_counts(read(tmp_path), HOURS, 2)


def test_one_day_without_its_date(save, read):
    path = save(across(HEADINGS["0:00"], 2).iloc[[0, 3]].drop(columns="Date").to_csv(index=False))
    with pytest.raises(InputError, match="give that day to --start"):
        read(path)
    assert_counts(read(path, start="2024-03-13"), QUARTERS[:96], 2)


CLOCKS = {
    "seconds": lambda t: t.hour * 3600 + t.minute * 60,
    "minutes": lambda t: t.hour * 60 + t.minute,
    "HHMM": lambda t: t.hour * 100 + t.minute,
    "HHMMSS": lambda t: t.hour * 10_000 + t.minute * 100,
    "steps": lambda t: (t - t.normalize()) // t.freq,
}


@pytest.mark.parametrize("unit", CLOCKS)
@pytest.mark.parametrize("freq", ["5min", "15min", "1h"])
@pytest.mark.parametrize("flag", [None, "day+interval"])
def test_a_time_of_day_as_a_number(unit, freq, flag, read):
    index = pd.date_range("2017-05-06", "2017-05-07 23:55", freq=freq)
    table = pd.DataFrame({"day": index.date, "interval": CLOCKS[unit](index), "detid": "a1"})
    table["flow"] = table.index + 1
    assert_counts(read(table, time_column=flag), index)
    assert list(read(table[21:27], freq, time_column=flag).index) == list(index[21:27])


def test_a_few_numbers_do_not_show_their_unit(save, read, advice):
    path = save(
        lines("day,interval,detid,flow / 2017-05-06,0,a1,12 / 2017-05-06,300,a1,24 / 2017-05-06,600,a1,36")
    )
    choices = advice(path, time_column="day+interval")
    ends = [read(path, time_column="day+interval", **choice).index[-1] for choice in choices]
    assert [f"{end:%H:%M}" for end in ends] == ["06:00", "00:10"]


def test_a_constant_interval_is_no_time_of_day(read):
    table = pd.DataFrame(
        {"date": HOURS[::24].repeat(2), "interval": 1440, "site": ["a", "b"] * 3, "n": range(1, 7)}
    )
    assert list(read(table).index) == list(HOURS[::24])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Yr,M,D,HH,MM", "{t.year},{t.month},{t.day},{t.hour},{t.minute}"),
        ("Tag,Monat,Jahr,Stunde,Minute", "{t.day},{t.month},{t.year},{t.hour},{t.minute}"),
        ("YY,MM,DD,H,MIN", "{t:%y,%m,%d,%H,%M}"),
        ("Year,Month,Day,Time", "{t:%Y,%B,%d,%H:%M}"),
        ("date,time", "{t:%y%m%d,%H%M}"),
    ],
)
def test_a_date_in_parts(header, row, save, read):
    rows = [row.format(t=t) + f",{n + 1},111,EB" for n, t in enumerate(QUARTERS)]
    series = read(save("\n".join([header + ",Vol,SegmentID,Direction", *rows])))
    assert_counts(series, QUARTERS)
    assert series.sensors == ("111",)


def test_two_rows_with_a_date_in_parts(save, read):
    text = "Yr,M,D,HH,MM,Vol,SegmentID,Direction / 2024,3,14,8,0,50,111,EB / 2024,3,14,8,15,60,111,EB"
    for flag in None, "Yr+M+D+HH+MM":
        series = read(save(lines(text)), time_column=flag)
        assert series.values.ravel().tolist() == [50, 60] and series.index[1] == pd.Timestamp(
            "2024-03-14 08:15"
        )


@pytest.mark.parametrize("hours", [2, 24, 72])
@pytest.mark.parametrize("more", [("", ""), (";K_KFZ_R1;Lkw_R1;Lkw_R2", ";-;  3;  4")])
def test_bast_counts_its_hours_from_1(hours, more, save, read):
    rows = [
        f"9001;{t:%y%m%d};{t.hour + 1:02};{n + 1};{n + 1001}{more[1]}" for n, t in enumerate(HOURS[:hours])
    ]
    path = save("\n".join(["Zst;Datum;Stunde;KFZ_R1;KFZ_R2" + more[0], *rows]))
    assert_counts(series := read(path), HOURS[:hours], 2)
    assert series.sensors == ("9001+KFZ_R1", "9001+KFZ_R2")
    assert_counts(read(path, time_column="Datum+Stunde", value_column="KFZ_R1"), HOURS[:hours])


def test_elsewhere_hour_24_is_the_next_midnight(read):
    table = pd.DataFrame({"date": HOURS.date, "hour": HOURS.hour + 1, "n": range(1, 73)})
    assert_counts(read(table), HOURS.shift(1))


@pytest.mark.parametrize(
    "spelling",
    ["ke {} maalis 2024", "mar. {} mars 2024", "Mi., {}. März 2024", "{} de marzo de 2024", "{}-mrt-2024"],
)
def test_months_in_other_languages(spelling, save, read):
    rows = [f"{spelling.format(t.day)} {t:%H:%M};{n + 1}" for n, t in enumerate(HOURS)]
    assert_counts(read(save("\n".join(["Päivämäärä;Baana", *rows]))), HOURS)


def test_rows_may_leave_out_a_last_column_that_is_empty(save, read):
    text = lines("time,a,b / 2024-01-01,1, / 2024-01-02,2 / 2024-01-03,3")
    np.testing.assert_array_equal(read(save(text)).values[..., 0], [[1, np.nan], [2, np.nan], [3, np.nan]])
    with pytest.raises(InputError, match="row 3: it has 2 cells"):
        read(save(text.replace("1,\n", "1,5\n")))


@pytest.mark.parametrize(
    "name", ["{s}/2024-03-{d}.csv", "2024/03/{d}/{s}.csv", "{s}_202403{d}.csv.gz", "{s}/2024/part{d}.csv"]
)
@pytest.mark.parametrize("columns", [["count"], ["in", "out"]])
def test_a_tree_of_files_for_each_station(name, columns, tmp_path, read):
    for site, station in enumerate(["Quay", "Ring 7"]):
        for day, rows in zip([13, 14, 15], np.arange(72).reshape(3, 24), strict=True):
            (path := tmp_path / name.format(s=station, d=day)).parent.mkdir(parents=True, exist_ok=True)
            counts = {c: rows + 1 + 1000 * (site * len(columns) + i) for i, c in enumerate(columns)}
            pd.DataFrame(counts, HOURS[rows].rename("time")).to_csv(path)
    assert_counts(series := read(tmp_path), HOURS, 2 * len(columns))
    assert series.sensors[-1] == ("Ring 7+out" if columns[1:] else "Ring 7")


@pytest.mark.parametrize("header", ["from,to,distance / ", "van,naar,x / ", ""])
@pytest.mark.parametrize("cell", ["", "n/a"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_link_without_its_distance_is_named_in_any_row(header, cell, place, save):
    rows = ["Mill Lane,Quay,900"]
    rows.insert(place, f"North Road,Mill Lane,{cell}")
    with pytest.raises(InputError, match=rf"row {place + 1 + bool(header)}, column .*missing"):
        read_graph(save(lines(header + " / ".join(rows))), ["North Road", "Mill Lane", "Quay"])


def test_a_word_for_the_first_distance_is_named(save):
    with pytest.raises(InputError, match=r"row 2.*'far' is not a number"):
        read_graph(save(lines("from,to,distance / A St,B St,far / B St,Quay,900")), ["A St", "B St", "Quay"])


def test_i94_as_published(shared, read):
    series = read(shared / "i94", zeros="real")
    assert series.sensors == ("traffic_volume",) and np.isfinite(series.values).sum() == 40_575
    assert np.nanmean(series.values, dtype=float) == pytest.approx(3290.65, abs=0.005)


def test_muenster_as_published(shared, read):
    series = read(shared / "muenster/raw", zeros="real")
    assert len(series.sensors) == 10
    for path in (shared / "muenster/raw").glob("*/*.csv"):
        table = pd.read_csv(path, index_col=0, parse_dates=True).filter(like="(")
        np.testing.assert_array_equal(
            pd.DataFrame(series.values[..., 0], series.index, series.sensors).loc[table.index, table.columns],
            table,
        )
    one = read(shared / "muenster/raw", zeros="real", keep_columns="100034980 *")
    assert one.sensors == ("100034980 (Hammer Straße)",)
