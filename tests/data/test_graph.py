import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stforecast.data.options import GraphOptions
from stforecast.data.simulate import lay_out, simulate
from stforecast.errors import InputError, InputWarning
from stforecast.reading.graphs.read import read_graph, read_locations

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")

IDS = ["101", "102", "103", "104"]
WEIGHTS = np.array([[1, 0.5, 0, 0], [0, 1, 0.25, 0], [0, 0, 1, 0.75], [0.125, 0, 0, 1]], np.float32)
MATRIX = pd.DataFrame(WEIGHTS, IDS, IDS)
EDGES = pd.DataFrame(
    [(i, j, w) for (i, j), w in MATRIX.stack().items() if w], columns=["from", "to", "weight"]
)
ORDER = ["103", "101", "104", "102"]
PLACES = "id,lat,lon\n101,52.0,4.0\n102,52.001,4.0\n103,52.003,4.0\n104,52.0035,4.0\n"


def dense(source, sensors=IDS, **options):
    graph = read_graph(source, sensors, GraphOptions(**options))
    assert isinstance(graph.adjacency, sparse.csr_array) and graph.adjacency.dtype == np.float32
    return graph.adjacency.toarray()


NAMED = {
    "matrix": MATRIX.to_csv(),
    "matrix with a corner": MATRIX.to_csv(index_label="sensor"),
    "matrix with from and to in its corner": MATRIX.to_csv(index_label="from/to"),
    "matrix with other row order": MATRIX[::-1].to_csv(sep=";", decimal=","),
    "matrix with ids on top": MATRIX.to_csv(index=False),
    "matrix with a title": "Weights\n\n" + MATRIX.to_csv(),
    "edges": EDGES.to_csv(index=False),
    "edges with row numbers": EDGES.to_csv(),
    "edges without a header": EDGES.to_csv(index=False, header=False),
    "edges with spaces": EDGES.to_csv(index=False, header=False, sep=" "),
    "edges in other order": EDGES[["weight", "to", "from"]].rename(columns=str.upper).to_csv(index=False),
    "edges under other names": EDGES.set_axis(["van", "naar", "x"], axis=1).to_csv(index=False),
    "edges with float ids": EDGES.astype(float).to_csv(index=False, sep=";", decimal=","),
    "edges twice": pd.concat([EDGES, EDGES]).to_csv(index=False),
}


@pytest.mark.parametrize("form", NAMED)
def test_every_form_is_put_in_the_datas_order(form, save):
    np.testing.assert_array_equal(dense(save(NAMED[form]), ORDER), MATRIX.loc[ORDER, ORDER])


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("ids", [IDS, list(np.array(IDS, int)), np.array(IDS)])
def test_the_official_pickle(protocol, ids, save):
    content = [ids, {name: i for i, name in enumerate(ids)}, np.asfortranarray(WEIGHTS)]
    path = save(pickle.dumps(content, protocol), "adj.pkl")
    np.testing.assert_array_equal(dense(path, ORDER), MATRIX.loc[ORDER, ORDER])


def test_frames_are_matched_by_id():
    for frame in MATRIX, MATRIX.set_axis(map(int, IDS)), EDGES, EDGES[::-1], EDGES.astype(float):
        np.testing.assert_array_equal(dense(frame, ORDER), MATRIX.loc[ORDER, ORDER])


def test_a_graph_without_ids_matches_by_position(tmp_path, save):
    np.save(tmp_path / "a.npy", WEIGHTS)
    np.savetxt(tmp_path / "a.txt", WEIGHTS)
    sparse.save_npz(tmp_path / "a.npz", sparse.csc_array(WEIGHTS))
    frame = pd.DataFrame(WEIGHTS)
    frame.to_excel(tmp_path / "a.xlsx")
    texts = [
        save(frame.to_csv(index=i, header=h), f"{i}{h}.csv") for i, h in [(0, 0), (0, True), (True, True)]
    ]
    for source in WEIGHTS, WEIGHTS.tolist(), sparse.coo_matrix(WEIGHTS), frame, *texts, *tmp_path.glob("a.*"):
        np.testing.assert_array_equal(dense(source, ORDER), WEIGHTS)
        with pytest.raises(InputError, match="it has 4 sensors and the data has 3"):
            dense(source, IDS[:3])


@pytest.mark.parametrize("base", [0, 1])
def test_edges_by_position(base):
    edges = EDGES.replace(
        {end: {name: str(i + base) for i, name in enumerate(IDS)} for end in ("from", "to")}
    )
    with pytest.raises(InputError, match="--graph-match position"):
        dense(edges, list("0123") if base else IDS)
    np.testing.assert_array_equal(dense(edges[::-1], match="position"), WEIGHTS)


@pytest.mark.parametrize(
    "text", ["a,b\nb,c\n", "from,to\na,b\nb,c\n", "Roads\nsource;target\nA;B\nB;C\n", "a,b,1\nb,c,1\n"]
)
def test_pairs_of_words(text, save):
    assert dense(save(text), list("abc")).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_three_edges_are_no_matrix(save):
    path = save("0,1,0.5\n1,2,0.25\n2,0,1\n")
    assert dense(path, list("012")).tolist() == [[0, 0.5, 0], [0, 0, 0.25], [1, 0, 0]]


def test_a_shuffled_distance_table_with_extra_ids():
    table = pd.DataFrame(
        [(102, 103, 300), (999, 101, 9e4), (101, 102, 100), (103, 101, 2000), (101, 101, 0), (103, 998, 5)],
        columns=["from", "to", "distance"],
    )
    graph = read_graph(table, IDS[:3])
    near, far = np.exp(-((np.array([100, 300]) / np.std([300, 100, 2000, 0])) ** 2))
    np.testing.assert_allclose(graph.adjacency.toarray(), [[1, near, 0], [0, 0, far], [0, 0, 0]], rtol=1e-6)
    assert "Matched 3 sensors by id, and ignored 2" in graph.notes[0]


def test_a_matrix_of_distances_weighs_the_nearer_sensor_more(save):
    distances = np.array([[0, 100, 9000], [100, 0, 8900], [9000, 8900, 0]])
    for source in distances, save("0,100,9000\n100,0,8900\n9000,8900,0\n"):
        assert "as distances" in read_graph(source, IDS[:3]).notes[1]
        weights = dense(source, IDS[:3], threshold=0)
        np.testing.assert_allclose(weights, np.exp(-((distances / distances.std()) ** 2)), rtol=1e-6)
        assert weights[0, 1] > weights[0, 2]
        np.testing.assert_array_equal(dense(source, IDS[:3], kind="weights"), distances)


@pytest.mark.parametrize("no_road", [0, np.inf])
def test_no_road_in_a_distance_matrix(no_road):
    weights = dense(np.array([[0, 40, no_road], [no_road, 0, 90], [200, no_road, 0]]), IDS[:3])
    assert weights[0, 1] > weights[1, 2] > 0 == weights[0, 2] == weights[1, 0]


@pytest.mark.parametrize("distances", [(500, 500), (500, 510)])
def test_distances_that_are_all_alike_keep_their_roads(distances):
    weights = dense(pd.DataFrame({"from": IDS[:2], "to": IDS[1:3], "cost": distances}), IDS[:3])
    assert [weights[0, 1], weights[1, 2]] == pytest.approx([np.exp(-1)] * 2, abs=0.01)


def test_extra_sensors_are_cut_and_absent_ones_isolated():
    np.testing.assert_array_equal(dense(MATRIX, IDS[:2]), WEIGHTS[:2, :2])
    with pytest.warns(InputWarning, match="lacks 1 of the data's sensors: 'new'"):
        np.testing.assert_array_equal(dense(MATRIX, [*IDS, "new"]), np.pad(WEIGHTS, (0, 1)))


def test_ids_that_disagree_need_a_flag():
    sensors = [*IDS[:3], "renamed"]
    with pytest.raises(InputError, match=r"'renamed'.*'104'.*--graph-match position.*--graph-absent isolate"):
        dense(MATRIX, sensors)
    np.testing.assert_array_equal(dense(MATRIX, sensors, match="position"), WEIGHTS)
    with pytest.warns(InputWarning):
        assert not dense(MATRIX, sensors, absent="isolate")[3].any()
    with pytest.raises(InputError, match="lacks 2 of the data's 2 sensors"):
        dense(MATRIX, ["x", "y"], absent="isolate")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,cost\n101,102,5\n102,103,-2\n", r"row 3, column 'cost'.*negative \(-2\)"),
        ("from,to,weight\n101,102,NaN\n102,103,1\n", r"row 2, column 'weight'.*NaN"),
        ("from,to,weight\n101,102,inf\n103,104,1\n", "a weight is infinite"),
        ("from,to,cost\n101,102,far\n102,103,1\n", "row 2.*'far' is not a number"),
        ("from,to,cost\n101,,5\n102,103,1\n", "row 2, column 'to': no sensor id"),
        ("from,to,cost,length\n101,102,5,6\n", "--graph-column"),
        ("from,to,cost\n", "no rows"),
        (MATRIX.replace(0.5, np.nan).to_csv(), "from sensor '101' to '102'.*NaN"),
        (MATRIX.rename(columns={"102": "101"}).to_csv(index_label="id"), "'101' is repeated"),
        (MATRIX.rename(index={"102": "7"}).to_csv(), "'102' has a column but no row"),
        ("0,1,0,0,1\n1,0,1,0,0\n", "2 rows of 5 columns"),
        ("time,a,b\n2024-01-01,1,2\n2024-01-02,1,2\n2024-01-03,1,2\n", "Give a square matrix"),
        (PLACES + "101,53,4\n", "row 6: the sensor id '101' is repeated"),
        (PLACES.replace("52.0,", "520,"), "row 2: 520, 4 is no latitude"),
        ("id,lat\n101,52.5\n", "'lat' alone"),
    ],
)
def test_bad_graphs(text, message, save):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        dense(save(text))


@pytest.mark.parametrize(
    "text",
    [
        PLACES,
        PLACES.replace("4.0", "4.001").partition("\n")[2].replace("52.0,", "52.0000001,"),
        PLACES.upper(),
    ],
)
def test_coordinates_link_the_nearest(text, save):
    graph = read_graph(save(text), IDS[::-1], GraphOptions(neighbours=1))
    metres = np.array([55.6, 111.2])  # a degree of latitude is 111.2 km
    near, far = np.exp(-(metres**2) / np.mean(metres**2))
    expected = [[0, near, 0, 0], [near, 0, 0, 0], [0, 0, 0, far], [0, 0, far, 0]]
    np.testing.assert_allclose(graph.adjacency.toarray(), expected, atol=1e-3)
    assert graph.locations.coordinates[:, 0] == pytest.approx([52.0035, 52.003, 52.001, 52])


def test_two_sensors_at_one_place_stay_two():
    places = pd.DataFrame({"ID": IDS, "Lat": [34, 34, 34.1, 34.1], "Lng": -118.0, "Direction": list("NSNS")})
    assert dense(places, neighbours=1).tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


def test_coordinates_are_nan_where_unknown(save):
    with pytest.warns(InputWarning, match="'new'"):
        found = read_locations(save(PLACES + "105,0,0\n"), ["102", "new", "105"]).coordinates
    np.testing.assert_array_equal(found, [[52.001, 4], [np.nan] * 2, [np.nan] * 2])
    with pytest.raises(InputError, match="no coordinates"):
        read_locations(EDGES, IDS)


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_survives_a_shuffle_and_a_cut(seed, save):
    rng = np.random.default_rng(seed)
    ids = [f"{'s' * (seed % 2)}{n}" for n in rng.choice(900, rng.integers(3, 14), replace=False) + 100]
    weights = np.maximum(
        rng.random((len(ids),) * 2).round(2) * (rng.random((len(ids),) * 2) < 0.8), np.eye(len(ids))
    )
    matrix, sensors = pd.DataFrame(weights, ids, ids), list(rng.permutation(ids)[1:])
    edges = matrix.stack().sample(frac=1, random_state=seed).to_csv(header=False)
    for text in matrix.to_csv(), matrix.to_csv(index=False), edges:
        np.testing.assert_allclose(dense(save(text), sensors), matrix.loc[sensors, sensors], rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\\E(,x\n101,\n,103\n",
        "101,1e999\n0.1,0.7\n0.4,0.8\n",
        "from,to\n101,102,,to,2024-02-30\n,,,,2024-02-30\n102,103,700,to,2024-02-30\n",
        "id,geometry\n101,POINT (4 52)\n102,POINT (5 52)\n",
    ],
)
def test_what_fuzzing_found_gets_a_message_of_its_own(text, save):
    with pytest.raises(InputError) as caught:
        dense(save(text))
    assert caught.value.__cause__ is None


def test_ids_that_a_spreadsheet_has_reformatted_still_match():
    edges = pd.DataFrame({"from": ["7.73869E+05", "17"], "to": ["767,541", "773869.0"]})
    assert dense(edges, ["773869", "767541", "0017"]).tolist() == [[0, 1, 0], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(("name", "kept"), [("distance", [100, 400]), ("weight", [900, 400])])
def test_of_repeated_links_the_shortest_or_heaviest_is_kept(name, kept):
    edges = pd.DataFrame({"from": [101, 101, 102], "to": [102, 102, 103], name: [900, 100, 400]})
    np.testing.assert_array_equal(dense(edges, IDS[:3]), dense(edges[1:].assign(**{name: kept}), IDS[:3]))


def test_every_sensor_of_the_demo_is_on_the_map():
    series, graph = simulate(days=1)
    places = read_locations(lay_out(graph), series.sensors, GraphOptions()).coordinates
    assert np.isfinite(places).all() and len(np.unique(places, axis=0)) == len(series.sensors)


@pytest.mark.parametrize("seed", range(5))
def test_distances_under_1_do_not_pass_for_weights(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 0.7, (8 + 15 * seed, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2).round(4)
    sensors = list(map(str, range(len(points))))
    with pytest.raises(InputError, match="--graph-kind distances"):
        read_graph(distances, sensors)
    nearest = read_graph(distances, sensors, GraphOptions(kind="distances")).adjacency.toarray()
    np.testing.assert_allclose(nearest, read_graph(1000 * distances, sensors).adjacency.toarray(), rtol=1e-5)
    for weights in np.exp(-9 * distances**2), rng.uniform(0.01, 1, distances.shape), np.ones_like(distances):
        np.fill_diagonal(weights, 0)
        np.testing.assert_allclose(read_graph(weights, sensors).adjacency.toarray(), weights, rtol=1e-6)


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"Name": "Mill Lane"}, "Mill Lane"),
        ({"site_description": "Mill Lane", "lanes": 3}, "Mill Lane"),
        ({"name": "N/A", "description": "Mill Lane"}, "Mill Lane"),
        ({"Road": "A1", "Direction": "northbound", "Name": "Mill Lane"}, "A1 northbound, Mill Lane"),
        ({"Fwy": 101, "Dir": "S", "Name": "Lucas Valley"}, "101 S, Lucas Valley"),
        ({"Fwy": "SR2-E", "Direction": "E"}, "SR2-E"),
        ({"road": "A1", "direction": "Northbound", "name": "A1 northbound J3"}, "A1 northbound J3"),
        ({"Bezeichnung": "Südring", "Richtung": "Ost"}, "Südring, Ost"),
        ({"道路": "北四环", "方向": "东", "站点名称": "中关村"}, "北四环 东, 中关村"),
        ({"direction": "inbound"}, "102, inbound"),
        ({"direction": -1, "code": 120}, None),
    ],
)
def test_sensors_take_their_names_from_the_table_of_locations(columns, name):
    table = pd.DataFrame({"sensor_id": [102, 101], "latitude": [51.1, 51.2], "longitude": 7.0, **columns})
    names = read_locations(table, ["101", "102"]).names
    assert (names and names[1]) == name
    assert read_graph(table, ["101", "102"]).locations.names == names
