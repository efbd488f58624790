"""What the dashboard is sent: names, the map's links and sides, doubts and alerts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load
from scipy import sparse

import stforecast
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
    rows = pd.DataFrame(server.json("/forecast", quantiles=0.25, below=60))
    columns = {"median": "forecast", "upper": "upper", "inner_lower": "q0.25", "chance_jammed": "p_below"}
    for name, column in columns.items():
        np.testing.assert_allclose(arrays[name].ravel(), rows[column], rtol=1e-5)
    again, fewer = snapshot(server, map=content["map"]["key"])
    assert "points" in arrays and "points" not in fewer and "names" not in again["map"]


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
        1: ("suspect", "Sends zeros since 00:40"),
        2: ("suspect", "Sent an impossible 9,999 at 00:50"),
        3: ("suspect", "Stuck at 55.5"),
        4: ("silent", "No reading since Mon 22:25"),
        5: ("silent", "Has sent no reading"),
    }
    assert [6, 2, 9999] in arrays["left_out"].tolist() and np.nanmax(arrays["readings"]) < 100


def test_a_partial_outage_and_a_late_feed_are_alerts(serve, machine, whole):
    machine.seconds = whole.index[29].tz_localize("UTC").timestamp()
    server, recent = serve(), whole[:40].copy()
    recent.iloc[30:, :3] = np.nan
    server.feed(recent[:33])
    assert alerts(server) == []
    server.feed(recent[33:34])
    assert alerts(server) == ["partial_outage"]
    machine.wait("13h")  # more than any time zone explains
    server.feed(whole[34:35])
    assert alerts(server) == ["behind_clock"] and server.json("/feed")["problems"] == []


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


@pytest.mark.parametrize(("north_of_it", "eastbound_side"), [(20, -1j), (-20, 1j), (0, -1j)])
def test_each_direction_keeps_to_the_side_that_the_network_drives_on(north_of_it, eastbound_side):
    points = np.array([0, 500, 500 + north_of_it * 1j, north_of_it * 1j, 9000, 9500])
    links = np.array([[0, 1], [2, 3], [4, 5], [5, 4]])
    assert kerbs(points, links).tolist() == [*[eastbound_side] * 2, *[-eastbound_side] * 2, 0, 0]


def test_a_degree_is_111_km_also_across_the_date_line():
    west, east, unknown = in_metres(np.array([[59.5, 179.5], [60.5, -179.5], [np.nan, np.nan]]))
    assert east - west == pytest.approx(111_195 * (0.5 + 1j), rel=1e-4) and np.isnan(unknown)
