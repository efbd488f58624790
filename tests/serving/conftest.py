import socket
import threading
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("fastapi", reason="the extra stforecast[serve] is not installed")

import requests
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from stforecast.serving import app, clock
from stforecast.serving.connections import TimedConnection
from stforecast.serving.live import Live
from stforecast.serving.sent import Sent


class Client(requests.Session):
    """Of a real server on loopback, in a thread of this process."""

    def __init__(self, run, store, keep="35D", port=0, **options):
        super().__init__()
        self.trust_env, self.live = False, Live(run, store, pd.Timedelta(keep))
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(app.create_app(self.live, **options), http=TimedConnection, log_config=None)
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    def request(self, method, url, **options):
        return super().request(method, self.url + url, timeout=120, **options)

    def json(self, path, **query):
        answer = self.get(path, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def feed(self, frame):
        """A wide frame, as JSON. Every reading must be taken."""
        rows = [
            {"timestamp": time.isoformat(), "sensor": sensor, "value": value}
            for (time, sensor), value in frame.stack().dropna().items()
        ]
        receipt = self.post("/readings", json=rows).json()
        assert (receipt["accepted"], receipt["rejected"]) == (len(rows), [])

    def play(self, frame, every=1):
        """A post for `every` so many rows. Without HTTP, which is slower."""
        for first in range(0, len(frame), every):
            rows = slice(first, first + every)
            clock = self.live.served.clock
            sent = Sent.of_grid(frame.to_numpy()[rows, :, None], frame.index[rows], clock, list(frame))
            assert self.live.add(sent)["rejected"] == []

    def present(self):
        return pd.Timestamp(self.json("/feed")["present"])

    def stored(self, **query):
        """As a wide frame."""
        rows = pd.DataFrame(self.json("/readings", **query), columns=["timestamp", "sensor", "value"])
        rows["timestamp"] = pd.to_datetime(rows["timestamp"])
        return rows.pivot(index="timestamp", columns="sensor", values="value")

    def holds(self, frame):
        np.testing.assert_allclose(self.stored().reindex_like(frame), frame, rtol=1e-6)

    def gauges(self):
        """Each sample by its name and the values of its labels."""
        answer = self.get("/metrics")
        assert answer.status_code == 200
        samples = (each for family in text_string_to_metric_families(answer.text) for each in family.samples)
        return {
            (each.name.removeprefix("stforecast_"), *each.labels.values()): each.value for each in samples
        }

    def agrees(self, expected, columns=None, **query):
        """With a table that `predict` gave."""
        served = pd.DataFrame(self.json("/forecast", **query))
        assert list(served) == list(expected)
        expected = expected.assign(timestamp=expected["timestamp"].map(pd.Timestamp.isoformat))
        served, expected = (each[columns or list(each)].reset_index(drop=True) for each in (served, expected))
        pd.testing.assert_frame_equal(served, expected, check_dtype=False, atol=1e-4)

    def until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def close(self):
        super().close()
        self.server.should_exit = True
        self.thread.join()
        self.live.store.close()


@pytest.fixture
def serve(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(app, "WATCH_SECONDS", 0.02)
    with ExitStack() as clients:
        yield lambda run=trained.path, store="store", **options: clients.enter_context(
            Client(run, tmp_path / store, **options)
        )


class Machine:
    """Its clock stands still until it is told to wait."""

    def __init__(self):
        self.seconds = pd.Timestamp("2026-06-01", tz="UTC").timestamp()

    def wait(self, span):
        self.seconds += pd.Timedelta(span).total_seconds()


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(clock, "machine_seconds", lambda: machine.seconds)
    return machine


@pytest.fixture(scope="session")
def whole(roads):
    """The simulated readings, without their outages."""
    return roads.frame.astype(float).interpolate().bfill().round(2)


@pytest.fixture(scope="session")
def odd_roads(whole, train_quickly):
    """A run with a map, whose sensors have names that look like markup."""
    names = ['<img src=x onerror=alert(1)> "a\\b"', "=1+1", "Łódź, &amp; Co", *whole.columns[3:]]
    frame = whole.set_axis(names, axis=1)
    north, east = zip(*(divmod(place, 5) for place in range(10)), strict=True)  # the last has no place
    places = pd.DataFrame({"id": names[:10], "latitude": north, "longitude": east})
    places[["latitude", "longitude"]] = places[["latitude", "longitude"]] / 100 + [51, 7]
    return frame, train_quickly(frame, coordinates=places, unit="mph")


@pytest.fixture(scope="session")
def two_way(whole, train_quickly):
    """A road with five sites, each with a sensor for either direction. The last sensor has no place."""

    class TwoWay:
        frame, spacing = whole, 700  # metres
        names = (
            '<img src=x onerror=alert(1)> "a\\b"',
            "A1 Northbound, between the junctions of Mill Lane and Kings Road",
            "Łódź, &amp; Co, or Lodz",
            *(f"A1 Northbound, between the junctions of Mill Lane and exit {each}" for each in range(3, 10)),
            whole.columns[10],
        )

    sites = np.array([0, 1, 2, 3, 4, 4, 3, 2, 1, 0])
    places = pd.DataFrame({"id": whole.columns[:10], "name": TwoWay.names[:10], "latitude": 51.0})
    places["longitude"] = 7 + sites * TwoWay.spacing / (111_195 * np.cos(np.radians(51)))
    links = np.diag([1.0, 1, 1, 1, 0, 1, 1, 1, 1, 0], 1)
    TwoWay.run = train_quickly(whole, graph=links, coordinates=places, unit="mph")
    return TwoWay
