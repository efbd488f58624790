import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stforecast
from stforecast import InputError, InputWarning, forecast
from stforecast.data.simulation.detectors import simulate_streets
from stforecast.models.pretrained.weights import SHIPPED

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
FIGURES = ["forecast", "lower", "upper"]


def wide(table, column="forecast"):
    return table.pivot(index="timestamp", columns="sensor", values=column)


def test_it_has_the_columns_of_predict(trained, roads):
    asked = {"quantiles": [0.2], "below": 40, "above": 60, "status": True}
    found, expected = forecast(roads.frame, horizon=3, **asked), trained.predict(roads.frame, **asked)
    pd.testing.assert_series_equal(found.dtypes, expected.dtypes)
    labels = ["timestamp", "sensor", "step"]
    pd.testing.assert_frame_equal(found[labels], expected[labels])


def test_it_is_near_the_best_possible_on_counts_whose_law_is_known(counts):
    """The counts are Poisson, so no forecast errs by less than about 0.8 of the root of the mean."""
    errors, floors, covered = [], [], []
    for end in range(28 * 24, 34 * 24, 19):
        found, actual = forecast(counts[:end], horizon=24), counts[end : end + 24]
        errors.append((wide(found) - actual).abs().to_numpy())
        floors.append(0.8 * np.sqrt(actual.to_numpy()))
        covered.append((wide(found, "lower") <= actual) & (actual <= wide(found, "upper")))
    assert np.mean(errors) < 1.2 * np.mean(floors)
    assert 0.86 < np.mean(covered) < 0.94


def test_a_holiday_has_no_rush_hour(counts):
    eve = counts["2024-04-02":"2024-04-30"]  # after Easter Monday, on which these counts have one
    ordinary, holiday = (
        wide(forecast(eve, holidays=place))["e"]["2024-05-01 08:00"] for place in (None, "DE")
    )
    assert holiday < 0.6 * ordinary


@pytest.mark.parametrize("factor", [1e-3, 1.609, 1e4])
def test_the_unit_changes_nothing(counts, tiny, factor):
    own, other = (forecast(each, weights=tiny, zeros="real")[FIGURES] for each in (counts, counts * factor))
    np.testing.assert_allclose(other / factor, own, rtol=2e-3, atol=0.02)


def test_the_order_of_the_sensors_changes_nothing_and_the_roads_do(roads, tiny):
    order = np.random.default_rng(0).permutation(11)
    own = wide(forecast(roads.frame, roads.adjacency, weights=tiny))
    shuffled = forecast(roads.frame.iloc[:, order], roads.adjacency[order][:, order], weights=tiny)
    np.testing.assert_allclose(wide(shuffled), own, atol=0.01)
    assert (wide(forecast(roads.frame, weights=tiny)) - own).abs().max().max() > 0.1


def test_a_longer_horizon_begins_as_a_shorter_one(counts, tiny):
    short, long = (wide(forecast(counts, horizon=steps, weights=tiny)) for steps in (5, 48))
    np.testing.assert_allclose(long[:5], short, rtol=1e-4)
    assert long.index[-1] == counts.index[-1] + pd.Timedelta("2D")


def test_a_forecast_made_in_parts_is_the_same_and_one_too_large_is_refused(counts, tiny, monkeypatch):
    expected = forecast(counts, horizon=48, weights=tiny)
    monkeypatch.setattr("stforecast.models.pretrained.model.ROWS_AT_ONCE", 15)
    monkeypatch.setattr("stforecast.models.pretrained.network.SENSORS_AT_ONCE", 2)
    pd.testing.assert_frame_equal(forecast(counts, horizon=48, weights=tiny), expected, rtol=1e-4)
    monkeypatch.setattr("stforecast.runs.fit.zero_shot.BYTES_A_BLOCK", 10**12)
    with pytest.raises(InputError, match="Lower --horizon"):
        forecast(counts, horizon=48, weights=tiny)


def spoiled(frame, rows):
    """What follows would change the rule for zeros, the limits, the interval and the neighbours."""
    later = pd.date_range(frame.index[rows - 1], periods=3000, freq="1min", name=frame.index.name)[1:]
    noise = np.random.default_rng(0).choice([0, -1, 3, 9e4], (len(later), frame.shape[1]))
    return pd.concat([frame[:rows], pd.DataFrame(noise, later, frame.columns)])


@pytest.mark.parametrize("options", [{}, {"resample": "15min"}], ids=str)
@pytest.mark.parametrize("form", ["frame", "long", "large"])
def test_nothing_after_at_is_read(roads, tiny, large, tmp_path, form, options):
    frame = roads.frame.iloc[:, :5]
    asked = {"weights": tiny, "status": True, **options}
    expected, whole, at = forecast(frame[:700], **asked), spoiled(frame, 700), frame.index[699]
    if form == "long":
        whole = whole.melt(ignore_index=False, var_name="sensor").reset_index()
    if form == "large":
        whole.to_parquet(tmp_path / "whole.parquet")
        with large(5000):
            found = forecast(tmp_path / "whole.parquet", at=at, **asked)
    else:
        found = forecast(whole, at=at, **asked)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_rows_past_its_history_change_nothing(roads, tiny):
    index = pd.date_range(end="2024-05-01", periods=75 * 288, freq="5min")
    frame = pd.DataFrame(np.resize(roads.frame.iloc[:1000, :3], (len(index), 3)), index, list("abc"))
    expected = forecast(frame, weights=tiny)
    frame.iloc[: 3 * 288] = 7
    pd.testing.assert_frame_equal(forecast(frame, weights=tiny), expected)
    frame.iloc[: 20 * 288] += 7
    assert not forecast(frame, weights=tiny).equals(expected)


@pytest.mark.parametrize("at", ["2024-03-30 20:00", "2024-03-31 20:00", "2024-04-02 04:00"])
def test_the_rush_hour_keeps_its_time_when_the_clocks_change(counts, train_quickly, at):
    local = counts.set_axis(counts.index - pd.Timedelta(weeks=4))
    zoned = local.drop(pd.Timestamp("2024-03-31 02:00")).tz_localize("Europe/Berlin")
    run = train_quickly(zoned[:600], model="pretrained", epochs=0, horizon=44)
    for found in forecast(zoned, at=at, horizon=44), run.predict(zoned, at=at):
        busiest = wide(found)["e"].loc["2024-04-01":].idxmax()
        assert busiest.hour == 8


def test_a_detector_that_has_just_frozen_is_left_out(counts):
    frozen = counts[: 28 * 24 + 5].copy()
    frozen.iloc[-36:, 4] = 77
    found = forecast(frozen, status=True).query("sensor == 'e'")
    assert set(found["status"]) == {"suspect"}
    assert found["forecast"].max() == pytest.approx(counts["e"].max(), rel=0.15)


def test_a_sensor_that_only_ever_reads_one_value_is_forecast_that(counts):
    found = wide(forecast(counts.assign(constant=50.0, closed=0.0)))
    np.testing.assert_allclose(found[["constant", "closed"]], [[50, 0]] * 12, atol=0.01)


def test_days_after_the_last_row_it_rests_on_the_same_hours_of_those_days(counts):
    found = wide(forecast(counts[:72], at="2024-04-09 02:00"))
    np.testing.assert_allclose(found["e"], counts["e"]["2024-04-09 03:00":][:12], rtol=0.25)


def test_rows_that_are_dated_but_not_yet_filled_in_are_passed_over(counts, tiny):
    sheet = counts.reindex(pd.date_range(counts.index[0], "2024-12-31", freq="h", name="time"))
    with pytest.warns(InputWarning, match="follows its last reading"):
        pd.testing.assert_frame_equal(forecast(sheet, weights=tiny), forecast(counts, weights=tiny))


def test_few_readings_after_a_long_outage_are_warned_of(counts, tiny):
    frame = counts.copy()
    frame.iloc[100:-30] = np.nan
    with pytest.warns(InputWarning, match="under 2 days of recent readings"):
        forecast(frame, weights=tiny)


def test_a_sensor_that_stamps_its_rows_late_is_not_ahead(roads, tiny):
    long = roads.frame[:600:3].melt(ignore_index=False, var_name="sensor").reset_index()
    expected = forecast(long, weights=tiny)
    long.loc[long["sensor"] == "sim-002", "timestamp"] += pd.Timedelta("50s")
    pd.testing.assert_frame_equal(forecast(long, weights=tiny), expected)


@pytest.mark.parametrize("rows", [12, 13, 30])
def test_one_window_is_enough(roads, rows):
    found = forecast(roads.frame[:rows])
    actual, last = roads.frame[rows : rows + 12], roads.frame[:rows].ffill().iloc[-1]
    assert (wide(found) - actual).abs().mean().mean() < 1.1 * (last - actual).abs().mean().mean()
    assert (found["lower"] < found["forecast"]).all() and (found["forecast"] < found["upper"]).all()


def test_silent_sensors_and_one_with_a_wrong_clock_get_forecasts_and_say_so(counts):
    frame = counts.copy()
    frame.loc[frame.index[-400:], "d"] = frame["c"] = np.nan
    frame.loc[frame.index[-1] + pd.Timedelta("5h"), "a"] = 9
    with pytest.warns(InputWarning, match="Set aside 1 row"):
        found = forecast(frame, status=True)
    assert found["timestamp"][0] == counts.index[-1] + pd.Timedelta("1h")
    assert found["status"][:5].tolist() == ["ok", "ok", "silent", "silent", "ok"]
    np.testing.assert_allclose(wide(found)["d"], wide(forecast(counts))["d"], rtol=0.2)
    assert (
        wide(found, "lower")["c"].max()
        < counts["a"].mean()
        < counts["d"].mean()
        < wide(found, "upper")["c"].min()
    )


def test_a_code_in_the_last_row_is_no_reading(roads, tiny):
    coded, blank = roads.frame.copy(), roads.frame.copy()
    coded.iloc[-1, 0], blank.iloc[-1, 0] = 255, np.nan
    pd.testing.assert_frame_equal(forecast(coded, weights=tiny), forecast(blank, weights=tiny))


def test_counts_that_are_mostly_zero_are_forecast_nearly_as_well_as_can_be():
    index = pd.date_range("2024-04-01", periods=5 * 168, freq="h")
    expected = np.outer(np.sin(np.pi * index.hour / 24) ** 2, np.geomspace(0.2, 1.5, 150))
    sparse = pd.DataFrame(np.random.default_rng(0).poisson(expected), index).astype(float)
    found = stforecast.forecast(sparse[:-18], zeros="real")["forecast"].to_numpy()
    means, outcomes = expected[-18:-6].ravel(), np.arange(20)[:, None]
    chances = stats.poisson.pmf(outcomes, means)
    error, least = ((chances * abs(outcomes - each)).sum() for each in (found, stats.poisson.median(means)))
    assert error < 1.09 * least


def test_readings_below_zero_are_forecast_below_zero(counts):
    found = stforecast.forecast(counts[:-12] - 2000, screen=False)["forecast"] + 2000
    assert found.mean() == pytest.approx(counts[-12:].to_numpy().mean(), rel=0.15)


def test_the_intervals_of_small_counts_hold_their_zeros():
    frame = simulate_streets(seed=100, places=30, days=20, minutes=60).tables["flow"]
    frame = 0 * frame + np.random.default_rng(0).binomial(frame.fillna(0).astype(int), 1 / frame.mean())
    found, actual = forecast(frame[:-24], horizon=24, zeros="real"), frame[-24:]
    lower, upper = (wide(found, each)[frame.columns] for each in ("lower", "upper"))
    assert ((actual < lower) | (actual > upper)).to_numpy().mean() < 0.12


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame[::2], {}, "2 hours apart.*stforecast train"),
        (lambda frame: frame.set_axis(pd.date_range("2024", periods=840, freq="30s")), {}, "--resample 1min"),
        (None, {"horizon": 49}, "48 steps.*stforecast train"),
        (None, {"horizon": 0}, "horizon"),
        (lambda frame: frame[:11], {}, "11 rows, and a forecast needs 12"),
        (lambda frame: frame * np.nan, {}, "no reading|empty"),
        (None, {"at": "2020-01-01"}, "after --at"),
        (None, {"known": pd.DataFrame({"rain": [1]})}, "train --model pretrained"),
        (None, {"epochs": 3}, "trains nothing"),
        (None, {"weights": __file__}, "holds no pretrained model"),
        (None, {"weights": "absent.safetensors"}, "no such file"),
    ],
)
def test_what_it_cannot_do_is_refused(counts, change, options, message):
    with pytest.raises(InputError, match=message):
        forecast(change(counts) if change else counts, **options)


def test_damaged_weights_are_refused(counts, tiny, tmp_path):
    content = bytearray(tiny.read_bytes())
    content[-3000:-2000] = bytes(1000)
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        forecast(counts, weights=tmp_path / "bad.safetensors")


def test_the_command_writes_the_same_table_and_a_picture_and_spares_its_input(command, roads, tmp_path):
    command(
        "forecast",
        roads.csv,
        "--graph",
        roads.edges,
        "--horizon",
        5,
        "--below",
        40,
        "--out",
        tmp_path / "f.csv",
    )
    expected = stforecast.forecast(roads.csv, roads.edges, horizon=5, below=40)
    columns = [*FIGURES, "p_below"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "f.csv")[columns], expected[columns], atol=1e-3)
    command("forecast", roads.csv, "--sensor", "sim-003", "--out", tmp_path / "f.png")
    assert (tmp_path / "f.png").read_bytes()[1:4] == b"PNG"
    assert "an input of this command" in command.refused("forecast", roads.csv, "--out", roads.csv)


@pytest.mark.slow
def test_a_table_needs_neither_lightning_nor_matplotlib(roads, tmp_path):
    arguments = ["-X", "importtime", "-m", "stforecast", "forecast", roads.csv, "--out", tmp_path / "f.csv"]
    imported = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert "safetensors" in imported and "lightning" not in imported and "matplotlib" not in imported


def test_the_weights_are_small():
    assert SHIPPED.stat().st_size < 8e6


def test_a_file_of_weights_keeps_its_meaning():
    """`pinned` holds small random weights, simulated counts and their forecast. It is never rewritten."""
    folder = Path(__file__).with_name("pinned")
    options = {"horizon": 14, "holidays": "DE", "weights": folder / "tiny.safetensors"}
    found = forecast(folder / "simulated.csv", np.eye(3, k=1), **options)
    np.testing.assert_allclose(found["forecast"], np.loadtxt(folder / "medians.txt"), rtol=1e-3)
