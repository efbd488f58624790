"""Forecast distributions, on simulated readings whose noise is known."""

import numpy as np
import pandas as pd
import pytest
import torch

from stforecast import InputError, InputWarning
from stforecast.reporting.terminal import run_text

pytestmark = pytest.mark.slow

STEPS = {"train.epochs": 5, "train.steps_per_epoch": 60, "train.batch_size": 32, "train.probe": False}


@pytest.fixture(scope="module")
def speeds():
    """Six sensors that wander slowly. The first three are five times as noisy, and the last is new."""
    rng, index = np.random.default_rng(0), pd.date_range("2024-01-01", periods=3000, freq="15min")
    wander = pd.DataFrame(rng.normal(size=(3000, 6))).ewm(alpha=0.05).mean().to_numpy() * 30
    frame = pd.DataFrame(50 + wander + rng.normal(size=(3000, 6)) * [5, 5, 5, 1, 1, 1], index, list("abcdef"))
    return frame.iloc[20:].assign(f=frame["f"].iloc[2500:])


@pytest.fixture(scope="module", params=["tts", "stid"])
def run(request, speeds, train_quickly):
    with pytest.warns(InputWarning):
        return train_quickly(speeds, config=STEPS, model=request.param, unit="mph")


def forecast(run, recent, **questions):
    with pytest.warns(InputWarning, match="untrained|no reading|late"):
        frame = run.predict(recent, **questions)
    return frame.assign(width=frame["upper"] - frame["lower"])


def test_intervals_cover_their_level_and_are_wider_where_readings_are_noisier(run, speeds):
    assert run.metrics["intervals"]["overall"]["coverage"] == pytest.approx(0.9, abs=0.035)
    width = forecast(run, speeds).groupby("sensor")["width"].mean()
    assert width[[*"abc"]].min() > 1.3 * width[[*"de"]].max()
    assert width["f"] > width[[*"de"]].max()


def test_a_late_sensor_gets_a_wider_interval_and_a_silent_one_wider_still(run, speeds):
    widths = []
    for blank in 0, 4, 7:
        recent = speeds.tail(7).copy()
        recent.iloc[7 - blank :, 3] = np.nan
        widths.append(forecast(run, recent).query("sensor == 'd' and step == 1")["width"].item())
    assert 1.2 * widths[0] < widths[1] < widths[2]


def test_quantiles_and_chances_agree(run, speeds):
    frame = forecast(run, speeds, quantiles=[0.05, 0.123, 0.5, 0.95], status=True)
    assert list(frame)[6:-1] == ["q0.05", "q0.123", "q0.5", "q0.95", "status"]
    assert (frame[["q0.05", "q0.5", "q0.95"]].to_numpy() == frame[["lower", "forecast", "upper"]]).all(
        axis=None
    )
    limit = frame["q0.123"][4]
    chances = forecast(run, speeds, below=limit, above=limit)
    assert chances["p_below"][4] == pytest.approx(0.123, abs=1e-4)
    np.testing.assert_allclose(chances["p_below"] + chances["p_above"], 1, atol=1e-6)


@pytest.mark.parametrize(
    "question", [{"quantiles": [90]}, {"quantiles": "0.1,high"}, {"quantiles": 0}, {"below": float("nan")}]
)
def test_a_meaningless_question_is_refused(trained, roads, question):
    with pytest.raises(InputError, match=f"--{next(iter(question))}"):
        trained.predict(roads.frame, **question)


def test_the_command_writes_the_odds(trained, roads, command, tmp_path):
    out = tmp_path / "odds.csv"
    command("predict", trained.path, roads.csv, "--out", out, "--quantiles", "0.1, .9", "--below", 35)
    expected = trained.predict(roads.csv, quantiles=[0.1, 0.9], below=35).iloc[:, 3:]
    pd.testing.assert_frame_equal(pd.read_csv(out).iloc[:, 3:], expected, check_dtype=False, atol=1e-3)


def test_an_ensemble_forecasts_the_mean_of_members_that_differ(train_quickly, roads):
    run = train_quickly(config={"train.members": 2})
    x = run.loaded.forecaster.tensor_form(run.loaded.tables.sample.map(torch.tensor))
    first, second = (member(x).detach() for member in run.model.members)
    assert (first - second).abs().mean() > 0.01
    np.testing.assert_allclose(run.model(x).detach(), (first + second) / 2, atol=1e-5)


@pytest.mark.parametrize("model", ["tts", "stid", "graph-wavenet"])
def test_several_targets_are_each_forecast_and_scored_in_their_own_units(model, train_quickly, roads):
    long = roads.frame.melt(ignore_index=False, var_name="sensor", value_name="speed").reset_index()
    long["flow"] = 9000 - 50 * long["speed"]
    run = train_quickly(long, model=model, value_column=["flow", "speed"], unit="veh/h+mph")
    flow, speed = (run.metrics["targets"][name] for name in ("flow", "speed"))
    naive = [each["test"]["last_value"]["overall"]["mae"] for each in (flow, speed)]
    assert naive[0] == pytest.approx(50 * naive[1], rel=1e-3)
    assert run.metrics["test"] == flow["test"] and "jams" in speed and "jams" not in flow
    assert f" for flow, {speed['val']['model']['overall']['mae']:.3f} for speed." in run_text(
        run.loaded.folder
    )

    frame = run.predict(long[long["timestamp"] < roads.frame.index[-3]])
    actual = long.melt(["timestamp", "sensor"], var_name="channel")
    errors = frame.merge(actual).eval("error = abs(forecast - value)").groupby("channel")["error"]
    assert errors.mean()["speed"] < 15 < errors.mean()["flow"] < 750
    summed = run.loaded.folder.details["test.model"][
        0, -1
    ].sum()  # of the first target, in the last test window
    assert errors.sum()["flow"] == pytest.approx(summed, rel=1e-4)
