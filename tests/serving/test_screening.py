"""The server screens its readings as `predict` does."""

import numpy as np
import pandas as pd
import pytest
from counts import as_long, quiet_nights

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
MEDIAN = ["timestamp", "sensor", "step", "forecast", "status"]


@pytest.mark.slow
@pytest.mark.parametrize("code", [-1, 255, 0])
def test_no_code_or_outage_hides_in_a_mean(serve, train_quickly, whole, code):
    run = train_quickly(whole, resample="15min")
    sent, blank = whole.tail(60).copy(), whole.tail(60).copy()
    sent.iloc[-2, 0], blank.iloc[-2, 0] = code, np.nan
    client = serve(run.path)
    client.feed(sent)
    expected = run.predict(blank, status=True)
    expected.loc[expected["sensor"] == whole.columns[0], "status"] = "suspect" if code else "ok"
    client.agrees(expected)


def test_repeats_are_screened_and_averaged_if_training_did_so(serve, train_quickly, whole):
    client = serve(train_quickly(whole, repeats="average").path)
    client.feed(whole.tail(10))

    def stored_after(*values):
        row = {"timestamp": whole.index[-1].isoformat(), "sensor": whole.columns[0]}
        assert client.post("/readings", json=[row | {"value": value} for value in values]).ok
        return client.stored().iloc[-1, 0]

    assert stored_after(50, 70, 0, 255) == 60
    assert stored_after(0) == 60
    assert stored_after(40) == 40


def test_a_dead_counter_is_neither_read_nor_scored(serve, train_quickly):
    run = train_quickly(quiet_nights())
    frame = quiet_nights()["2024-01-10":"2024-01-11 14:00"].copy()
    frame.iloc[-16:, 0] = 0
    scores = []
    for last in frame.iloc[-16:], frame.iloc[-16:].replace(0, np.nan):
        client = serve(run.path, f"store-{len(scores)}")
        client.feed(frame[:-16])
        client.json("/forecast")
        client.feed(last)
        scores.append(client.json("/accuracy")["recent"]["model"])
        if len(scores) == 1:
            client.agrees(run.predict(frame, status=True), MEDIAN)
            assert client.json("/sensors")[0]["status"] == "suspect"
    assert scores[0] == scores[1] and scores[0]["overall"]["mae"] > 0
    assert (
        "forecasts counts" in client.post("/readings", data=as_long(frame, "speed").to_csv(index=False)).text
    )


@pytest.fixture(scope="module")
def flows_and_speeds(whole, train_quickly):
    long = as_long(whole.iloc[:600, :3], "speed").set_axis(["timestamp", "sensor", "speed"], axis=1)
    long.insert(2, "flow", np.random.default_rng(0).poisson(3, len(long)))
    return long, train_quickly(long, value_column=["flow", "speed"])


def post_both_ways(serve, path, rows):
    """For JSON and then a CSV: the receipt, and what is stored."""
    for form, body in ("json", rows), ("data", pd.DataFrame(rows).to_csv(index=False)):
        client = serve(path, form)
        yield client.post("/readings", **{form: body}).json(), client.json("/readings")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "bad", "good"),
    [("Status", "faulty", "ok"), ("valid", False, True), ("imputed", 1, None), ("% Observed", 0, 50)],
)
def test_a_flagged_reading_is_not_taken(serve, trained, key, bad, good):
    rows = [
        {"timestamp": "2024-01-01T08:00", "sensor": f"sim-00{number}", "value": value, key: flag}
        for number, (value, flag) in enumerate([("fast", good), (21, bad), (60, good)])
    ]
    for receipt, stored in post_both_ways(serve, trained.path, rows):
        assert [(row["sensor"], row["value"]) for row in stored] == [("sim-002", 60)]
        assert receipt["rejected_count"] == 1
        assert len(receipt["notes"]) == 1 and "Took 1 reading as missing" in receipt["notes"][0]


@pytest.mark.slow
def test_a_flag_that_names_a_channel_is_for_that_one(serve, flows_and_speeds):
    long, run = flows_and_speeds
    row = {"timestamp": "2024-01-01T08:00", "sensor": long["sensor"][0], "speed_valid": False, "qc": 7}
    rows = [row | {"channel": "flow", "value": 5}, row | {"channel": "speed", "value": 21}]
    for receipt, stored in post_both_ways(serve, run.path, rows):
        assert receipt["accepted"] == 1 and "unknown meaning in 'qc'" in receipt["notes"][1]
        assert 5 in stored[0].values() and 21 not in stored[0].values()


def test_odd_flags_do_no_harm(serve, trained):
    client, row = serve(), {"timestamp": "2024-01-01T08:00", "sensor": "sim-000", "value": 50}
    rows = [7, *(row | {"status": odd} for odd in ("\ud800", {"a": 1}, [2], 1e300))]
    assert client.post("/readings", json=rows).json()["accepted"] == 4
    assert client.post("/readings", json=[row | {"valid": False}]).json()["accepted"] == 0
    many = client.post("/readings", json=[row | {f"{number} status": "ok"} for number in range(33)])
    assert many.status_code == 422 and "the limit is 32" in many.text


def test_an_empty_road_is_no_outage(serve, flows_and_speeds):
    long, run = flows_and_speeds
    client, night = serve(run.path), long["timestamp"].between("2024-01-02 02:00", "2024-01-02 03:05")
    client.post("/readings", data=long[long["timestamp"] < "2024-01-02 02:00"].to_csv(index=False))
    assert client.post("/readings", data=long[night].assign(flow=0, speed=0).to_csv(index=False)).ok
    assert client.json("/feed")["problems"] == []
