"""Training, `predict`, `evaluate` and ONNX take raw readings in one way."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from counts import as_long, collapsing, quiet_nights

from stforecast import InputError, InputWarning

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::stforecast.InputWarning")]
WINDOW, HORIZON = 7, 3
NUMBERS = ["forecast", "lower", "upper"]


@pytest.fixture(scope="module")
def counted(train_quickly):
    return train_quickly(quiet_nights(), config={"train.steps_per_epoch": 60})


def exported(run, folder):
    run.export(folder / "run.onnx")
    session = onnxruntime.InferenceSession(folder / "run.onnx")

    def forecast(frame):
        times = frame.index[-WINDOW:]
        calendar = np.stack([(times.hour + times.minute / 60) / 24, times.day_of_week], -1)
        feed = {
            "readings": frame.to_numpy("float32")[None, :, :, None],
            "calendar": np.float32(calendar[None]),
        }
        return np.reshape(session.run(None, feed), (3, -1)).T

    return forecast, {
        key: json.loads(each) for key, each in session.get_modelmeta().custom_metadata_map.items()
    }


@pytest.fixture(scope="module")
def counted_in_onnx(counted, tmp_path_factory):
    return exported(counted, tmp_path_factory.mktemp("onnx"))[0]


def with_last(frame, rows, value, sensor=0):
    frame = frame.copy()
    frame.iloc[-rows:, sensor] = value
    return frame


def test_counts_need_no_flag(counted):
    assert counted.metrics["protocol"]["zeros"] == "real" and counted.metrics["zero_targets"] > 100
    night = counted.predict(quiet_nights()[:"2024-01-11 02:00"], below=0.5, status=True)
    assert night["forecast"].max() < 0.8 and set(night["status"]) == {"ok"}


def test_a_dead_counter_is_forecast_as_a_blank_one(counted):
    frame = quiet_nights()[:"2024-01-11 14:00"]
    dead = counted.predict(with_last(frame, 10, 0), status=True)
    pd.testing.assert_frame_equal(dead[NUMBERS], counted.predict(with_last(frame, 10, np.nan))[NUMBERS])
    assert dead["status"][:3].tolist() == ["suspect", "ok", "ok"]
    assert not counted.predict(with_last(frame, 10, 0), screen=False)[NUMBERS].equals(dead[NUMBERS])


@pytest.mark.parametrize("gap", [False, True])
def test_a_frozen_sensor_is_forecast_as_a_blank_one(trained, roads, gap):
    frozen = with_last(roads.frame, 14, 31.5)
    if gap:
        frozen.iloc[-5, 0] = np.nan
    with pytest.warns(InputWarning, match="has not changed"):
        found = trained.predict(frozen, status=True)
    pd.testing.assert_frame_equal(
        found[NUMBERS], trained.predict(with_last(roads.frame, 14, np.nan))[NUMBERS]
    )
    assert found["status"][0] == "suspect"


def test_evaluate_scores_the_forecasts_that_predict_gave(counted):
    frame = quiet_nights()["2024-01-10 09:00":"2024-01-10 17:00"].copy()
    frame.iloc[10:20, 0] = 0
    frame.iloc[12:24, 1] = 41
    truth = frame.copy()
    truth.iloc[10:20, 0] = np.nan
    errors = [
        counted.predict(frame[:end])["forecast"].to_numpy() - truth[end : end + HORIZON].to_numpy().ravel()
        for end in range(WINDOW, len(frame) - HORIZON + 1)
    ]
    mae = counted.evaluate(frame, whole=True)["test"]["model"]["overall"]["mae"]
    assert mae == pytest.approx(np.nanmean(np.abs(errors)), rel=1e-5)


def test_onnx_screens_speeds_as_predict_does(trained, roads, tmp_path):
    forecast, described = exported(trained, tmp_path)
    clean = forecast(roads.frame.tail(WINDOW))
    for rows, value in (1, 255), (1, -1), (2, 0), (1, 1e9), (14, 31.5), (9, 31.5):
        for given in WINDOW, described["rows"], 500:
            frame = with_last(roads.frame, rows, value).tail(given)
            np.testing.assert_allclose(forecast(frame), trained.predict(frame)[NUMBERS], atol=2e-3)
            assert not np.allclose(forecast(frame), clean, atol=0.01)


def test_onnx_tells_a_dead_counter_from_a_quiet_night_as_predict_does(counted, counted_in_onnx):
    for end in pd.date_range("2024-01-11", periods=24, freq="1h"):
        for rows in 2, 6, 30:
            frame = with_last(quiet_nights()[:end], rows, 0)
            np.testing.assert_allclose(counted_in_onnx(frame), counted.predict(frame)[NUMBERS], atol=2e-3)


def test_onnx_tells_a_dead_counter_from_light_traffic_as_predict_does(counted, counted_in_onnx):
    for end in pd.date_range("2024-01-13 08:00", "2024-01-18", freq="13h"):
        for rows in 8, 120, 200:
            frame = with_last(collapsing()[:end], rows, 0)
            np.testing.assert_allclose(counted_in_onnx(frame), counted.predict(frame)[NUMBERS], atol=2e-3)
    light = with_last(collapsing()[:"2024-01-17 14:00"], 8, 0)
    assert counted.predict(light, status=True)["status"][0] == "ok"


@pytest.mark.parametrize("code", [-1, 255])
def test_a_forecast_from_means_leaves_out_a_code_and_says_so(train_quickly, roads, code):
    run = train_quickly(roads.frame, resample="15min")
    found = run.predict(with_last(roads.frame, 1, code), status=True)
    pd.testing.assert_frame_equal(found[NUMBERS], run.predict(with_last(roads.frame, 1, np.nan))[NUMBERS])
    assert found["status"][0] == "suspect"


def test_each_target_has_its_own_rule(train_quickly):
    flows = quiet_nights(4)
    speeds = (60 + np.random.default_rng(0).normal(size=flows.shape)) * (flows > 0)
    table = as_long(flows, "flow").assign(speed=as_long(speeds, "speed")["speed"])
    run = train_quickly(table, value_column=["flow", "speed"])
    whole = run.evaluate(table, whole=True)["targets"]
    assert whole["flow"]["zero_targets"] > 0 == whole["speed"]["zero_targets"]
    empty_road = run.predict(table[table["timestamp"] <= "2024-01-03 04:00"], status=True)
    assert set(empty_road["status"]) == {"ok"}


def test_an_update_keeps_the_rule_of_its_run(counted, train_quickly, tmp_path):
    frame = quiet_nights(24)
    frame.loc["2024-01-23 09:00":"2024-01-23 16:45", "b"] = 0
    keeping = train_quickly(quiet_nights(), zeros="real")
    counts = [
        sum(run.update(frame, tmp_path / name, progress=False).metrics["sensors"]["count"])
        for name, run in {"auto": counted, "real": keeping}.items()
    ]
    assert counts[1] - counts[0] == 32 * HORIZON


@pytest.mark.parametrize("name", ["flow", "Volume", "occupancy"])
def test_another_measure_is_refused_for_a_run_of_speeds(trained, roads, name):
    with pytest.raises(InputError, match=f"gives '{name}', and the run reads speeds"):
        trained.predict(as_long(roads.frame.tail(20), name))
    trained.predict(as_long(roads.frame.tail(20), "speed"))


def test_speeds_are_refused_for_a_run_of_counts(counted):
    with pytest.raises(InputError, match="gives 'speed', and the run reads counts"):
        counted.predict(as_long(quiet_nights(), "speed"))
    counted.predict(as_long(quiet_nights(), "count"))


@pytest.mark.parametrize(("name", "top"), [("value", 1), ("occupancy", 1), ("occupancy", 100)])
def test_no_occupancy_is_forecast_above_its_ceiling(train_quickly, name, top):
    noise = np.random.default_rng(0).normal(0, 0.2, quiet_nights(4).shape)
    frame = (top * (quiet_nights(4) / 45 + noise).clip(0, 0.999))[:"2024-01-04 14:00"]
    run = train_quickly(as_long(frame, name))
    found = run.predict(as_long(frame, name), quantiles=[0.9999], above=top, below=1.001 * top)
    assert found["upper"].max() == found["q0.9999"].max() == top
    assert set(found["p_above"]) == {0} and set(found["p_below"]) == {1}


@pytest.fixture(scope="module")
def at_an_offset(train_quickly, roads):
    return train_quickly(roads.frame.tz_localize("-08:00"))


@pytest.mark.parametrize("zone", ["UTC", "+01:00", "-07:00", "Europe/Paris", "America/Los_Angeles"])
def test_the_same_instants_give_the_same_forecast(at_an_offset, roads, zone):
    local = roads.frame.tz_localize("-08:00")
    expected = at_an_offset.predict(local)
    found = at_an_offset.predict(local.tz_convert(zone))
    pd.testing.assert_frame_equal(found[NUMBERS], expected[NUMBERS])
    earlier = at_an_offset.predict(roads.frame, at=local.index[-9].tz_convert(zone))
    pd.testing.assert_frame_equal(earlier[NUMBERS], at_an_offset.predict(local[:-8])[NUMBERS])


def test_summer_time_is_the_roads_own_clock(at_an_offset, roads):
    summer = roads.frame.shift(26 * 7, freq="D")
    found = at_an_offset.predict(summer.tz_localize("-07:00"))
    pd.testing.assert_frame_equal(found[NUMBERS], at_an_offset.predict(roads.frame)[NUMBERS])


def test_means_are_taken_over_the_roads_own_steps(train_quickly, roads):
    local = roads.frame.tz_localize("+05:30")
    run = train_quickly(local, resample="1h")
    pd.testing.assert_frame_equal(run.predict(local.tz_convert("UTC")), run.predict(local))


def test_a_counter_that_died_by_day_is_still_dead_in_the_quiet_night(counted):
    frame = quiet_nights()[:"2024-01-11 04:45"]
    dead, blank = (counted.predict(with_last(frame, 40, value)) for value in (0, np.nan))
    pd.testing.assert_frame_equal(dead, blank)
    assert not counted.predict(frame).equals(blank)


def test_times_under_a_heading_that_says_utc_are_converted_or_refused(at_an_offset, trained, roads):
    local = roads.frame.tz_localize("-08:00")
    headed = local.tz_convert("UTC").tz_localize(None).rename_axis("time_utc").reset_index()
    pd.testing.assert_frame_equal(at_an_offset.predict(headed), at_an_offset.predict(local))
    with pytest.raises(InputError, match="--timezone"):
        trained.predict(headed)


def test_a_unit_says_what_is_measured(train_quickly, roads):
    noise = np.random.default_rng(0).normal(25, 9, roads.frame.shape)
    restless = pd.DataFrame(noise.clip(2, 60).round(), roads.frame.index, roads.frame.columns)
    run = train_quickly(restless, unit="km/h")
    blank = run.predict(with_last(restless, 3, np.nan))
    for value in 0, 180:
        pd.testing.assert_frame_equal(run.predict(with_last(restless, 3, value)), blank)
    assert train_quickly(roads.frame, unit="veh/h").metrics["protocol"]["zeros"] == "real"


def test_flows_are_refused_for_speeds_that_are_hours_apart(train_quickly, roads):
    speeds = roads.frame.set_axis(pd.date_range("2024", periods=len(roads.frame), freq="2h", name="time"))
    with pytest.raises(InputError, match="reads speeds"):
        train_quickly(speeds).predict(as_long(speeds * 8, "flow"))
