"""Dates, the grid, gaps, repeats, zones and resampling."""

import numpy as np
import pandas as pd
import pytest

from stforecast.data.scaling import slots_per_day
from stforecast.data.split import split_series
from stforecast.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")


def counting(times):
    """A table whose reading is its row's number, from 1."""
    return pd.DataFrame({"time": times, "a": np.arange(1.0, len(times) + 1)})


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%d%H%M", "%Y%m%dT%H%M%S"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%d-%b-%Y %H:%M", "%m/%d/%y %H:%M"),
        *("%B %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S", "%d/%m/%Y %Hh%M", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_spellings_of_a_time(spelling, speeds, read, assert_holds):
    assert_holds(read(speeds.set_axis([time.strftime(spelling) for time in speeds.index])), speeds)


@pytest.mark.parametrize("unit", ["1s", "1ms", "1ns"])
@pytest.mark.parametrize("name", ["timestamp", ""])
def test_times_since_1970(unit, name, speeds, save, read, assert_holds):
    ticks = ((speeds.index - pd.Timestamp(0)) // pd.Timedelta(unit)).rename(name)
    assert_holds(read(save(speeds.set_axis(ticks).to_csv())), speeds.tz_localize("UTC"))


@pytest.mark.parametrize("header", ["timestamp", "", "index"])
def test_a_spreadsheets_serial_days(speeds, save, read, assert_holds, header):
    days = (speeds.index - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    assert_holds(read(save(speeds.set_axis(days.rename(header)).to_csv())), speeds)


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": "%d/%m/%Y", "Time": "%H:%M"},
        {"date": "%Y-%m-%d", "time": "%H%M"},
        {"Date": "%m/%d/%Y", "Time": "%I:%M", "AM/PM": "%p"},
        {"Date": "%Y%m%d", "Time": "%H:%M:%S"},
        {"date": "%Y-%m-%d", "hour": "%H", "minute": "%M"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"},
    ],
)
def test_a_time_in_several_columns(columns, speeds, save, read, assert_holds):
    frame = speeds.assign(**{name: speeds.index.strftime(spelling) for name, spelling in columns.items()})
    assert_holds(read(save(frame[[*columns, *speeds]].to_csv(index=False))), speeds)


@pytest.mark.parametrize(("name", "offset"), [("CST", "-06:00"), ("BST", "+01:00"), ("AEST", "+10:00")])
def test_a_zones_abbreviation(name, offset, speeds, save, read, assert_holds):
    written = speeds.set_axis(speeds.index.strftime(f"%m/%d/%Y %I:%M %p {name}"))
    assert_holds(read(save(written.to_csv())), speeds.tz_localize(offset))


def test_day_and_month_are_never_guessed_from_one_day(read):
    table = counting(["01/02/2024 08:00", "01/02/2024 09:00"])
    with pytest.raises(InputError, match=r"row 1: '01/02/2024 08:00'.*--date-order dmy or --date-order mdy"):
        read(table)
    assert read(table, date_order="dmy").index[0] == pd.Timestamp("2024-02-01 08:00")
    assert read(table, date_order="mdy").index[0] == pd.Timestamp("2024-01-02 08:00")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_days_that_follow_each_other_settle_the_order_with_a_note(spelling, read):
    times = pd.date_range("2024-03-01", periods=72, freq="1h")
    series = read(counting(times.strftime(spelling)))
    assert list(series.index) == list(times) and "--date-order" in series.notes[0]


@pytest.mark.parametrize(("minutes", "slots"), [(15, 96), (60, 24)])
def test_slots_per_day_follow_the_interval(minutes, slots, read):
    series = read(counting(pd.date_range("2024-01-01", periods=2 * slots, freq=f"{minutes}min")))
    assert series.freq == pd.Timedelta(minutes=minutes) and slots_per_day(series.freq) == slots
    np.testing.assert_allclose(series.calendar()[:, 0], np.tile(np.arange(slots) / slots, 2), atol=1e-7)


def test_weekdays_agree_with_the_calendar(read):
    series = read(counting(pd.date_range("2024-01-03", periods=14 * 24, freq="1h")))  # a Wednesday
    assert series.calendar()[::24, 1].tolist() == [2, 3, 4, 5, 6, 0, 1] * 2


def test_a_removed_hour_is_a_gap_with_true_times_after_it(speeds, read, assert_holds):
    series = read(speeds.drop(speeds.index[6:18]))
    speeds.iloc[6:18] = np.nan
    assert_holds(series, speeds)
    assert "12 of 30 steps have no row" in series.notes[0]


def test_an_offset_and_the_local_hour_are_kept(read):
    series = read(counting([f"2024-06-04T{hour}:00:00+05:30" for hour in (17, 18, 19)]))
    assert series.timestamps(2)[-1].isoformat() == "2024-06-04T21:00:00+05:30"
    assert series.calendar(2)[:, 0] * 24 == pytest.approx([17, 18, 19, 20, 21])


def test_30_rows_are_refused_with_the_rows_present_and_needed(speeds, read):
    with pytest.raises(InputError, match=r"It has 30 rows.* needs \d+"):
        split_series(read(speeds), 12, 12, (0.7, 0.2))


def test_conflicting_repeats_are_refused_naming_the_first(speeds, save, read):
    again = speeds.iloc[[20, 7]] + 1
    with pytest.raises(
        InputError, match=r"row 33: sensor '0017' reads .* at 2024-03-13 23:35:00, but .* row 9"
    ):
        read(save(pd.concat([speeds, again]).to_csv()))


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("freq", ["15min", "1h"])
@pytest.mark.parametrize("form", ["offsets", "wall", "wall, newest first"])
def test_daylight_saving_neither_loses_nor_invents_a_reading(day, freq, form, read):
    times = pd.date_range(day, periods=200, freq=freq, tz="Europe/Paris")
    if form == "offsets":
        series = read(counting([time.isoformat() for time in times]).sample(frac=1, random_state=0))
    else:
        series = read(
            counting(times.tz_localize(None))[:: 1 if form == "wall" else -1], timezone="Europe/Paris"
        )
    assert list(series.index) == list(times)
    assert series.values.ravel().tolist() == list(range(1, 201))
    assert series.calendar()[:, 0] * 24 == pytest.approx(times.hour + times.minute / 60, abs=1e-4)


def test_a_repeated_hour_without_a_zone_names_the_flag(read):
    times = pd.date_range("2024-10-26", periods=48, freq="1h", tz="Europe/Paris").tz_localize(None)
    with pytest.raises(InputError, match="--timezone"):
        read(counting(times))


def test_daily_rows_keep_their_local_hour(read):
    series = read(counting(pd.date_range("2024-10-20", periods=6, freq="1D", tz="Europe/Paris")))
    assert set(series.timestamps(5).hour) == {0}


def test_utc_becomes_the_roads_own_time(read):
    series = read(counting(["2024-07-01T06:00Z", "2024-07-01T07:00Z"]), timezone="America/New_York")
    assert series.calendar()[:, 0] * 24 == pytest.approx([2, 3])


@pytest.mark.parametrize("year", ["2204", "2042", "2025", "1924", "0224", "20244"])
@pytest.mark.parametrize("row", [0, 9, 29])
def test_one_mistyped_year_names_its_row(year, row, speeds, read):
    times = list(speeds.index.astype(str))
    times[row] = year + times[row][4:]
    with pytest.raises(InputError, match=f"row {row + 1}: '?{year}"):
        read(counting(times))


def test_mostly_empty_steps_get_a_warning(speeds, read):
    with pytest.warns(InputWarning, match="258 of 318 steps have no row"):
        read(pd.concat([speeds, speeds.shift(1, "1D")]))


def test_an_unsteady_clock_is_put_on_its_steps(speeds, read, assert_holds):
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 30), "s")
    assert_holds(read(speeds.set_axis(speeds.index + jitter)), speeds)


def test_a_row_between_steps_is_named(speeds, read):
    with pytest.raises(InputError, match=r"row 31: .*23:02:00 falls between.*--resample"):
        read(pd.concat([speeds, speeds[:1].shift(2, "min")]))


def test_resampling_averages_observed_readings(speeds, read):
    speeds.iloc[0, 0] = 0
    expected = speeds.replace(0, np.nan)[1:].resample("15min").mean()
    for table in speeds, speeds.reset_index().melt("timestamp", var_name="sensor"):
        series = read(
            table[1:] if table is speeds else table[table.timestamp > speeds.index[0]], resample="15min"
        )
        assert list(series.index) == list(expected.index)
        np.testing.assert_allclose(series.values[..., 0], expected[list(series.sensors)], rtol=1e-6)
    assert read(speeds, resample="15min").values[0, 0, 0] == pytest.approx(speeds.iloc[1:3, 0].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample": "1min"}, "would invent readings"),
        ({"freq": "15min"}, "5min apart, but --freq says 15min. Use --resample"),
        ({"freq": "1min"}, "5min apart, but --freq says 1min"),
        ({"freq": "5"}, "--freq: '5' is not an interval"),
        ({"freq": "0min"}, "not an interval"),
        ({"timezone": "Paris"}, "unknown zone"),
        ({"time_column": "timestmp"}, "Did you mean 'timestamp'"),
        ({"run_freq": "15min"}, "5min apart, and the run's 15min"),
        ({"run_freq": "1min"}, "5min apart, and the run's 1min"),
    ],
)
def test_options_that_do_not_fit(options, message, speeds, read):
    with pytest.raises(InputError, match=message):
        read(speeds, **options)


def test_a_run_places_a_single_row_and_rows_with_gaps(speeds, read):
    assert read(speeds[:1].reset_index(), run_freq="5min").values.shape == (1, 3, 1)
    series = read(speeds.iloc[[0, 2, 6]], run_freq="5min")
    assert np.flatnonzero(~np.isnan(series.values[:, 0, 0])).tolist() == [0, 2, 6]


@pytest.mark.parametrize("seed", range(25))
def test_any_shuffle_of_gaps_and_repeats_equals_pandas_reindex(seed, read, assert_holds):
    rng = np.random.default_rng(seed)
    freq = str(rng.choice(["30s", "1min", "5min", "7min", "1h", "3h", "24h"]))
    index = pd.date_range("2021-12-30 04:13", periods=rng.integers(12, 90), freq=freq, name="time")
    frame = pd.DataFrame(rng.uniform(1, 99, (len(index), rng.integers(2, 6))), index).add_prefix("s")
    kept = frame[(rng.random(len(frame)) < 0.8) | index.isin(index[[0, -1]])]
    table = kept.reset_index().melt("time", var_name="sensor") if seed % 2 else kept
    table = pd.concat([table, table.sample(frac=0.3, random_state=seed)]).sample(frac=1, random_state=seed)
    assert_holds(read(table), kept.reindex(index))


def test_repeats_fill_each_others_empty_cells(speeds, read, assert_holds):
    assert_holds(read(pd.concat([speeds.iloc[:, :1], speeds.iloc[:, 1:]])), speeds)


def test_resampled_hours_start_on_the_local_hour(read):
    times = pd.date_range("2024-03-01 08:00", periods=8, freq="15min", tz="Asia/Kolkata")  # UTC+05:30
    series = read(counting(times), resample="1h")
    assert list(series.index) == list(times[::4]) and series.values.ravel().tolist() == [2.5, 6.5]
