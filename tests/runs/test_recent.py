import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stforecast
from stforecast import InputError, InputWarning
from stforecast.config import resolve
from stforecast.runs.fit.problem import prepare
from stforecast.runs.use.recent import read_recent

WINDOW, STEP, HOUR = 7, pd.Timedelta("5min"), pd.Timedelta("1h")
OLD = Path(__file__).parents[1] / "format-1"


@contextmanager
def noting():
    notes = []
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        yield notes
    notes += [str(each.message) for each in caught if each.category is InputWarning]


def reader(data, **options):
    """Reads as a run on `data` would, and returns the notes too. It needs no training."""
    with noting():
        problem = prepare(data, None, None, resolve({"window": WINDOW, "horizon": 3} | options))

    def read(source, at=None, **options):
        with noting() as notes:
            recent = read_recent(source, problem.record, problem.config, problem.screen, options, at)
        return recent, notes

    return read


@pytest.fixture(scope="module")
def read(roads):
    return reader(roads.frame)


@pytest.fixture
def latest(roads):
    return roads.frame.tail(2 * WINDOW).copy()


def long(frame):
    return frame.melt(ignore_index=False, var_name="sensor").reset_index()


def assert_holds(recent, frame):
    assert list(recent.series.index) == list(frame.index)
    np.testing.assert_array_equal(recent.series.values[..., 0], frame.to_numpy(np.float32))


def doubted(recent):
    return {sensor: status for sensor, status in enumerate(recent.status) if status != "ok"}


def test_a_clean_feed_is_whole_and_quiet(read, latest):
    latest.iloc[-3, 2] = latest.iloc[-1, 4] = np.nan
    for source in latest, long(latest):
        recent, notes = read(source)
        assert_holds(recent, latest)
        assert (doubted(recent), notes) == ({4: "late"}, [])


def test_a_note_of_the_reader_is_given_though_training_gave_it_too(roads):
    (note,) = reader(roads.frame, resample="15min")(roads.frame.tail(30))[1]
    assert "15min" in note


@pytest.mark.parametrize("value", [255, 180, -1, 4294967295])
def test_an_impossible_reading_is_as_an_empty_cell(trained, latest, value):
    latest.iloc[-1, 3] = np.nan
    expected = trained.predict(latest)
    latest.iloc[-1, 3] = value
    with pytest.warns(InputWarning, match=f"{value} from 'sim-003' at 2024-01-04 23:55.*--no-screen"):
        forecast = trained.predict(latest, status=True)
    pd.testing.assert_frame_equal(forecast.drop(columns="status"), expected)
    assert list(forecast["status"]) == [
        "suspect" if name == "sim-003" else "ok" for name in forecast["sensor"]
    ]
    with noting():
        assert not trained.predict(latest, screen=False).equals(expected)


def test_a_run_stored_without_limits_screens_too():
    run, frame = (
        stforecast.load(OLD / "run"),
        pd.read_csv(OLD / "simulated.csv", index_col=0, parse_dates=True),
    )
    frame.iloc[-1, 0] = np.nan
    with noting():
        expected = run.predict(frame)
    frame.iloc[-1, 0] = 255
    with noting() as notes:
        pd.testing.assert_frame_equal(run.predict(frame), expected)
    assert "1 impossible reading (255" in notes[0]


@pytest.mark.slow
def test_training_takes_an_impossible_reading_as_an_empty_cell(train_quickly, roads, tmp_path):
    frame, cells = roads.frame.iloc[:, :3].copy(), ([50, 400, 600, 1100], [0, 1, 2, 1])
    for row, column in zip(*cells, strict=True):
        frame.iloc[row, column] = np.nan
    expected = train_quickly(frame).metrics
    for row, column, value in zip(*cells, [4294967295, 65535, 9999, 255], strict=True):
        frame.iloc[row, column] = value
    frame.to_csv(tmp_path / "speeds.csv")
    with pytest.warns(InputWarning, match="4 impossible readings .*255 from 'sim-001' at 2024-01-04 19:40"):
        run = train_quickly(tmp_path / "speeds.csv", page=True)
    assert run.metrics == expected and run.evaluate()["test"] == expected["test"]
    page = (run.path / "report.html").read_text()
    spikes = page.partition("Detectors with the fault “spike”")[2].partition("</table>")[0]
    assert "<td>2024-01-03 02:00</td>" in spikes.partition("<td>sim-002</td>")[2].partition("</tr>")[0]


def test_without_screening_a_wild_reading_stays_but_not_in_the_scaler(roads):
    frame = roads.frame.copy()
    frame.iloc[50, 0] = 65535
    problem = prepare(frame, None, None, resolve({"screen": False}))
    assert problem.series.values[50, 0, 0] == 65535
    sound = frame.where(frame < 100).to_numpy()[problem.split.training_rows]
    assert problem.record.std[0] == pytest.approx(np.nanstd(sound))


def test_a_jam_is_kept(read, latest):
    latest.iloc[-3:, 0] = 9, 8, 8
    recent, notes = read(latest)
    assert_holds(recent, latest)
    assert (doubted(recent), notes) == ({}, [])


@pytest.mark.parametrize("ahead", [STEP, HOUR, pd.Timedelta(days=366)])
@pytest.mark.parametrize("rows", [WINDOW, 2 * WINDOW])
def test_a_row_stamped_ahead_is_set_aside(read, latest, ahead, rows):
    table = long(latest := latest.tail(rows))
    table.loc[rows - 1, "timestamp"] += ahead
    recent, notes = read(table)
    latest.iloc[-1, 0] = np.nan
    assert_holds(recent, latest)
    assert len(notes) == 1 and "Set aside 1 row" in notes[0] and "'sim-000'" in notes[0]


@pytest.mark.parametrize("nothing", [np.nan, 0])
def test_a_row_ahead_in_a_wide_table_is_set_aside(read, latest, nothing):
    table = latest.copy()
    table.loc[latest.index[-1] + HOUR] = [60, *[nothing] * 10]
    recent, (note,) = read(table)
    assert_holds(recent, latest)
    assert "Set aside 1 row" in note


def test_a_sensor_whose_clock_is_ahead_moves_no_forecast(read, latest):
    table = long(latest)
    table.loc[table["sensor"] == "sim-005", "timestamp"] += HOUR
    recent, notes = read(table)
    assert recent.series.index[-1] == latest.index[-1] and "Set aside 12 rows" in notes[0]
    recent, notes = read(table, at=table["timestamp"].max())  # the remedy, had the others been late
    assert doubted(recent) == dict.fromkeys({*range(11)} - {5}, "silent")


def test_setting_a_row_aside_leaves_a_whole_window(read, latest):
    latest.iloc[-1, 1:] = np.nan
    recent, _ = read(latest.tail(WINDOW))
    latest.iloc[-WINDOW - 1] = np.nan
    assert_holds(recent, latest[-WINDOW - 1 : -1])


def test_late_and_silent_sensors_are_named(read, latest):
    latest.iloc[-WINDOW:, 1] = latest.iloc[-6:, 2] = latest.iloc[-6:-1, 3] = np.nan
    recent, notes = read(latest.drop(columns="sim-009"))
    assert doubted(recent) == {1: "silent", 2: "late", 3: "late", 9: "silent"}
    said = ["lacks 1", "'sim-001'): no reading", "'sim-002'): late, by up to 30 min", "'sim-003'): most of"]
    assert all(part in note for part, note in zip(said, notes, strict=True))


def test_a_window_without_most_of_its_rows_is_late(read, latest):
    recent, notes = read(latest.iloc[[-7, -1]])
    assert set(recent.status) == {"late"} and "5 of 7 steps have no row" in notes[0] and "most of" in notes[1]


def test_empty_rows_at_the_end_count_unless_they_are_for_known_inputs(read, roads, latest):
    latest.iloc[-3:] = np.nan
    assert_holds(read(latest)[0], latest)
    read = reader(roads.frame.assign(rain=0.5), known_columns="rain")
    recent, notes = read(latest.assign(rain=1.5))
    assert_holds(recent, latest[:-3])
    assert (doubted(recent), notes) == ({}, [])


def test_frozen_sensors_and_another_unit_are_suspect(read, latest, roads):
    latest.iloc[-12:, 0] = latest.iloc[-11:, 1] = 61.5
    latest["sim-002"] *= 1.609
    recent, notes = read(latest)
    assert (
        doubted(recent) == {0: "suspect", 2: "suspect"} and "not changed" in notes[0] and "unit" in notes[1]
    )
    days = roads.frame.interpolate().tail(300)
    days.iloc[-288:, 0] = days.iloc[-100:, 1] = 0
    assert doubted(reader(roads.frame, zeros="real")(days)[0]) == {0: "suspect"}


@pytest.mark.parametrize("seconds", [45, -45, 140])
@pytest.mark.parametrize("row", [0, 6, 13])
def test_a_reading_off_the_grid_is_snapped(read, latest, seconds, row):
    for table in long(latest), latest.reset_index():
        table.loc[row, "timestamp"] += pd.Timedelta(seconds=seconds)
        recent, notes = read(table)
        assert_holds(recent, latest)
        assert len(notes) == 1 and f"Moved 1 row to the nearest step, by at most {abs(seconds)} s" in notes[0]


def test_unsteady_clocks_are_snapped_to_the_steps_of_training(read, latest):
    table = long(latest)
    table["timestamp"] += pd.to_timedelta(np.random.default_rng(0).integers(20, 70, len(table)), "s")
    assert_holds(read(table)[0], latest)


@pytest.mark.parametrize("freq", ["1min", "150s", "4min", "6min", "7min"])
def test_another_interval_is_not_snapped(read, roads, freq):
    with pytest.raises(InputError, match="Give readings every 5min"):
        read(roads.frame.tail(40).set_axis(pd.date_range("2024-01-05", periods=40, freq=freq)))


@pytest.mark.parametrize(("value", "seconds"), [(12.5, 0), (69.5, 0), (12.5, 45)])
def test_a_corrected_repeat_stands(read, latest, value, seconds):
    table, time = long(latest), latest.index[-1] + pd.Timedelta(seconds=seconds)
    table.loc[len(table)], table.loc[len(table) + 1] = (time, "sim-004", value), (time, "sim-005", np.nan)
    recent, notes = read(table)
    latest.iloc[-1, 4] = value
    assert_holds(recent, latest)
    assert any(f"'sim-004' at 2024-01-04 23:55:00 reads {value}, not" in note for note in notes)


def test_two_sensors_under_one_id_are_no_correction(read, latest):
    with pytest.raises(InputError, match="remove one of the two"):
        read(long(latest).replace("sim-001", "sim-002"))


@given(st.integers(WINDOW - 1, 12), st.integers(0, 299), st.sampled_from([np.inf, 255, -1, 30]))
def test_nothing_after_at_has_any_influence(read, roads, row, seconds, later):
    frame = roads.frame.tail(14).copy()
    frame.iloc[row + 1 :] = later
    table = long(frame)
    table.loc[len(table)] = frame.index[-1], "sim-000", 1.0
    table.loc[len(table)] = pd.Timestamp("2031-05-05 12:01:17"), "sim-000", 1.0
    recent, notes = read(table, at=frame.index[row] + pd.Timedelta(seconds=seconds))
    assert_holds(recent, frame[: row + 1])
    assert (doubted(recent), notes) == ({}, [])


def test_at_after_the_last_row_makes_the_feed_late(read, latest):
    recent, notes = read(latest, at="2024-01-05 00:17")
    assert_holds(recent, latest.reindex(pd.date_range(latest.index[0], "2024-01-05 00:15", freq=STEP)))
    assert set(recent.status) == {"late"} and "late, by up to 20 min" in notes[0]


def test_at_is_on_the_roads_clock_unless_it_has_an_offset(roads, latest):
    read, local = reader(roads.frame.tz_localize("Asia/Tokyo")), latest.tz_localize("Asia/Tokyo")
    for source in latest, local, local.tz_convert("UTC"):
        for at in "2024-01-04T23:40", "2024-01-04T14:40Z", local.index[-4].to_pydatetime():
            assert f"{read(source, at)[0].series.index[-1]:%d %H:%M}" == "04 23:40"


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("soon", "no clear time"),
        ("2023-01-04", "after --at"),
        ("2025-01-04", "365 days before"),
        ("2024-01-04 23:00", "3 rows up to --at"),
    ],
)
def test_an_unusable_at_is_refused(read, latest, at, message):
    with pytest.raises(InputError, match=message):
        read(latest, at)


def test_sensors_without_training_readings_are_untrained(roads, latest):
    frame = roads.frame.copy()
    frame.iloc[:, 0] = frame.iloc[:950, 1] = frame.iloc[5:950, 2] = frame.iloc[:500, 3] = np.nan
    with pytest.warns(InputWarning, match="3 sensors .* untrained: 'sim-000', 'sim-001', 'sim-002'"):
        assert prepare(frame, None, None, resolve()).record.untrained == tuple(frame)[:3]
    recent, notes = reader(frame)(latest)
    assert doubted(recent) == dict.fromkeys(range(3), "untrained") and "'sim-002'): untrained" in notes[0]


@pytest.mark.parametrize(
    ("kept", "unseen", "seen", "named"),
    [
        ("8 <= index.dt.hour < 18", "2024-02-06 16:00", "2024-02-06 14:00", "Tuesday 18:00"),
        ("index.dt.day_of_week < 5", "2024-02-09 22:00", "2024-02-09 20:00", "Saturday 00:00"),
        ("index.dt.day_of_week < 6", "2024-02-11 12:00", "2024-02-10 12:00", "Sunday 13:00"),
    ],
)
def test_hours_that_training_never_saw_get_a_warning(roads, kept, unseen, seen, named):
    hourly = roads.frame.interpolate().set_axis(pd.date_range("2024-01-01", periods=1152, freq="h"))
    read = reader(hourly.query(kept))
    assert read(hourly, seen)[1] == []
    (note,) = read(hourly, unseen)[1]
    assert f"training had no readings of, first {named}" in note


def test_the_command_takes_status_and_at(trained, latest, command, tmp_path):
    latest.iloc[-10:, 1] = np.nan
    latest.to_csv(recent := tmp_path / "recent.csv")
    out = tmp_path / "forecast.csv"
    result = command("predict", trained.path, recent, "--out", out, "--status", "--at", "2024-01-04T23:45")
    first = pd.read_csv(out).head(3)
    assert list(first["status"]) == ["ok", "silent", "ok"] and first["timestamp"][0] == "2024-01-04 23:50:00"
    assert result.stderr.startswith("Note: ") and "sim-001" in result.stderr
