import numpy as np
import pandas as pd
import pytest

from stforecast.data.series import Series
from stforecast.evaluation.baselines import HistoricalAverage, LastValue, WeekAgo


def series_of(frame, freq):
    return Series(
        frame.to_numpy(np.float32)[..., None], frame.index, tuple(map(str, frame)), pd.Timedelta(freq)
    )


def readings(days, freq):
    index = pd.date_range("2024-01-01", periods=pd.Timedelta(days=days) // pd.Timedelta(freq), freq=freq)
    frame = pd.DataFrame(np.random.default_rng(0).uniform(10, 70, (len(index), 3)), index)
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1)


def test_last_value_equals_a_forward_fill():
    frame = readings(2, "1h")
    frame.iloc[5:40, 0] = frame.iloc[:9, 1] = np.nan
    last_value, rows = LastValue(frame.to_numpy(), np.full(3, -1.0)), np.array([3, 4, 20, 21, 47])
    found = np.concatenate([last_value(rows[:2]), last_value(rows[2:])])
    np.testing.assert_array_equal(found, frame.ffill().fillna(-1).iloc[rows])


def test_a_week_ago_is_a_shift_that_never_reads_past_the_window():
    frame, hour = readings(30, "1h"), pd.Timedelta("1h")
    rows = np.arange(400, 600)[None]
    found = WeekAgo.within(frame.to_numpy(), hour, 400)(rows, -1)[0]
    np.testing.assert_array_equal(found[:168], frame.shift(168).fillna(-1).iloc[400:568])
    np.testing.assert_array_equal(found[168:], frame.shift(336).fillna(-1).iloc[568:600])
    assert WeekAgo.within(frame.to_numpy(), hour, 167) is None


@pytest.mark.parametrize(("freq", "slots"), [("15min", 96), ("1h", 24)])
def test_historical_average_equals_a_grouped_mean_of_the_training_rows(freq, slots):
    frame = readings(35, freq)
    series, seen = series_of(frame, freq), frame.iloc[: 28 * slots]
    average = HistoricalAverage.fit(series, slice(len(seen)))
    expected = seen.groupby([seen.index.day_of_week >= 5, seen.index.time]).transform("mean")
    assert average.table.shape[1] == slots
    np.testing.assert_allclose(average(series.calendar()[: len(seen)]), expected, rtol=1e-6)


def test_historical_average_falls_back_on_coarser_means():
    frame = readings(3, "1h").fillna(40)  # Monday to Wednesday
    frame.loc[frame.index.hour == 8, 1] = frame[2] = np.nan
    found = HistoricalAverage.fit(series_of(frame, "1h"), slice(None))(np.array([8 / 24, 6]))
    np.testing.assert_allclose(
        found, [frame[0].at_time("08:00").mean(), frame[1].mean(), np.nanmean(frame)], 1e-6
    )
