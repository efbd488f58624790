import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from stforecast import InputError, InputWarning

WINDOW, HORIZON, SENSORS = 7, 3, 11


def by_step(frame, column="forecast"):
    return frame[column].to_numpy().reshape(HORIZON, SENSORS)


def test_the_columns_times_and_bounds(trained, roads):
    frame = trained.predict(roads.frame.tail(WINDOW))
    assert list(frame) == ["timestamp", "sensor", "step", "forecast", "lower", "upper"]
    assert (frame["timestamp"] == roads.frame.index[-1] + frame["step"] * pd.Timedelta("5min")).all()
    assert list(zip(frame["step"], frame["sensor"], strict=True)) == [
        (s, n) for s in (1, 2, 3) for n in roads.frame
    ]
    assert ((frame["lower"] < frame["forecast"]) & (frame["forecast"] < frame["upper"])).all()
    pd.testing.assert_frame_equal(trained.predict(roads.csv), frame, check_dtype=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"attention": "sdpa", "diagonal": "mask"},
        # Screening is slow to export, and does not depend on the attention.
        {"attention": "clock", "diagonal": "penalty", "config": {"model.space": "gcn"}, "screen": False},
        {"attention": "clock-causal", "screen": False},
    ],
    ids=lambda options: options["attention"],
)
def test_predict_equals_evaluation_and_onnx(options, train_quickly, roads, tmp_path):
    table = roads.frame.copy()
    table.iloc[-5:-3, 2] = table.iloc[-12:-3, 4] = np.nan
    run = train_quickly(table, graph=roads.adjacency, **options)
    recent = table.iloc[-WINDOW - HORIZON : -HORIZON]
    with pytest.warns(InputWarning, match="'sim-004'.*no reading"):
        frame = run.predict(recent)
    evaluated = run.loaded.folder.details["test.model"][
        0, -1
    ]  # the last test window's summed error at each step
    np.testing.assert_allclose(np.nansum(abs(by_step(frame) - table.tail(HORIZON)), 1), evaluated, atol=1e-3)

    run.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    calendar = np.stack([(recent.index.hour + recent.index.minute / 60) / 24, recent.index.day_of_week], -1)
    feed = {"readings": recent.to_numpy()[None, ..., None], "calendar": calendar[None]}
    outputs = session.run(
        ["forecast", "lower", "upper"], {key: np.float32(value) for key, value in feed.items()}
    )
    for column, output in zip(["forecast", "lower", "upper"], outputs, strict=True):
        np.testing.assert_allclose(output[0], by_step(frame, column), atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["sensors"]) == list(table)


def test_sensors_are_matched_by_id(trained, roads):
    recent = roads.frame.tail(WINDOW)
    other = recent.iloc[::-1, ::-1].rename(columns=str.upper).assign(stranger=5.0)
    with pytest.warns(InputWarning, match="ignored: stranger"):
        pd.testing.assert_frame_equal(trained.predict(other), trained.predict(recent))


def test_ids_that_a_spreadsheet_has_reformatted_are_matched(train_quickly, roads):
    table = roads.frame.iloc[:, :3].set_axis(["0017", "773869", "9"], axis=1)
    run = train_quickly(table)
    saved = table.set_axis(["17", "773,869", "9.0"], axis=1).iloc[:, ::-1]
    pd.testing.assert_frame_equal(run.predict(saved), run.predict(table))


def test_an_absent_sensor_is_missing_with_a_warning(trained, roads):
    recent = roads.frame.tail(WINDOW)
    with pytest.warns(InputWarning, match=r"lacks 1 .*sim-003"):
        without = trained.predict(recent.drop(columns="sim-003"))
    with pytest.warns(InputWarning, match="sim-003.*no reading"):
        pd.testing.assert_frame_equal(without, trained.predict(recent.assign(**{"sim-003": np.nan})))


def test_a_dropped_row_is_a_gap(trained, roads):
    recent = roads.frame.tail(WINDOW).copy()
    with pytest.warns(InputWarning, match="3 of 7 steps have no row"):
        dropped = trained.predict(recent.iloc[[0, 2, 5, 6]])
    recent.iloc[[1, 3, 4]] = np.nan
    pd.testing.assert_frame_equal(dropped, trained.predict(recent))


@pytest.mark.slow
def test_forecasts_keep_the_offset_and_the_local_hour(train_quickly, roads):
    naive = roads.frame.set_axis(pd.date_range("2024-06-04T17:00", periods=len(roads.frame), freq="1h"))
    local = naive.tz_localize("+05:30")
    frame = train_quickly(local).predict(local.head(WINDOW))
    assert frame["timestamp"][0].isoformat() == "2024-06-05T00:00:00+05:30"
    assert frame["forecast"].equals(train_quickly(naive).predict(naive.head(WINDOW))["forecast"])


def test_recent_readings_in_utc_are_put_on_the_clock_of_training(train_quickly, roads):
    local = roads.frame.tz_localize("America/Los_Angeles")
    run = train_quickly(local)
    with pytest.warns(InputWarning, match="converted to America/Los_Angeles"):
        pd.testing.assert_frame_equal(run.predict(local.tz_convert("UTC")), run.predict(local))


def test_utc_beside_bare_training_times_is_refused_until_a_zone_is_given(trained, roads):
    utc = roads.frame.tz_localize("Europe/Berlin").tz_convert("UTC")
    with pytest.raises(InputError, match=r"in UTC.*--timezone"):
        trained.predict(utc)
    with pytest.raises(InputError, match=r"--at is in UTC.*--timezone"):
        trained.predict(roads.frame, at=utc.index[-2])
    assert trained.predict(utc, timezone="Europe/Berlin")["forecast"].equals(
        trained.predict(roads.frame)["forecast"]
    )


def test_a_run_remembers_how_its_files_were_spelled_and_says_so(train_quickly, roads, tmp_path):
    recent, american = roads.frame.tail(WINDOW), {"date_format": "%m/%d/%Y %H:%M", "sep": ";", "decimal": ","}
    roads.frame.to_csv(tmp_path / "all.csv", **american)
    recent.to_csv(tmp_path / "one-day.csv", **american)
    recent.to_csv(tmp_path / "plain.csv")
    with pytest.warns(InputWarning, match="Read the dates as mdy"):
        run = train_quickly(tmp_path / "all.csv", decimal="comma")
    expected = run.predict(recent)
    with pytest.warns(InputWarning, match="--date-order mdy --decimal comma, as in training"):
        pd.testing.assert_frame_equal(run.predict(tmp_path / "one-day.csv"), expected)
    with pytest.warns(InputWarning, match="open is read with --decimal comma"):  # but its cells show a point
        pd.testing.assert_frame_equal(run.predict(tmp_path / "plain.csv"), expected)


def test_a_run_trained_on_a_long_table_also_reads_a_wide_one(train_quickly, roads):
    long = roads.frame.melt(ignore_index=False, var_name="where", value_name="mph").reset_index(names="when")
    run = train_quickly(long, time_column="when", sensor_column="where", value_column="mph")
    pd.testing.assert_frame_equal(run.predict(roads.frame), run.predict(long), check_dtype=False)
    with pytest.raises(InputError, match="mph"):
        run.predict(long.rename(columns={"mph": "flow"}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.tail(WINDOW - 1), "6 rows.*last 7"),
        (lambda frame: frame.add_prefix("x"), "none of its sensors"),
        (lambda frame: frame.iloc[::3], "15 ?min"),
    ],
)
def test_unusable_readings_are_refused(trained, roads, spoil, message):
    with pytest.raises(InputError, match=message):
        trained.predict(spoil(roads.frame))


def test_evaluate_scores_other_data_whole(trained, roads):
    metrics = trained.evaluate(roads.frame.tail(229 + WINDOW + HORIZON - 1), whole=True)
    assert metrics["protocol"]["windows"] == {"test": 229}
    assert metrics["test"]["model"] == trained.metrics["test"]["model"]
    assert metrics["intervals"] == trained.metrics["intervals"]
