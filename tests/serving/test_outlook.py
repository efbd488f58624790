"""The answer for a control room, against calculations by hand."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load
from scipy.special import logit

from stforecast.data.batch import QuantileForecast
from stforecast.data.bounds import UNBOUNDED
from stforecast.serving.outlook.answer import outlook_of
from stforecast.serving.outlook.conditions import conditions_of
from stforecast.serving.outlook.scene import Scene
from stforecast.serving.outlook.sentences import short_time

LEVELS, GAP = (0.05, 0.5, 0.95), np.nan
CALM = [0.01] * 3


def scene(readings, medians, usual=60, jam_below=None, typical_error=1):
    """Each is by sensor, and the present is 15:00. A forecast is logistic, with a scale of 1."""
    past, medians = np.array(list(readings.values()), float).T, np.array(medians, float).T
    step, steps = pd.Timedelta("5min"), np.arange(1 - len(past), 1 + len(medians))
    return Scene(
        sensors=tuple(readings),
        names=tuple(sensor.title() for sensor in readings),
        unit="mph",
        times=pd.DatetimeIndex(pd.Timestamp("2012-03-07 15:00") + steps * step),
        step=step,
        readings=past,
        usual=np.broadcast_to(np.array(usual, float), (len(steps), len(readings))),
        forecast=QuantileForecast(medians[..., None] + logit(LEVELS), LEVELS),
        bounds=UNBOUNDED,
        jam_below=None if jam_below is None else np.broadcast_to(np.array(jam_below, float), len(readings)),
        typical_error=np.broadcast_to(typical_error, len(readings)),
    )


def speeds(**sensors):
    """Each has its readings, and its chances of being under 40."""
    readings = {sensor: each[0] for sensor, each in sensors.items()}
    return scene(readings, [40 - logit(each[1]) for each in sensors.values()], jam_below=40)


def outlook(scene, limit=None):
    return outlook_of(scene, conditions_of(scene, limit), limit)


def listed(answer, name):
    """With the times of day alone."""
    rows = answer.lists[name]
    return [(row.sensor, round(row.chance, 3), row.at[11:16], row.start and row.start[11:16]) for row in rows]


def test_jams_are_named_and_ranked_with_their_chance_and_time():
    answer = outlook(
        speeds(
            free=([60, 60, 60, 60, 60], [0.01, 0.1, 0.29]),
            maybe=([60, 60, 60, 60, 50], [0.1, 0.4, 0.35]),
            soon=([60, 60, 60, 60, 45], [0.35, 0.6, 0.96]),
            old=([30, 30, 30, 30, 30], [0.99, 0.99, 0.9]),
            fresh=([30, 60, 60, 20, 10], [0.9, 0.9, 0.8]),
            easing=([60, 60, 35, GAP, GAP], [0.7, 0.45, 0.3]),
            dead=([20, GAP, GAP, GAP, GAP], [0.9, 0.9, 0.9]),
        )
    )
    assert listed(answer, "about_to_jam") == [
        ("soon", 0.96, "15:15", "15:05"),
        ("maybe", 0.4, "15:10", "15:10"),
    ]
    assert listed(answer, "jammed") == [
        ("fresh", 0.8, "15:15", "14:55"),
        ("old", 0.9, "15:15", None),
        ("easing", 0.3, "15:15", "14:50"),
    ]
    assert listed(answer, "about_to_clear") == [("easing", 0.7, "15:15", "15:10")]
    assert (answer.lists["about_to_clear"][0].name, answer.lists["about_to_clear"][0].reading) == (
        "Easing",
        35,
    )
    # The last chances of the six add up to 3.6.
    assert answer.headline == "3 of 6 reporting sensors are jammed now, rising to about 4 by 15:15."
    assert answer.changes == (
        "Up to 15:15, 1 is likely to jam and 1 more may; 1 is likely to clear. "
        "1 sensor is without a usable reading."
    )


@pytest.mark.parametrize(
    ("reading", "chances", "headline"),
    [
        (60, CALM, "None of 2 sensors is jammed now, and none is expected to be by 15:15."),
        (60, [0.1, 0.9, 0.1], "None of 2 sensors is jammed now, but about 1 will be by 15:10."),
        (20, [0.9, 0.9, 0.1], "1 of 2 sensors is jammed now, falling to none by 15:15."),
        (20, [0.9, 0.9, 0.9], "1 of 2 sensors is jammed now, and about as many will be at 15:15."),
    ],
)
def test_the_headline_tells_of_the_step_that_differs_most_from_now(reading, chances, headline):
    assert outlook(speeds(one=([reading], chances), other=([60], CALM))).headline == headline


def test_nothing_is_claimed_without_a_reading_or_a_limit():
    unread = outlook(speeds(one=([GAP], [0.9] * 3)))
    untrained = outlook(replace(speeds(one=([20], [0.9] * 3)), jam_below=np.array([GAP])))
    for answer in unread, untrained:
        assert "unknown" in answer.headline and answer.unknown == 1 and not any(answer.lists.values())


def test_each_road_has_its_own_limit_unless_one_is_given():
    roads = scene({"street": [25], "motorway": [35]}, [[25], [35]], jam_below=[20, 45])
    assert [row.sensor for row in outlook(roads).lists["jammed"]] == ["motorway"]
    assert [row.sensor for row in outlook(roads, 30).lists["jammed"]] == ["street"]
    assert outlook(roads, 30).rule == "A jam is a speed under 30 mph."


def test_counts_are_unusual_by_half_of_the_usual_and_three_typical_errors():
    """The margins are 50 by day, and 12 at night."""
    readings = {"high": [151], "higher": [190], "full": [149], "low": [49], "night": [13], "rising": [100]}
    medians = [[100], [150 + logit(0.8)], [100], [100], [2], [150 + logit(0.7)]]
    answer = outlook(scene(readings, medians, usual=[100, 100, 100, 100, 2, 100], typical_error=4))
    assert listed(answer, "busy") == [("higher", 0.8, "15:05", None), ("high", 0, "15:05", None)]
    assert listed(answer, "quiet") == [("low", 0, "15:05", None)]
    assert listed(answer, "turning_busy") == [("rising", 0.7, "15:05", "15:05")]
    assert answer.lists["turning_quiet"] == []
    assert answer.headline.startswith("2 of 6 sensors are unusually busy now and 1 unusually quiet; expect")
    given = outlook(scene(readings, medians, usual=[100, 100, 100, 100, 2, 100], typical_error=4), 160)
    assert [[row.sensor for row in given.lists[name]] for name in ("busy", "quiet")] == [["higher"], ["low"]]


@given(st.integers(0, 2**32 - 1))
def test_the_lists_agree_with_each_other_and_with_the_readings(seed):
    random = np.random.default_rng(seed)
    readings = np.where(random.random((13, 5)) < 0.5, GAP, random.uniform(5, 70, (13, 5)))
    chances = random.uniform(0.01, 0.99, (13, 3))
    answer = outlook(
        speeds(**{f"s{at}": each for at, each in enumerate(zip(readings, chances, strict=True))})
    )
    latest = pd.DataFrame(readings[:, 1:].T).ffill().iloc[-1].to_numpy()
    expected = {
        "jammed": latest < 40,
        "about_to_jam": (latest >= 40) & (chances.max(1) >= 0.3),
        "about_to_clear": (latest < 40) & (chances.min(1) <= 0.5),
    }
    for name, chosen in expected.items():
        assert {row.sensor for row in answer.lists[name]} == {f"s{at}" for at in np.flatnonzero(chosen)}
    assert answer.unknown == np.isnan(latest).sum()


@pytest.mark.parametrize(
    ("time", "step", "text"),
    [
        ("2012-03-07 15:20", "5min", "15:20"),
        ("2012-03-07 15:00:30", "30s", "15:00:30"),
        ("2012-03-08 03:00", "1h", "Thu 03:00"),
        ("2012-03-14 15:00", "1h", "14 Mar 15:00"),
        ("2011-12-30", "1D", "Fri 30 Dec 2011"),
    ],
)
def test_a_time_has_as_much_of_its_date_as_it_takes(time, step, text):
    assert short_time(pd.Timestamp(time), pd.Timestamp("2012-03-07 15:00"), pd.Timedelta(step)) == text


def test_the_route_agrees_with_the_forecast(serve, whole):
    server = serve()
    assert server.get("/outlook").status_code == 409
    server.feed(whole[:30])
    limit = round(whole.iloc[29].median() - 0.3, 2)
    answer, now = server.json("/outlook", limit=limit), whole.iloc[29]
    assert [row["sensor"] for row in answer["lists"]["jammed"]] == list(now[now < limit].sort_values().index)
    rows = pd.DataFrame(server.json("/forecast", below=limit))
    highest = rows.groupby("sensor")["p_below"].max()[now >= limit]
    coming = {row["sensor"]: row["chance"] for row in answer["lists"]["about_to_jam"]}
    assert coming and coming == pytest.approx(dict(highest[highest >= 0.3]), abs=1e-5)
    assert "Choose from" in server.get("/outlook?channel=rain").json()["detail"]
    assert {server.get(f"/outlook?limit={each}").status_code for each in ("nan", "1e99", "slow")} == {422}


@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_a_released_run_of_counts_has_an_outlook(serve, request):
    folder = request.config.rootpath / "tests/format-2/counts"
    counts = pd.read_csv(folder / "simulated.csv", index_col=0, parse_dates=True)
    server, peak = serve(folder / "run"), counts.index.get_loc(counts[-200:].sum(axis=1).idxmax())
    recent = counts[: peak + 1][server.json("/run")["sensors"]].astype(float)
    busiest = recent.iloc[-1].idxmax()
    recent.loc[recent.index[-1], busiest] *= 2.5
    server.play(recent, len(recent))
    assert server.json("/outlook")["lists"]["busy"][0]["sensor"] == busiest
    arrays = load(server.get("/dashboard/snapshot").content)
    errors = np.array(json.loads((folder / "run/metrics.json").read_text())["breakdown"]["sensor"], float)
    margins = np.maximum(arrays["usual"] / 2, 3 * errors)
    np.testing.assert_allclose(arrays["limit_busy"], arrays["usual"] + margins, rtol=1e-5)
