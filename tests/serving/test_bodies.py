"""Zones, known inputs, the way out through `GET /readings`, and clients that send too much or too slowly."""

import io
import socket
import tracemalloc
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.serving import bodies, connections, export

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
MEDIANS = ["timestamp", "sensor", "step", "forecast", "status"]


def reading(timestamp, value):
    return {"timestamp": timestamp, "sensor": "sim-000", "value": value}


def test_a_run_without_a_zone_refuses_an_offset(serve, whole):
    server = serve()
    server.feed(whole[:20])
    before = server.json("/readings")
    for stamp in "2024-01-01T09:40Z", "2024-01-01T01:40-07:00", "1 Jan 2024 01:40 PST", "1704073200":
        for body in (
            {"json": [reading(stamp, 50)]},
            {"data": f"timestamp,sensor,value\n{stamp},sim-000,50\n"},
            {"data": f"timestamp,sim-000,sim-001\n{stamp},50,51\n"},
        ):
            answer = server.post("/readings", **body)
            assert answer.status_code == 422 and "train with --timezone" in answer.json()["detail"]
    assert server.json("/readings") == before and server.json("/feed")["seconds_behind_clock"] is None


@pytest.mark.slow
def test_a_run_that_knows_its_offset_converts(serve, train_quickly, whole, machine):
    frame = whole.tz_localize("-08:00")
    run = train_quickly(frame)
    server = serve(run.path)
    server.feed(frame[:10].tz_convert("UTC"))
    server.feed(frame[10:15].tz_localize(None))
    epochs = frame[15:20].set_axis(frame.index[15:20].as_unit("s").astype(int))
    assert server.post("/readings", data=epochs.to_csv()).json()["accepted"] == 55
    server.agrees(run.predict(frame[:20], status=True), MEDIANS)
    server.post(
        "/readings", json=[reading("2024-01-01T01:30-07:00", 41), reading("2024-01-01T01:30-08:00", 42)]
    )
    stored = server.stored()["sim-000"]
    assert (stored[frame.index[6]], stored[frame.index[18]]) == (41, 42)
    machine.seconds = frame.index[19].timestamp() + 600
    assert server.json("/feed")["seconds_behind_clock"] == 600
    server.close()
    with pytest.raises(stforecast.InputError, match="time zone"):
        serve(train_quickly(whole[:300].tz_localize("-05:00")).path)


@pytest.mark.slow
def test_a_run_that_knows_only_an_offset_follows_the_feed_into_summer(serve, train_quickly, whole, tmp_path):
    run = train_quickly(whole.tz_localize("+01:00"))
    times = pd.date_range("2024-03-30 22:00", periods=600, freq="5min", tz="Europe/Paris", name="timestamp")
    frame = whole[:600].set_axis(times)
    summer = frame.tz_convert("+02:00")
    server = serve(run.path)
    server.feed(frame[:48])
    server.agrees(run.predict(frame[:48].tz_convert("+01:00"), status=True), MEDIANS)
    server.feed(frame[48:51])  # the clocks go forward within the window
    server.agrees(run.predict(summer[:51], status=True), MEDIANS)
    server.feed(frame[10:12])
    server.feed(summer[51:55].tz_localize(None))
    server.feed(summer[55:60].tz_convert("UTC"))
    server.agrees(run.predict(summer[:60], status=True), MEDIANS)
    server.close()

    server = serve(run.path)
    server.agrees(run.predict(summer[:60], status=True), MEDIANS)
    server.play(summer[60:], 600)
    (tmp_path / "latest.csv").write_bytes(server.get("/readings?format=csv").content)
    server.close()
    updated = run.update(tmp_path / "latest.csv", out=tmp_path / "april", progress=False)
    server = serve(updated.path)
    server.holds(summer)
    server.agrees(updated.predict(summer, status=True), MEDIANS)


def test_long_steps_keep_their_hour_in_summer(serve, train_quickly, whole):
    winter = whole[:400].set_axis(pd.date_range(end="2024-01-31", periods=400, freq="3h", tz="+01:00"))
    summer = whole[:20].set_axis(pd.date_range("2024-07-01", periods=20, freq="3h", tz="+02:00"))
    run = train_quickly(winter)
    server = serve(run.path)
    server.feed(summer)
    server.agrees(run.predict(summer, status=True), MEDIANS)


@pytest.mark.slow
@pytest.mark.parametrize("zone", [None, "-08:00", "America/Phoenix"])
def test_a_heading_that_says_utc_converts_or_is_refused(serve, train_quickly, trained, whole, zone):
    frame = whole.tz_localize(zone)
    server = serve((train_quickly(frame) if zone else trained).path)
    server.feed(frame[:20])
    in_utc = frame[20:21].tz_convert(None) if zone else frame[20:21].shift(freq="8h")
    answer = server.post("/readings", data=in_utc.rename_axis("time_utc").to_csv())
    assert answer.ok if zone else "train with --timezone" in answer.json()["detail"]
    assert server.present() == frame.index[20 if zone else 19]


@pytest.mark.slow
def test_known_rows_replace_their_own_hours(serve, train_quickly, whole):
    hours = pd.date_range(whole.index[0], periods=100, freq="h", name="timestamp")
    rain = pd.DataFrame({"rain": np.arange(1.0, 101)}, hours)
    server = serve(train_quickly(whole, known=rain.reset_index()).path)
    first = int(server.live.served.clock.position(hours)[0])

    def post(table):
        answer = server.post("/known", data=table.to_csv())
        assert answer.ok, answer.text
        return answer.json()["steps"]

    def stored():
        values = server.live._known.at(range(first, first + 12 * 60)).reshape(60, 12)
        np.testing.assert_array_equal(values, np.repeat(values[:, :1], 12, 1))
        return values[:, 0]

    post(rain[:24])
    expected = np.r_[1.0:25, np.full(36, np.nan)]
    for corrected in [12, 18], [3], [0, 6, 9, 21], [2, 23]:
        steps = post(rain.iloc[corrected] + 0.5)
        expected[corrected] += 0.5
        if len(corrected) <= 2:
            assert steps == 12 * len(corrected)
        np.testing.assert_array_equal(stored()[:24], expected[:24])
    for newer in 0, 0.25:  # a forecast for every third hour covers the hours that nothing else does
        post(rain[30:42:3] + newer)
        np.testing.assert_array_equal(stored()[30:42], np.repeat(rain["rain"][30:42:3] + newer, 3))
    refused = server.post("/known", data=rain[:3].tz_localize("UTC").to_csv())
    assert refused.status_code == 422 and "--timezone" in refused.text


@pytest.mark.slow
@pytest.mark.parametrize("offset", [None, "-08:00"])
def test_the_manuals_loop_keeps_every_sensor(serve, train_quickly, whole, command, tmp_path, offset):
    names = ["-E12", "=1+1", "'-x", "a, b", "dead", *whole.columns[5:]]
    frame, link = whole.set_axis(names, axis=1).tz_localize(offset), tmp_path / "current"
    link.symlink_to(train_quickly(frame[:600]).path)
    server = serve(link)
    server.feed(frame[600:1100].drop(columns="dead"))
    (tmp_path / "latest.csv").write_bytes(text := server.get("/readings?format=csv").content)
    assert b",'-E12," in text
    command("update", link, tmp_path / "latest.csv", "--out", tmp_path / "april")
    assert sorted(stforecast.load(tmp_path / "april").sensors) == sorted(names)
    (tmp_path / "next").symlink_to(tmp_path / "april")
    (tmp_path / "next").replace(link)
    server.until(lambda: server.json("/run")["name"] == "april")
    server.feed(frame[1100:1101])

    other = serve(link, store="other")
    assert other.post("/readings", data=server.get("/readings?format=csv").content).json()["rejected"] == []
    assert other.json("/readings") == server.json("/readings")


def test_readings_are_streamed_in_pieces(serve, whole, monkeypatch):
    server = serve()
    server.play(whole, len(whole))
    routes = "/readings", "/readings?format=csv", "/readings?steps=500&sensor=sim-003"
    at_once = [server.get(route).text for route in routes]
    assert len(pd.read_csv(io.StringIO(at_once[1]))) == whole.size
    monkeypatch.setattr(export, "PIECE_CELLS", 200)
    assert [server.get(route).text for route in routes] == at_once
    tracemalloc.start()
    with server.get("/readings", stream=True) as answer:
        size = sum(len(chunk) for chunk in answer.iter_content(2**12))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size == len(at_once[0])


def test_text_that_is_no_table_is_refused_before_it_is_parsed(serve, monkeypatch):
    server = serve()
    for name in "_table", "_from_records":
        monkeypatch.setattr(bodies, name, lambda *_: pytest.fail("it was parsed"))
    for body, cause in [
        (b"a\n" * 2**22, "the limit is 600,000"),
        (b"a\r" * 2**22, "the limit is 600,000"),
        (b"[" + b"0," * 2**21 + b"0]", "the limit is 600,000"),
        (b"timestamp,sensor,value\n" + b"a,b,c\n" * 500_000, "no date and time"),
    ]:
        for route in "/readings", "/known":
            answer = server.post(route, data=body)
            assert answer.status_code == 422 and cause in answer.json()["detail"]


def test_a_spreadsheets_empty_rows_are_no_reason_to_refuse(serve, whole):
    body = whole[:9].to_csv() + (11 * "," + "\n") * 5000
    assert serve().post("/readings", data=body).json()["accepted"] == 99


def test_stalled_clients_are_hung_up_on(serve, whole, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.3)
    server = serve()
    head = "POST /readings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    stalls = [(head.format(9999) + whole[:2].to_csv(), b" 408 ")] * 40
    stalls += [("", b""), ("POST /readings HTTP/1.1\r\nHo", b""), (head.format(2**30) + "a", b" 413 ")]
    with ExitStack() as opened:
        address = "127.0.0.1", int(server.url.rpartition(":")[2])
        clients = [opened.enter_context(socket.create_connection(address, timeout=60)) for _ in stalls]
        for client, (sent, _) in zip(clients, stalls, strict=True):
            client.sendall(sent.encode())
        for client, (_, code) in zip(clients, stalls, strict=True):
            assert code in opened.enter_context(client.makefile("rb")).read()  # to the connection's end
    assert server.json("/readings") == []


def test_the_advice_on_flags_goes_by_the_kind_of_mistake_and_not_by_its_words(serve):
    def refusal(rows):
        return server.post("/readings", data="timestamp,sim-000,sim-001\n" + rows).json()["detail"]

    server = serve()
    wrong_cell = refusal("2024-01-01 08:00,50,51\n2024-01-01 08:05,5 --x,51\n")
    assert "row 3, column 'sim-000'" in wrong_cell and bodies.NO_FLAGS not in wrong_cell
    open_date = refusal("01/02/2024 08:00,50,51\n")
    assert "--date-order" in open_date and open_date.endswith(bodies.NO_FLAGS)
