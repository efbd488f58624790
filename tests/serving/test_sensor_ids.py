"""A spelling means the same sensor wherever it is given."""

import numpy as np
import pandas as pd
import pytest

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.evaluation.saved.joining import with_readings
from stforecast.reading.graphs.read import read_graph, read_locations
from stforecast.reading.known import read_known
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.new_readings import match

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")

ANCHOR = "anchor"  # is named beside each spelling, so that no source is refused for sharing no sensor
IDS = ["17", "Quay", "-E12", "ab", "AB", "5", "05", "1234", "8+N", ANCHOR]
MEANINGS = {
    "17": "17",
    "17.0": "17",
    "017": "17",
    "1,234": "1234",
    "1.234E+03": "1234",
    "8.0+n": "8+N",
    "QUAY": "Quay",
    "'-E12": "-E12",
    "'-e12": "-E12",
    "ab": "ab",
    "AB": "AB",
    "Ab": None,
    "05": "05",
    "5.0": None,
    "170": None,
}


class Doors:
    """Each method gives the run's id for a spelling, or None."""

    def __init__(self, frame, run, server, folder):
        self.frame, self.run, self.server = frame, run, server
        self.loaded = LoadedRun.open(run.path, None)
        self.csv = folder / "readings.csv"
        frame.to_csv(self.csv)

    def _recent(self, name):
        return self.frame[[ANCHOR, "17"]].tail(7).set_axis([ANCHOR, name], axis=1)

    def _other(self, chosen):
        (sensor,) = set(np.array(IDS)[chosen]) - {ANCHOR} or {None}
        return sensor

    def wide_file(self, name):
        return self._other(~match(self._recent(name), self.loaded.record, ReadOptions(), {}).absent)

    def long_file(self, name):
        rows = self._recent(name).rename_axis(columns="sensor").stack().rename("value").reset_index()
        return self._other(~match(rows, self.loaded.record, ReadOptions(), {}).absent)

    def edge_list(self, name):
        edges = pd.DataFrame({"from": [ANCHOR, *IDS], "to": [name, *IDS], "weight": 1.0})
        return self._other(read_graph(edges, IDS).adjacency.toarray()[-1] > 0)

    def locations(self, name):
        table = pd.DataFrame({"id": [ANCHOR, name], "latitude": [51.1, 51.2], "longitude": 7.5})
        options = self.loaded.config.graph.model_copy(update={"absent": "isolate"})
        return self._other(~np.isnan(read_locations(table, IDS, options).coordinates[:, 0]))

    def known_inputs(self, name):
        rows = self._recent(name).rename_axis(columns="sensor").stack().rename("rain").reset_index()
        return self._other(np.unique(read_known(rows, IDS, ReadOptions()).places))

    def flag(self, name):
        try:
            return self.run.predict(self.frame.tail(7), sensor=name)["sensor"][0]
        except InputError:
            return None

    def saved_forecasts(self, name):
        rows = pd.DataFrame({"timestamp": self.frame.index[-1], "sensor": [ANCHOR, name], "step": 1})
        joined, _, _ = with_readings("saved", rows, str(self.csv), ReadOptions(screen=False), None, [])
        return self._other(np.isclose(self.frame.iloc[-1], joined["target"][1]))

    def query(self, name):
        answer = self.server.get("/forecast", params={"sensor": name})
        return answer.json()[0]["sensor"] if answer.ok else None

    def posted_row(self, name):
        now = self.frame.index[-1]
        self.server.feed(self.frame.tail(1))
        self.server.post("/readings", json=[{"timestamp": now.isoformat(), "sensor": name, "value": 33.0}])
        return self._other((self.server.stored().loc[now, IDS] == 33).to_numpy())

    def posted_table(self, name):
        now = self.frame.index[-1]
        self.server.feed(self.frame.tail(1))
        self.server.post("/readings", data=(self._recent(name).tail(1) * 0 + 33).to_csv())
        return self._other((self.server.stored().loc[now, IDS] == 33).to_numpy())


@pytest.fixture(scope="module")
def network(whole, train_quickly):
    frame = whole.iloc[:400, : len(IDS)].set_axis(IDS, axis=1)
    frame.iloc[-1] = 50.0 + np.arange(len(IDS))  # so that a reading tells its sensor
    return frame, train_quickly(frame)


@pytest.mark.slow
@pytest.mark.parametrize("door", [name for name in vars(Doors) if not name.startswith("_")])
def test_a_spelling_means_one_sensor_at_every_door(door, network, serve, tmp_path):
    frame, run = network
    server = serve(run.path)
    server.feed(frame.tail(7))
    meant = getattr(Doors(frame, run, server, tmp_path), door)
    assert {name: meant(name) for name in MEANINGS} == MEANINGS


def test_an_update_and_the_store_keep_sensors_that_are_spelled_anew(network, serve, whole, tmp_path):
    _, run = network
    respelled = ["17.0", "QUAY", "'-e12", "Ab", "AB", "5.0", "05", "1,234", "8.0+n", ANCHOR]
    later = whole.iloc[400:1000, : len(IDS)].set_axis(respelled, axis=1)
    updated = run.update(later, out=tmp_path / "new", progress=False)
    assert list(updated.sensors) == [MEANINGS.get(name) or name for name in respelled]

    store = serve(run.path).live.store
    with store.transaction():
        places = store.places("readings", respelled, ["value"])[:, 0]
    assert [IDS[at] if at < len(IDS) else None for at in places[:-1]] == [*map(MEANINGS.get, respelled[:-1])]


def test_a_column_never_takes_the_place_of_one_that_is_spelled_right(network, serve):
    frame, run = network
    table = frame.tail(7).assign(**{"017": 33.0})
    pd.testing.assert_frame_equal(run.predict(table), run.predict(frame.tail(7)))
    server = serve(run.path)
    receipt = server.post("/readings", data=table.to_csv()).json()
    assert receipt["rejected_count"] == 7 and "to the letter" in receipt["rejected"][0]["reason"]
    server.holds(frame.tail(7))


def test_a_flag_that_could_be_two_sensors_names_both(network):
    frame, run = network
    with pytest.raises(InputError, match=r"Did you mean ab or AB\?"):
        run.predict(frame.tail(7), sensor="Ab")
