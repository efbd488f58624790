"""`score` of intervals, quantiles and jams, from arrays and from tables."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from stforecast.data.batch import LEVELS
from stforecast.evaluation.saved.scorer import score_saved
from stforecast.reporting.forecasts import forecast_writer

RNG = np.random.default_rng(0)
MEAN = RNG.uniform(30, 70, (40, 3, 7))
TARGET = MEAN + RNG.normal(0, 4, MEAN.shape)
TIMES = pd.date_range("2024-03-04 07:00", periods=30, freq="5min", name="timestamp")
READINGS = pd.DataFrame(RNG.uniform(10, 70, (30, 2)).round(1), TIMES, ["007", "=a"])


@pytest.fixture
def scored(command):
    def scored(*arguments):
        result = command("score", *arguments, "--json")
        return json.loads(result.stdout), result.stderr

    return scored


@pytest.fixture
def save(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "saved.npz", **{"prediction": MEAN, "target": TARGET} | arrays)
        return tmp_path / "saved.npz"

    return save


def by_hand(lower, upper, target, alpha=0.1):
    """Gneiting and Raftery (2007), equation 43."""
    scores = [
        u - low + (2 / alpha * (low - y) if y < low else 2 / alpha * (y - u) if y > u else 0)
        for low, u, y in zip(*map(np.ravel, (lower, upper, target)), strict=True)
        if y > 0
    ]
    return sum(scores) / len(scores)


def normal(levels, scale=4):
    return {f"q{level}": MEAN + scale * norm.ppf(level) for level in levels}


def test_the_interval_score_and_coverage_follow_their_formulas(scored, save):
    target, lower, upper = TARGET.copy(), MEAN - 3, MEAN + 5
    target[0], target[1, 1] = np.nan, 0
    intervals = scored(save(target=target, lower=lower, upper=upper))[0]["intervals"]
    covered = ((lower <= target) & (target <= upper))[target > 0].mean()
    expected = {"coverage": covered, "width": 8, "interval_score": by_hand(lower, upper, target)}
    assert intervals["overall"] == pytest.approx(expected)
    assert intervals["interval_score"][1] == pytest.approx(by_hand(lower[:, 1], upper[:, 1], target[:, 1]))


@pytest.mark.parametrize(("levels", "within"), [(LEVELS, 0.02), (np.arange(1, 100) / 100, 0.002)])
def test_crps_is_near_that_of_the_normal_distribution(scored, save, levels, within):
    intervals = scored(save(**normal(levels)))[0]["intervals"]
    z = (TARGET - MEAN) / 4
    exact = 4 * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    assert intervals["overall"]["crps"] == pytest.approx(exact.mean(), rel=within)
    assert intervals["reliability"]["observed"] == pytest.approx([(z < norm.ppf(at)).mean() for at in levels])


def test_deciles_are_scored_as_the_80_percent_interval_that_they_are(scored, save, command, tmp_path):
    deciles = normal(np.arange(1, 10) / 10)
    scores, notes = scored(save(**deciles), "--out", tmp_path / "scores.md")
    assert scores["intervals"]["level"] == 0.8 and "its 80% interval" in notes
    expected = by_hand(deciles["q0.1"], deciles["q0.9"], TARGET, alpha=0.2)
    assert scores["intervals"]["overall"]["interval_score"] == pytest.approx(expected)
    page = (tmp_path / "scores.md").read_text()
    assert "should hold 80%" in page and "plus 10 times" in page and "90%" not in page.partition("CRPS")[2]


def test_a_few_crossed_quantiles_are_sorted(scored, save):
    lower, upper = MEAN - 3, MEAN + 5
    expected = by_hand(lower, upper, TARGET)
    lower[0], upper[0] = upper[0].copy(), lower[0].copy()
    scores, notes = scored(save(lower=lower, upper=upper))
    assert scores["intervals"]["overall"]["interval_score"] == pytest.approx(expected)
    assert "crossed quantiles of 21 forecasts" in notes


def test_jams_and_regimes_of_a_case_counted_by_hand(scored, save):
    # One sensor reads 60, 60, 20, 20, 60, and each window forecasts two steps from one step later.
    target = np.array([[60, 60], [60, 20], [20, 20], [20, 60]])[..., None]
    chance = np.array([[0, 0], [0.4, 0.5], [0.1, 0.9], [1, 0.5]])[..., None]
    flat = np.full(target.shape, 50)
    arrays = {"target": target, "prediction": flat, "lower": flat - 5, "upper": flat + 15, "p_below": chance}
    scores, _ = scored(save(**arrays), "--below", 35)
    assert scores["jams"]["overall"] == pytest.approx(
        {
            "brier": (0.16 + 0.25 + 0.81 + 0.01 + 0.25) / 8,
            "onset_brier": (0.16 + 0.25 + 0.81 + 0.01) / 4,
            "onset_rate": 3 / 4,
            "caught": 2 / 3,
            "precision": 2 / 3,
        }
    )
    regimes = {
        name: (each["share"], each["coverage"]) for name, each in scores["intervals"]["regimes"].items()
    }
    assert regimes == {"free_flow": (4 / 8, 1 / 4), "congested": (2 / 8, 1 / 2), "jam_onset": (3 / 8, 0)}
    shuffled = {name: each[[2, 0, 3, 1]] for name, each in arrays.items()}
    unordered, notes = scored(save(**shuffled), "--below", 35)
    assert not unordered["intervals"]["regimes"] and "Save it as 'last'" in notes
    told, _ = scored(save(**shuffled, last=np.array([[60], [np.nan], [20], [60]])), "--below", 35)
    assert told["jams"]["overall"] == pytest.approx(scores["jams"]["overall"])


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        ({"lower": MEAN}, [], "only one of lower and upper"),
        ({"lower": MEAN + 1, "upper": MEAN - 1}, [], "Check their names"),
        ({"lower": MEAN[:, :2], "upper": MEAN}, [], "'lower' is (40, 2, 7)"),
        ({"lower": MEAN * np.nan, "upper": MEAN}, [], "'lower' holds forecasts that are not finite"),
        ({"lower": MEAN - 1, "upper": MEAN, "q0.05": MEAN - 2}, [], "lower differs from q0.05"),
        ({"q0.1": MEAN, "0.10": MEAN}, [], "the same quantile"),
        ({"last": MEAN}, [], "[window, sensor]"),
        ({}, ["--below", 35], "it has no interval"),
        ({"lower": MEAN, "upper": MEAN, "p_below": MEAN}, ["--below", 35], "not a percentage"),
        ({}, ["--below", "nan"], "not a speed"),
        ({}, ["--data", "speeds.csv"], "holds its own targets"),
        ({}, ["--channel", "flow"], "Leave out --channel"),
    ],
)
def test_bad_odds_are_refused_with_their_cause(command, save, arrays, flags, cause):
    assert cause in command.refused("score", save(**arrays), *flags)


def forecasts(origins=(4, 5, 20)):
    """As `predict` writes them, each too high by its step."""
    rows = [
        (TIMES[origin + step], sensor, step, READINGS[sensor].iloc[origin + step] + step)
        for origin in origins
        for step in (1, 2, 3)
        for sensor in READINGS
    ]
    frame = pd.DataFrame(rows, columns=["timestamp", "sensor", "step", "forecast"])
    return frame.assign(lower=frame["forecast"] - 2.5, upper=frame["forecast"] + 1)


@pytest.fixture
def readings(tmp_path):
    READINGS.to_csv(tmp_path / "speeds.csv")
    return tmp_path / "speeds.csv"


@pytest.mark.parametrize(
    "saved", ["csv", "tsv", "xlsx", "json", "parquet", "folder", "joined", "german", "zoned"]
)
def test_a_table_is_matched_with_its_readings_however_it_is_saved(scored, readings, tmp_path, saved):
    path, frame = tmp_path / "forecast.csv", forecasts().sample(frac=1, random_state=0)
    if saved == "folder":
        for origin in 4, 5, 20:
            forecast_writer((path := tmp_path / "forecasts") / f"{origin}.csv")(forecasts([origin]))
    elif saved == "joined":
        path.write_text("".join(forecasts([origin]).to_csv(index=False) for origin in (4, 5, 20)))
    elif saved == "german":
        frame.assign(sensor=frame["sensor"].str.lstrip("0")).to_csv(
            path, sep=";", decimal=",", encoding="utf-16"
        )
    elif saved == "zoned":
        frame.assign(timestamp=frame["timestamp"].dt.tz_localize("Europe/Paris")).to_csv(path, index=False)
    else:
        forecast_writer(path := path.with_suffix(f".{saved}"))(frame)
    scores, _ = scored(path, "--data", readings, "--below", 35)
    assert scores["mae"] == pytest.approx([1, 2, 3], abs=1e-4)
    assert scores["intervals"]["interval_score"] == pytest.approx([3.5, 3.5, 3.5 + 20 * 0.5], abs=1e-3)
    congested = (READINGS.iloc[[4, 5, 20]] < 35).to_numpy().mean()
    assert 0 < congested == pytest.approx(scores["intervals"]["regimes"]["congested"]["share"])


def test_another_tools_table_with_its_own_targets(scored, tmp_path):
    frame = pd.DataFrame(
        {"item_id": "a", "ds": TIMES[:3], "step": [1, 1, 3], "y": [10, np.nan, 30], "0.5": [12, 5, 26]}
    )
    frame.assign(**{"0.05": [11, 4, 20], "0.95": [13, 6, 40], "model": "x"}).to_csv(
        path := tmp_path / "x.csv"
    )
    scores, notes = scored(path)
    assert scores["mae"] == [2, None, 4] and scores["intervals"]["interval_score"] == pytest.approx(
        [22, None, 20]
    )
    assert "1 NaN targets" in notes and "Did not use: model" in notes


def test_a_channel_is_scored_against_the_readings_of_its_name(command, scored, readings, tmp_path):
    both = pd.concat([forecasts().assign(channel="flow"), forecasts().assign(channel="speed")])
    both.to_csv(path := tmp_path / "forecast.csv", index=False)
    long = READINGS.rename_axis(columns="sensor").stack().rename("speed").to_frame()
    long.assign(occupancy=0.5).iloc[:, ::-1].to_csv(tmp_path / "long.csv")
    long.to_csv(tmp_path / "speed.csv")
    for data in readings, tmp_path / "long.csv":
        assert scored(path, "--data", data, "--channel", "Speed")[0]["mae"] == pytest.approx(
            [1, 2, 3], abs=1e-4
        )
    assert "'flow'" in command.refused("score", path, "--data", tmp_path / "speed.csv", "--channel", "flow")
    assert "It has 'flow', 'speed'" in command.refused("score", path, "--data", readings, "--channel", "cars")


def test_what_the_readings_lack_is_left_out_and_named(scored, tmp_path):
    forecasts().to_csv(path := tmp_path / "forecast.csv", index=False)
    READINGS[:23][["=a"]].assign(other=1).to_csv(tmp_path / "speeds.csv")
    scores, notes = scored(path, "--data", tmp_path / "speeds.csv")
    assert scores["overall"]["mae"] == pytest.approx((3 * 1 + 3 * 2 + 2 * 3) / 8, abs=1e-4)
    assert "lacks the sensors '007'" in notes and "the time of 2 forecasts" in notes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.drop(columns="step"), "no column 'step'"),
        (lambda frame: frame.drop(columns="forecast"), "no column 'forecast'"),
        (lambda frame: frame.rename(columns={"timestamp": "issue time"}), "no column 'timestamp'"),
        (lambda frame: frame.assign(step=frame["step"] - 1), "row 2, column 'step'"),
        (lambda frame: frame.assign(upper=frame["upper"].shift()), "row 2, column 'upper'"),
        (lambda frame: frame.assign(target=1), "it has a column of targets"),
        (lambda frame: pd.concat([frame, frame]), "two forecasts"),
        (lambda frame: frame.assign(sensor=frame["sensor"] + "x"), "none of its sensors"),
        (
            lambda frame: frame.assign(timestamp=frame["timestamp"] + pd.Timedelta(days=1)),
            "none of those times",
        ),
        (lambda frame: frame.assign(timestamp=frame["timestamp"].dt.tz_localize("UTC")), "--timezone"),
        (lambda frame: frame.assign(timestamp=TIMES[0] + 3 * (frame["timestamp"] - TIMES[0])), "--resample"),
    ],
)
def test_a_table_that_cannot_be_matched_is_refused(command, readings, tmp_path, change, cause):
    change(forecasts()).to_csv(path := tmp_path / "forecast.csv", index=False)
    assert cause in command.refused("score", path, "--data", readings)


def test_predicts_table_needs_its_readings_and_never_replaces_them(command, readings, tmp_path):
    forecasts().to_csv(path := tmp_path / "forecast.csv", index=False)
    assert "with --data" in command.refused("score", path)
    assert "an input" in command.refused("score", path, "--data", readings, "--out", readings)


def test_no_score_depends_on_how_many_forecasts_are_scored_at_once(scored, save, monkeypatch):
    quantiles = normal(LEVELS)
    quantiles["q0.1"][7] += 30  # crossed in one window alone
    whole = scored(save(**quantiles), "--below", 45)
    monkeypatch.setattr("stforecast.evaluation.saved.scorer.SCORED_AT_ONCE", 50)
    in_parts = scored(save(**quantiles), "--below", 45)
    assert in_parts[1] == whole[1] and "crossed quantiles of 21 forecasts" in whole[1]
    for section in "intervals", "jams":
        assert in_parts[0][section]["overall"] == pytest.approx(whole[0][section]["overall"])


@pytest.mark.filterwarnings("error")
def test_json_keeps_its_ids_and_digits(tmp_path):
    rows = [
        {"sensor": name, "step": 1, "forecast": 2**24 + 1.25, "target": 2**24 + 1} for name in ("007", "7")
    ]
    (tmp_path / "saved.json").write_text(json.dumps(rows))
    (found,) = score_saved(tmp_path / "saved.json").values()
    assert found.scores.errors.mae == 0.25 and "2 sensors" in found.extent and found.notes == []
