"""Against a local server. The catalogue's own entries are replaced, so no test reaches their addresses."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from stforecast.data import catalogue
from stforecast.data.catalogue import CATALOGUE as PUBLISHED
from stforecast.data.catalogue import Dataset, Download
from stforecast.data.options import GraphOptions
from stforecast.errors import InputError
from stforecast.reading.graphs.read import default_graph, graph_for
from stforecast.reading.read import read_series

FLOWS = np.arange(1.0, 61).reshape(10, 3, 2)
np.savez(buffer := io.BytesIO(), data=FLOWS)
FILES = {
    "TOY.npz": buffer.getvalue(),
    "TOY.csv": b"from,to,weight\n30,10,0.5\n10,20,0.25\n",
    "far.csv": b"from,to,cost\n0,1,10\n1,2,20\n2,0,900\n",
    "TOY.txt": b"10\n30\n20\n",
    "places.csv": b"id,lat,lon\n10,1.5,2\n20,3.5,4\n30,5.5,6\n",
    "bay.csv": b"time,10\n2017-03-12 01:50,1\n2017-03-12 01:55,2\n2017-03-12 03:00,3\n2017-03-12 03:05,4\n",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        _, answer, name = self.path.split("/")
        body = FILES[name] if answer in ("good", "cut") else b"<html>Sign in</html>"
        self.send_response(int(answer) if answer.isdigit() else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:9] if answer == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.setattr(catalogue, "CATALOGUE", {})
    monkeypatch.delenv(catalogue.FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offer(server):
    def offer(*answers, readings="TOY.npz", graph="TOY.csv", **fields):
        def file(name):
            addresses = tuple(f"http://127.0.0.1:{server.server_port}/{answer}/{name}" for answer in answers)
            return Download(name, hashlib.sha256(FILES[name]).hexdigest(), addresses)

        fields = fields or {"ids": file("TOY.txt"), "start": "2018-09-01", "locations": file("places.csv")}
        catalogue.CATALOGUE["toy"] = Dataset("toy", file(readings), file(graph), (0.6, 0.2), **fields)

    return offer


def test_fetch_downloads_once_and_takes_the_next_address(offer, server):
    offer("404", "good")
    paths = catalogue.fetch("TOY")
    assert len(paths) == 4 and all(path.read_bytes() == FILES[path.name] for path in paths)
    server.asked.clear()
    assert catalogue.fetch("toy") == paths and not server.asked


def test_a_name_gives_the_series_its_split_and_its_graph(offer, read):
    offer("good")
    series = read("toy")
    assert (series.sensors, series.split) == (("10", "30", "20"), (0.6, 0.2))
    assert series.index[1] == pd.Timestamp("2018-09-01 00:05")
    np.testing.assert_array_equal(series.values, FLOWS[..., :1])
    graph = default_graph("toy", series.sensors)
    assert graph.adjacency.toarray().tolist() == [[0, 0, 0.25], [0.5, 0, 0], [0, 0, 0]]
    assert graph.locations.coordinates[:, 0].tolist() == [1.5, 5.5, 3.5]
    assert default_graph("toy.csv", series.sensors) is None


def test_a_name_gives_the_series_its_unit(offer, read):
    offer("good", start="2018-09-01", unit="veh/h")
    assert read("toy").unit == "veh/h"


@pytest.mark.parametrize(
    ("unweighted", "flags", "edges"),
    [
        (False, [], 2),
        (False, ["--graph-threshold", 0], 3),
        (True, [], 3),
        (True, ["--graph-threshold", 0.1], 2),
    ],
)
def test_a_given_threshold_overrides_the_entrys_own_rule(unweighted, flags, edges, offer, command):
    offer("good", graph="far.csv", start="2018-09-01", unweighted=unweighted)
    assert json.loads(command("inspect", "toy", "--json", *flags).stdout)["edges"] == edges


def test_pems04_keeps_every_listed_link(shared, monkeypatch):
    catalogue.CATALOGUE["pems04"] = PUBLISHED["pems04"]
    monkeypatch.setattr(catalogue, "obtain", lambda entry, file: shared / entry.name / file.name)
    links, expected = pd.read_csv(shared / "pems04/PEMS04.csv"), np.zeros((307, 307))
    expected[links["from"], links["to"]] = 1
    graph = default_graph("pems04", [str(i) for i in range(307)])
    np.testing.assert_array_equal(graph.adjacency.toarray(), expected)


def test_a_skipped_hour_stays_closed_as_in_published_tables(offer, read):
    offer("good", readings="bay.csv", close_gaps=True)
    series = read("toy")
    assert series.values.ravel().tolist() == [1, 2, 3, 4] and series.index[2].hour == 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [("403", "answered 403"), ("404", "answered 404"), ("page", "web page"), ("cut", "broke off")],
)
def test_a_failed_download_says_how_to_supply_the_file_and_leaves_nothing(answer, cause, offer, tmp_path):
    offer(answer)
    with pytest.raises(InputError, match=f"{cause}.*put it at datasets.TOY.npz"):
        catalogue.fetch("toy")
    assert not list(tmp_path.glob("datasets/**/*"))


def test_a_file_put_there_by_hand_serves(offer, server, tmp_path, monkeypatch, save, read):
    offer("404")
    monkeypatch.setenv(catalogue.FOLDER_VARIABLE, str(tmp_path))
    save(FILES["TOY.npz"], "TOY.npz")
    save(FILES["TOY.txt"], "TOY.txt")
    assert read("toy").sensors == ("10", "30", "20")
    assert not server.asked


@pytest.mark.parametrize("place", ["datasets", "datasets/toy"])
@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("TOY.npz", "in place of the name toy"),
        ("TOY.txt", "in place of the name toy"),
        ("TOY.csv", "--graph"),
        ("places.csv", "--coordinates"),
    ],
)
def test_a_file_with_another_hash_is_refused_and_kept(name, remedy, place, offer, command, tmp_path):
    offer("good")
    (tmp_path / place).mkdir(parents=True)
    copy = tmp_path / place / name
    copy.write_bytes(FILES[name] + b"\n")
    # The locations serve only the map, so the readings are used without them.
    reading = command("inspect", "toy").stdout if name == "places.csv" else command.refused("inspect", "toy")
    for message in reading, command.refused("fetch", "toy"):
        assert f"{name}: it is not the published file" in message and remedy in message
    assert copy.read_bytes() == FILES[name] + b"\n"


def test_an_unwritable_folder(offer, save):
    offer("good")
    save("a file in the way", "datasets")
    with pytest.raises(InputError, match="cannot write there"):
        catalogue.fetch("toy")


def test_a_wrong_name(offer, read):
    offer("good")
    with pytest.raises(InputError, match="The catalogue has toy"):
        catalogue.fetch("paris")
    with pytest.raises(InputError, match="Did you mean toy"):
        read("toys")


def test_the_published_hashes_are_those_of_the_real_files(shared):
    """Of those that are samples as they stand: two graphs with their locations, and PEMS04's edges."""
    hashes = {
        shared / entry.name / file.name: file.sha256 for entry in PUBLISHED.values() for file in entry.files
    }
    copies = [copy for copy in hashes if copy.exists()]
    assert len(copies) >= 5
    for copy in copies:
        assert hashlib.sha256(copy.read_bytes()).hexdigest() == hashes[copy], copy


def test_m_dense_is_read_as_hourly_counts_without_a_header_or_a_graph(shared, tmp_path, monkeypatch):
    published = pd.read_parquet(shared / "published/m-dense.parquet")[:500]
    published.to_csv(tmp_path / "sp_data.csv", sep=" ", header=False, index=False)
    monkeypatch.setattr(catalogue, "CATALOGUE", PUBLISHED)
    monkeypatch.setattr(catalogue, "obtain", lambda entry, file: tmp_path / file.name)
    series = read_series("M_DENSE")
    assert (series.index == published.index).all() and series.zeros == ("real",)
    np.testing.assert_allclose(series.values[..., 0], published, rtol=1e-6)
    assert graph_for("m-dense", None, series.sensors, GraphOptions()) is None
