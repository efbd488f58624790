"""The server screens its readings as `predict` does."""

import numpy as np
import pytest
from counts import as_long, quiet_nights

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
MEDIAN = ["timestamp", "sensor", "step", "forecast", "status"]


@pytest.mark.parametrize("code", [-1, 255, 0])
def test_no_code_or_outage_hides_in_a_mean(serve, train_quickly, whole, code):
    run = train_quickly(whole, resample="15min", probe=False)
    sent, blank = whole.tail(60).copy(), whole.tail(60).copy()
    sent.iloc[-2, 0], blank.iloc[-2, 0] = code, np.nan
    client = serve(run.path)
    client.feed(sent)
    expected = run.predict(blank, status=True)
    expected.loc[expected["sensor"] == whole.columns[0], "status"] = "suspect" if code else "ok"
    client.agrees(expected)


def test_repeats_are_screened_and_averaged_if_training_did_so(serve, train_quickly, whole):
    client = serve(train_quickly(whole, repeats="average", probe=False).path)
    client.feed(whole.tail(10))

    def stored_after(*values):
        row = {"timestamp": whole.index[-1].isoformat(), "sensor": whole.columns[0]}
        assert client.post("/readings", json=[row | {"value": value} for value in values]).ok
        return client.stored().iloc[-1, 0]

    assert stored_after(50, 70, 0, 255) == 60
    assert stored_after(0) == 60
    assert stored_after(40) == 40


def test_a_dead_counter_is_neither_read_nor_scored(serve, train_quickly):
    run = train_quickly(quiet_nights(), probe=False)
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
