"""What the server says of its own errors and of its detectors, and how it changes its run."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import stforecast

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")


def test_accuracy_is_that_of_the_forecasts_that_were_served(serve, trained, whole):
    server, issued = serve(), []
    assert server.json("/accuracy")["recent"] is None
    server.feed(whole[:90])
    for row in range(90, 99):
        issued.append(pd.DataFrame(server.json("/forecast")).assign(last=np.tile(whole.iloc[row - 1], 3)))
        server.feed(whole[row : row + 1] * np.where(whole.columns == "sim-002", np.nan, 1))
    server.feed(whole.iloc[[99], :1])  # ahead of the present, so it may not count yet
    table = pd.concat(issued).astype({"timestamp": "datetime64[ns]"}).query("sensor != 'sim-002'")
    table = table.join(whole[:99].stack().rename("read"), on=["timestamp", "sensor"]).dropna()
    scores = server.json("/accuracy")
    assert scores["forecasts"] == 9 and scores["test"] == trained.metrics["test"]
    for name, column in ("model", "forecast"), ("last_value", "last"):
        by_step = (table[column] - table["read"]).abs().groupby(table["step"]).mean()
        assert scores["recent"][name]["mae"] == pytest.approx(list(by_step), rel=1e-4)
    assert scores["coverage"] == pytest.approx(table["read"].between(table["lower"], table["upper"]).mean())


@pytest.mark.slow
def test_intervals_widen_where_they_miss_and_drift_is_named(serve, trained, whole):
    changed = whole.copy()
    changed.iloc[800:, [1, 4, 8]] *= 0.6
    changed.iloc[800:, 6] += np.random.default_rng(0).choice([-15, 15], len(whole) - 800)
    named, widths = {}, {}
    for store, frame in ("same", whole), ("changed", changed):
        server = serve(store=store)
        server.play(frame[:800], 800)
        server.play(frame[800:], 3)
        named[store] = {each["sensor"] for each in server.json("/accuracy")["drift"]["sensors"]}
        served, plain = pd.DataFrame(server.json("/forecast")), trained.predict(frame)
        assert list(served["forecast"]) == pytest.approx(list(plain["forecast"]), abs=1e-4)
        widths[store] = (served["upper"] - served["lower"]) / (plain["upper"] - plain["lower"])
    assert named["same"] == set() and named["changed"] - {"sim-006"} == {"sim-001", "sim-004", "sim-008"}
    assert widths["changed"][6] > 1.15 > widths["same"].max()
    assert 'stforecast_sensor_drift{channel="value",reason=' in server.get("/metrics").text


def test_a_jam_just_after_the_start_is_no_drift(serve, whole):
    jammed, server = whole[:900].copy(), serve()
    jammed.iloc[810:, 1] = 15
    server.play(jammed[:800], 800)
    server.play(jammed[800:], 2)
    drift = server.json("/accuracy")["drift"]
    assert drift["sensors"] == [] and drift["judged"] == 0


def test_health_and_names_in_prometheus_and_csv(serve, odd_roads):
    frame, run = odd_roads
    server, recent = serve(run.path), frame[:700].copy()
    recent.iloc[600:, 0], recent.iloc[500:, 1] = np.nan, 61.5
    server.feed(recent)
    dead, stuck, sound = server.json("/sensors")[:3]
    times = [time.isoformat() for time in frame.index]
    assert dead == {
        "sensor": frame.columns[0],
        "status": "silent",
        "reason": "No reading since 01:55",
        "sends_zeros": False,
        "last_reading": times[599],
        "faults": [{"fault": "silent", "start": times[600], "end": times[699]}],
    }
    assert (stuck["status"], stuck["faults"][0]["fault"], sound["status"]) == ("suspect", "stuck", "ok")
    server.get("/nowhere")
    families = {
        each.name: each.samples for each in text_string_to_metric_families(server.get("/metrics").text)
    }
    assert [each.labels["sensor"] for each in families["stforecast_sensor_status"]] == list(frame)
    assert families["stforecast_readings"][0].value == recent.count().sum()
    routes = {each.labels["route"] for each in families["stforecast_request_seconds"]}
    assert routes == {"POST /readings", "GET /sensors", "other"}
    assert ",'=1+1," in server.get("/readings?format=csv&steps=1").text


@pytest.mark.slow
def test_an_updated_run_is_taken_up_while_requests_go_on(serve, trained, train_quickly, whole, tmp_path):
    grown = whole.drop(columns="sim-003").assign(new=whole["sim-003"] + 1).iloc[:, ::-1]
    grown = grown.rename(columns={"sim-004": "SIM-004"})
    newer, link = train_quickly(grown), tmp_path / "current"
    damaged = shutil.copytree(newer.path, tmp_path / "damaged")
    (damaged / "weights.safetensors").write_bytes(b"cut")

    def point_at(folder):
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").replace(link)

    point_at(trained.path)
    server, recent = serve(link), whole[:30]
    server.feed(recent)
    point_at(tmp_path / "nowhere")
    server.until(lambda: "old one goes on" in "".join(server.json("/feed")["problems"]))
    point_at(trained.path)
    server.until(lambda: not server.json("/feed")["problems"])
    point_at(damaged)
    server.until(lambda: "damaged" in "".join(server.json("/feed")["problems"]))
    server.agrees(trained.predict(recent, status=True))

    with ThreadPoolExecutor(1) as reader:  # each of its requests must succeed
        reading = reader.submit(server.until, lambda: server.json("/forecast")[0]["sensor"] == "new")
        point_at(newer.path)
        reading.result()
    assert server.json("/feed")["problems"] == []
    server.agrees(newer.predict(recent, status=True))
    server.feed(grown[["new"]][:30])
    server.agrees(newer.predict(grown[:30], status=True))


def test_a_run_of_the_release_is_served(serve, request):
    folder = request.config.rootpath / "tests/format-1"
    run, data = (
        stforecast.load(folder / "run"),
        pd.read_csv(folder / "simulated.csv", index_col=0, parse_dates=True),
    )
    server = serve(run.path)
    server.feed(data[:-1])
    server.agrees(run.predict(data[:-1], status=True))
    server.feed(data[-1:])
    assert server.json("/accuracy")["forecasts"] == 1 and server.get("/dashboard/snapshot").ok


def test_a_reading_ahead_of_the_present_widens_nothing_yet(serve, whole):
    plain, early = serve(store="plain"), serve(store="early")
    for server in plain, early:
        server.feed(whole[:20])
    early.feed(whole.iloc[21:23, :1] * 0.2)
    for server in plain, early:
        server.feed(whole[20:21])
    assert early.json("/forecast") == plain.json("/forecast")
