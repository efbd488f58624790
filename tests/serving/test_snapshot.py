"""What the dashboard is sent: names, the map's links and sides, doubts and alerts."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load
from scipy import sparse

import stforecast
from stforecast.data.limits import Limits
from stforecast.runs.use.loaded import LoadedRun
from stforecast.serving.dashboard.roads import direct_links, in_metres, kerbs
from stforecast.serving.places import distinct_names, locations_of
from stforecast.serving.served import Served

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")


def snapshot(server, **query):
    answer = server.get("/dashboard/snapshot", params=query)
    assert answer.status_code == 200, answer.text
    header = json.loads(answer.content[8 : 8 + int.from_bytes(answer.content[:8], "little")])
    return json.loads(header["__metadata__"]["content"]), load(answer.content)


def alerts(server):
    return [alert["kind"] for alert in snapshot(server)[0]["alerts"]]


def test_it_holds_every_sensors_readings_and_forecast(serve, whole):
    server = serve()
    assert "outlook" not in snapshot(server)[0]
    server.feed(whole[:30])
    content, arrays = snapshot(server, limit=60)
    assert content["outlook"] == server.json("/outlook", limit=60)
    assert content["labels"][0] == "01:50" and content["labels"][content["now"]] == "02:25"
    np.testing.assert_allclose(arrays["readings"], whole[22:30], rtol=1e-6)
    rows = pd.DataFrame(server.json("/forecast", quantiles="0.25,0.75", below=60))
    columns = {"median": "forecast", "lower": "lower", "upper": "upper", "chance_jammed": "p_below"}
    columns |= {"inner_lower": "q0.25", "inner_upper": "q0.75"}
    for name, column in columns.items():
        np.testing.assert_allclose(arrays[name].ravel(), rows[column], rtol=1e-5)
    again, fewer = snapshot(server, map=content["map"]["key"])
    assert "points" in arrays and "points" not in fewer and "names" not in again["map"]


def test_what_is_usual_and_what_is_a_jam_are_those_of_training(serve, roads, whole):
    server, training = serve(), roads.frame[: int(0.7 * len(whole))]
    server.feed(whole[:100])
    content, arrays = snapshot(server)
    means = training.groupby(training.index.time).mean()
    np.testing.assert_allclose(arrays["usual"], means.loc[pd.to_datetime(content["times"]).time], rtol=1e-4)
    np.testing.assert_allclose(arrays["limit_jammed"][0], 0.7 * training.quantile(0.85), rtol=0.003)


def test_each_doubt_is_what_is_true_now(serve, whole):
    recent = whole[:300].copy()
    recent.iloc[20:80, 0] = np.nan  # an old fault
    recent.iloc[-2:, 0] = np.nan
    recent.iloc[-4:, 1] = 0
    recent.iloc[-2, 2] = 9999
    recent.iloc[-60:, 3] = 55.5
    recent.iloc[-30:, 4] = np.nan
    recent.iloc[:, 5] = np.nan
    recent.iloc[100, 6] = 9999
    server = serve()
    server.feed(recent)
    content, arrays = snapshot(server)
    assert {each["place"]: (each["status"], each["reason"]) for each in content["doubts"]} == {
        0: ("late", "No reading since 00:45"),
        1: ("late", "Sends zeros since 00:40"),
        2: ("suspect", "Sent an impossible 9,999 at 00:50"),
        3: ("suspect", "Stuck at 55.5"),
        4: ("silent", "No reading since Mon 22:25"),
        5: ("silent", "Has sent no reading"),
    }
    assert [each["place"] for each in content["doubts"] if each["sends_zeros"]] == [1]
    rows, keys = server.json("/sensors"), ("status", "reason", "sends_zeros")
    assert [row["status"] for row in rows] == [row["status"] for row in server.json("/forecast", step=1)]
    assert {place: [row[key] for key in keys] for place, row in enumerate(rows) if row["reason"]} == {
        each["place"]: [each[key] for key in keys] for each in content["doubts"]
    }
    np.testing.assert_allclose(arrays["latest"][0, :2], [recent.iloc[-3, 0], np.nan], rtol=1e-6)
    assert [6, 2, 9999] in arrays["left_out"].tolist() and np.nanmax(arrays["readings"]) < 100


def test_a_doubt_names_the_target_that_is_at_fault_whichever_is_shown(serve, request):
    folder = request.config.rootpath / "tests/format-2/town"
    server, rows = serve(folder / "context"), pd.read_csv(folder / "simulated-long.csv")[:-30]
    rows.loc[rows.index[rows["sensor"] == "quay"][-1], "speed"] = 9999
    assert server.post("/readings", data=rows.to_csv(index=False)).ok
    (row,) = [row for row in server.json("/sensors") if row["sensor"] == "quay"]  # with no forecast yet
    assert re.fullmatch(r"Sent an impossible 9,999 at \S+ \(speed\)", row["reason"])
    assert server.post("/known", data=(folder / "simulated-rain.csv").read_bytes()).ok
    assert snapshot(server, channel="flow")[0]["doubts"][0]["reason"] == row["reason"]


def test_sensors_that_report_but_were_not_trained_are_no_outage(serve, machine, whole):
    machine.seconds = whole.index[29].tz_localize("UTC").timestamp()
    server = serve()
    server.live.served.tables.congested_below[0][:4] = np.nan
    server.feed(whole[:30])
    assert server.json("/outlook")["unknown"] == 4 and alerts(server) == []


@pytest.mark.parametrize(
    ("name", "unit", "highest", "resample", "shown"),
    [
        ("value", None, 600, None, "per 5 min"),
        ("Total Volume", None, 40, None, "per 5 min"),
        ("value", "vehicles", 40, None, "vehicles per 5 min"),
        ("flow", "veh/h", 600, None, "veh/h"),
        ("flow", "bicycles per hour", 600, None, "bicycles per hour"),
        ("Débit horaire", None, 600, None, None),
        ("value", None, 90, None, None),  # it may be an occupancy
        ("travel time", None, 600, None, None),
        ("value", "kWh", 600, None, "kWh"),
        ("flow", "vehicles", 600, "5min", "vehicles"),  # a mean of counts of some shorter interval
    ],
)
def test_a_count_has_its_interval_but_no_unit_that_was_not_named(
    trained, name, unit, highest, resample, shown
):
    served = Served(trained.path, None)
    limits = Limits(low=0, high=9000, highest=highest, speed=False)
    learned = {"limits": (limits,), "zeros": ("real",), "mean": (highest / 9,), "std": (highest / 9,)}
    served.record = served.record.model_copy(
        update={"channels": (name,), "units": unit and (unit,)} | learned
    )
    options = served.config.data.model_copy(update={"resample": resample})
    served.config = served.config.model_copy(update={"data": options})
    assert served.unit(0) == shown


def test_a_partial_outage_and_a_late_feed_are_alerts(serve, machine, whole):
    machine.seconds = whole.index[29].tz_localize("UTC").timestamp()
    server, recent = serve(), whole[:40].copy()
    recent.iloc[20:, :2] = recent.iloc[30:, 2] = np.nan
    server.feed(recent[:33])
    assert alerts(server) == []
    server.feed(recent[33:34])
    assert alerts(server) == ["partial_outage"]
    machine.wait("13h")  # more than any time zone explains
    server.feed(whole[34:35])
    assert alerts(server) == ["behind_clock"] and server.json("/feed")["problems"] == []
    server.live.replay = "playing"
    assert alerts(server) == []


def test_a_stale_model_is_an_alert(serve, machine, whole, monkeypatch):
    machine.seconds = whole.index[200].tz_localize("UTC").timestamp()
    server = serve()
    forecast = server.live.served.predictor.distribution

    def too_low(*arguments):
        times, predicted = forecast(*arguments)
        return times, predicted.map(lambda quantiles: quantiles / 2)

    monkeypatch.setattr(server.live.served.predictor, "distribution", too_low)
    server.play(whole[:100], 4)
    assert alerts(server) == []
    server.play(whole[100:200], 4)
    assert alerts(server) == ["stale_model"]


def test_names_differ():
    names = distinct_names(["1", "2", "3", "4", "5"], ["A1", "A1", "", "B2", "3"])
    assert names == ("A1 (1)", "A1 (2)", "3", "B2", "3 (5)")


def test_a_run_keeps_its_names_through_an_update(two_way, tmp_path):
    fewer = two_way.frame.iloc[:, :0:-1].assign(new=two_way.frame.iloc[:, 0])
    updated = two_way.run.update(fewer, out=tmp_path / "run", epochs=1, progress=False)
    names = dict(zip(two_way.frame, two_way.names, strict=True))
    assert Served(updated.path, None).names == tuple(names.get(each, each) for each in updated.sensors)


def test_a_released_run_takes_names_from_its_table_or_from_one_that_is_given(request, tmp_path):
    folder = shutil.copytree(request.config.rootpath / "tests/format-1/run", tmp_path / "run")
    sensors, table = stforecast.load(folder).sensors, tmp_path / "places.csv"
    names = tuple(f"Lane {letter}" for letter, _ in zip("abcdefghijklmnop", sensors, strict=False))
    pd.DataFrame({"id": sensors, "lat": 51.5, "lon": 7.5, "name": names}).to_csv(table, index=False)
    assert Served(folder, None).names == tuple(sensors) and Served(folder, None, table).names == names

    run = LoadedRun.open(folder)
    record = run.record.model_copy(update={"coordinates": str(table)})
    run = replace(run, record=record, tables=replace(run.tables, coordinates=np.ones((len(sensors), 2))))
    assert locations_of(run, None).names == names
    table.write_text("my notes\nby now\n")
    assert locations_of(run, None).names is None
    table.unlink()
    assert locations_of(run, None).names is None


def test_only_links_between_next_neighbours_are_drawn():
    """On a road of five sensors, each is linked with itself and with all that lie downstream."""
    apart = np.arange(5) - np.arange(5)[:, None]
    weights = sparse.csr_array(np.where(apart >= 0, np.exp(-(apart**2) / 9), 0))
    assert direct_links(weights, np.ones(5, bool)).tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert direct_links(weights, np.arange(5) != 2).tolist() == [[0, 1], [1, 3], [3, 4]]
    assert direct_links(weights, np.zeros(5, bool)).tolist() == []


def test_a_junction_keeps_its_six_strongest_links():
    weights = np.zeros((9, 9))
    weights[0, 1:] = np.arange(1, 9)
    ends = direct_links(sparse.csr_array(weights), np.ones(9, bool))[:, 1]
    assert ends.tolist() == [8, 7, 6, 5, 4, 3]


@pytest.mark.parametrize(("north_of_it", "eastbound_side"), [(20, -1j), (-20, 1j), (0, -1j)])
def test_each_direction_keeps_to_the_side_that_the_network_drives_on(north_of_it, eastbound_side):
    points = np.array([0, 500, 500 + north_of_it * 1j, north_of_it * 1j, 9000, 9500])
    links = np.array([[0, 1], [2, 3], [4, 5], [5, 4]])
    assert kerbs(points, links).tolist() == [*[eastbound_side] * 2, *[-eastbound_side] * 2, 0, 0]


def test_a_degree_is_111_km_also_across_the_date_line():
    west, east, unknown = in_metres(np.array([[59.5, 179.5], [60.5, -179.5], [np.nan, np.nan]]))
    assert east - west == pytest.approx(111_195 * (0.5 + 1j), rel=1e-4) and np.isnan(unknown)
