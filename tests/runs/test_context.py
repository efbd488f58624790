"""History, holidays and inputs known ahead, on simulated counts that depend on each in a known way."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import stforecast
from stforecast import InputError, InputWarning

pytestmark = pytest.mark.slow

WINDOW, HORIZON = 5, 8
RECIPE = {"protocol.window": WINDOW, "protocol.horizon": HORIZON, "train.steps_per_epoch": 70}
RECIPE |= {"train.batch_size": 32, "model.graph_layers": 1, "train.probe": False}


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    """Rain halves the counts, as does a holiday. The last sensor's level triples after training."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("city")
    index = pd.date_range("2024-01-01", periods=24 * 140, freq="1h", name="time")

    class City:
        weather = pd.DataFrame({"rain": (rng.random(len(index)) < 0.2).astype(float)}, index)
        days_off = index.normalize().unique()[3::9]
        daily = 110 - 100 * np.cos(index.hour.to_numpy() / 24 * 2 * np.pi)
        mean = daily * (1 - weather["rain"].to_numpy() / 2) * (1 - index.normalize().isin(days_off) / 2)
        level = np.ones((len(index), 3)) * [1, 2, 1]
        level[24 * 100 :, 2] = 3
        counts = pd.DataFrame(rng.poisson(mean[:, None] * level), index, list("abc"), float)
        holidays, known = folder / "holidays.csv", folder / "weather.csv"

    City.holidays.write_text("date\n" + "".join(f"{day:%Y-%m-%d}\n" for day in City.days_off))
    City.weather.to_csv(City.known)
    return City


@pytest.fixture(scope="module")
def run(city, train_quickly):
    return train_quickly(city.counts, config=RECIPE, zeros="real", holidays=city.holidays, known=city.known)


def test_the_context_lowers_the_error_where_it_should(run, city, train_quickly):
    plain = train_quickly(city.counts, config=RECIPE, zeros="real", history="none").metrics
    metrics = run.metrics
    assert metrics["protocol"] == plain["protocol"] | {"history": 28 * 24}
    assert metrics["test"]["week_ago"] == plain["test"]["week_ago"]
    assert metrics["test"]["model"]["overall"]["mae"] < 0.5 * plain["test"]["model"]["overall"]["mae"]
    assert metrics["holidays"]["model"]["mae"] < 0.3 * metrics["holidays"]["week_ago"]["mae"]
    quiet, _, tripled = metrics["breakdown"]["sensor"]
    assert tripled < 4 * quiet


def test_predict_equals_evaluation_and_onnx(run, city, tmp_path):
    recent, run = city.counts.iloc[:-HORIZON], stforecast.load(run.path)
    frame = run.predict(recent, known=city.weather, quantiles=[0.003, 0.3])
    errors = abs(frame["forecast"].to_numpy().reshape(HORIZON, 3) - city.counts.tail(HORIZON))
    np.testing.assert_allclose(errors.sum(axis=1), run.loaded.folder.details["test.model"][0, -1], atol=1e-2)
    assert run.evaluate(city.counts, known=city.known)["test"] == run.metrics["test"]

    run.export(tmp_path / "city.onnx", quantiles=[0.003, 0.3])
    session, times = onnxruntime.InferenceSession(tmp_path / "city.onnx"), recent.index[-WINDOW:]
    feed = {
        "readings": recent.to_numpy()[..., None],
        "calendar": np.stack([times.hour / 24, times.day_of_week], -1),
        "date": (times - pd.Timestamp(0)).days,
        "known": city.weather.tail(WINDOW + HORIZON).to_numpy()[:, None],
    }
    median, _, _, quantiles = session.run(None, {key: np.float32(each)[None] for key, each in feed.items()})
    np.testing.assert_allclose(median.ravel(), frame["forecast"], atol=0.02)
    np.testing.assert_allclose(quantiles.reshape(-1, 2), frame[["q0.003", "q0.3"]], atol=0.02)
    assert json.loads(session.get_modelmeta().custom_metadata_map["known"]) == ["rain"]


def test_less_history_still_forecasts_with_a_note(run, city):
    recent, actual = city.counts.iloc[:-12], city.counts.iloc[-12:-4, :2]
    with pytest.warns(InputWarning, match="reads 28 days of history"):
        frame = run.predict(recent.tail(WINDOW), known=city.known)
    found = frame.pivot(index="timestamp", columns="sensor", values="forecast")[["a", "b"]]
    assert abs(found.to_numpy() - actual.to_numpy()).mean() < 0.3 * actual.to_numpy().mean()


@pytest.mark.parametrize("cached", [False, True])
def test_a_file_of_the_latest_readings_gets_its_history_from_the_runs_own(
    cached, city, train_quickly, tmp_path, request
):
    if cached:
        request.getfixturevalue("large")
    own, latest = tmp_path / "counts.parquet", tmp_path / "latest.parquet"
    city.counts.to_parquet(own)
    run = train_quickly(own, config=RECIPE, zeros="real", known=city.known)
    rows = run.metrics["protocol"]["windows"]["test"] + WINDOW + HORIZON - 1
    city.counts.tail(rows).to_parquet(latest)
    assert run.evaluate(latest, whole=True, known=city.weather.tail(rows))["test"] == run.metrics["test"]

    own.unlink()
    with pytest.warns(InputWarning, match="reads 28 days of history, and the first forecast has 0.21"):
        assert run.evaluate(latest, whole=True, known=city.known)["test"] != run.metrics["test"]


def test_later_readings_play_no_part(run, city):
    at, changed = city.counts.index[-30], city.counts.copy()
    changed.iloc[-29:] += 40
    expected = run.predict(city.counts.loc[:at], known=city.known)
    pd.testing.assert_frame_equal(run.predict(changed, known=city.known, at=at), expected)


def test_known_inputs_must_cover_the_horizon(run, city):
    with pytest.raises(InputError, match=r"do not cover the horizon: 'rain'.*2024-05-20 00:00"):
        run.predict(city.counts.iloc[:-3], known=city.known)
    with pytest.raises(InputError, match=r"trained with 'rain' known ahead.*--known"):
        run.predict(city.counts)


@pytest.mark.parametrize(
    ("spoil", "doubt"),
    [
        (lambda rain: rain + 280, "far outside its range"),
        (lambda rain: rain.tail(HORIZON), "recent past"),
    ],
)
def test_doubtful_known_inputs_are_named(run, city, spoil, doubt):
    with pytest.warns(InputWarning, match=f"'rain'.*{doubt}"):
        run.predict(city.counts.iloc[:-HORIZON], known=spoil(city.weather))


def test_an_offset_that_cannot_be_obeyed_is_named(run, city):
    with pytest.warns(InputWarning, match="its offset is ignored"):
        run.predict(city.counts, known=city.known, at="2024-05-01T08:00+02:00")


def test_evaluate_notices_that_the_known_inputs_changed(city, train_quickly, tmp_path):
    city.counts.iloc[:480].to_csv(tmp_path / "counts.csv")
    city.weather.to_csv(tmp_path / "rain.csv")
    run = train_quickly(tmp_path / "counts.csv", zeros="real", known=tmp_path / "rain.csv")
    assert run.evaluate()["test"] == run.metrics["test"]
    (1 - city.weather).to_csv(tmp_path / "rain.csv")
    with pytest.warns(InputWarning, match="or its known inputs, is not at hand"):
        assert run.evaluate()["test"] == run.metrics["test"]


def test_the_table_of_known_inputs_is_never_written_over(run, city, command, tmp_path):
    city.counts.to_csv(tmp_path / "recent.csv")
    message = command.refused("predict", run.path, tmp_path / "recent.csv", "--out", city.known)
    assert "what the run was trained on" in message


def test_known_columns_may_stand_in_the_data(city, train_quickly):
    table = city.counts.join(city.weather).iloc[: 24 * 30]
    options = {"zeros": "real", "probe": False}
    inside = train_quickly(table, known_columns=["rain"], **options)
    apart = train_quickly(table[[*"abc"]], known=city.weather, **options)
    assert inside.sensors == ("a", "b", "c") and inside.metrics == apart.metrics
    ahead = table.copy()
    ahead.iloc[-3:, :3] = np.nan
    expected = apart.predict(table[[*"abc"]].iloc[:-3], known=city.weather)
    pd.testing.assert_frame_equal(inside.predict(ahead, at=table.index[-4]), expected)
    pd.testing.assert_frame_equal(inside.predict(ahead), expected)


@pytest.mark.parametrize("attention", ["sdpa", "clock", "clock-causal"])
def test_the_steps_ahead_query_the_past_with_any_attention(attention, city, train_quickly):
    options = {"attention": attention, "diagonal": "mask", "history": "2d", "probe": False}
    run = train_quickly(city.counts.iloc[:480], zeros="real", **options)
    layers = run.probe().layers
    assert [layer.name for layer in layers] == ["temporal.0", "context.block"]
    assert not layers[1].attention.diagonal().any()


def test_a_subdivision_has_holidays_that_its_country_lacks(city, train_quickly):
    def days(code):
        run = train_quickly(city.counts.iloc[:480], zeros="real", holidays=code)
        return {str(day) for each in run.loaded.record.context.holidays.values() for day in each}

    assert {"2024-05-30", "2024-11-01"} <= days("de-nw") - days("DE")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"holidays": "XX"}, "no country"),
        ({"holidays": "DE-XY"}, "no subdivision XY.*NW"),
        ({"holidays": "Germany's"}, "no such file"),
        ({"holidays": "US", "model": "stid"}, "--holidays has no effect on stid"),
    ],
)
def test_an_unusable_context_is_refused(options, cause, train_quickly):
    with pytest.raises(InputError, match=cause):
        train_quickly(**options)
