"""Nothing may be quadratic in sensors. These tests count cells, bytes and calls."""

import difflib
import errno
import io
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, spatial
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stforecast import InputError, probe
from stforecast.config import resolve
from stforecast.data.batch import Batch
from stforecast.evaluation import drift
from stforecast.evaluation.scores import BreakdownScores, SensorScores
from stforecast.io import limits
from stforecast.models import MODELS
from stforecast.models.base import Task
from stforecast.models.factories import dense_adjacency
from stforecast.models.lookup import check_size, find_model
from stforecast.reading.graphs.read import read_graph
from stforecast.reporting import forecasts
from stforecast.reporting.breakdown import AREAS, breakdown_blocks
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.weights import save_checkpoint
from stforecast.runs.use import diagnosis, export
from stforecast.runs.use.new_readings import find_sensors
from stforecast.training.checkpoint import Checkpoint

WINDOW, HORIZON = 7, 3
LINEAR = [{"name": name} for name in MODELS if find_model(name).most_sensors is None]
LINEAR += [{"space": space} for space in ("gcn", "chebyshev", "gat")]


def ids(count):
    return tuple(f"s{number}" for number in range(count))


def road(count):
    return sparse.csr_array(sparse.eye(count, k=1, dtype=np.float32))


def spy(monkeypatch, owner, name):
    """The arguments of each call, and then the values of its keywords."""
    calls, real = [], getattr(owner, name)

    def call(*given, **named):
        calls.append((*given, *named.values()))
        return real(*given, **named)

    monkeypatch.setattr(owner, name, call)
    return calls


class Cells(TorchDispatchMode):
    """The size of each tensor that an operation returns."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.sizes += [each.numel() for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        return result


def built(options, sensors):
    config = resolve({"model": options}).model
    task = Task(sensors, WINDOW, HORIZON, 1, road(sensors), 24, 24, daily=True)
    hours = torch.arange(WINDOW)[None]
    batch = Batch(torch.randn(1, WINDOW, sensors, 1), hours / 24, 0.0 * hours)
    return find_model(config.name).build(task, config), batch


def step_cells(options, sensors):
    with Cells() as cells:
        model, batch = built(options, sensors)
        model(batch).quantiles.sum().backward()
    return sum(cells.sizes)


@pytest.mark.parametrize("options", LINEAR, ids=str)
def test_a_training_step_is_linear_in_sensors(options):
    assert step_cells(options, 2000) <= 10 * step_cells(options, 200)


def test_the_count_sees_that_graph_wavenet_is_not():
    assert step_cells({"name": "graph-wavenet"}, 1000) > 10 * step_cells({"name": "graph-wavenet"}, 100)


def test_the_probe_makes_no_tensor_of_all_pairs():
    model, batch = built({}, 1500)
    with Cells() as cells:
        found = probe(model, model.to_tensor(batch), adjacency=road(1500), effort=0.005, progress=False)
    assert found.forecast.hops is not None and max(cells.sizes) < 1500**2 / 3


@pytest.mark.parametrize("form", ["weight", "distance", "sparse", "coordinates"])
def test_a_graph_is_read_in_memory_that_is_linear(form):
    sensors = ids(count := 6000)
    source = pd.DataFrame({"from": sensors[:-1], "to": sensors[1:], form: 7.0})
    if form == "coordinates":
        source = pd.DataFrame({"id": sensors, "lat": np.linspace(30, 40, count), "lon": 9.5})
    tracemalloc.start()
    graph = read_graph(7 * road(count) if form == "sparse" else source, sensors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.edges >= count - 1 and peak < count**2 / 3


def test_sensors_at_one_place_are_not_all_compared(monkeypatch):
    trees = spy(monkeypatch, spatial, "KDTree")
    places = pd.DataFrame({"id": ids(500), "lat": [51.6, 51.601, *[51.5] * 498], "lon": 7.5})
    adjacency = read_graph(places, ids(500)).adjacency.toarray()
    assert len(trees[0][0]) == 2 + 9
    assert ((adjacency[2:, 2:] == 1).sum(1) >= 8).all() and not adjacency.diagonal().any()
    assert adjacency[0].argmax() == 1


def test_naming_every_sensor_for_drift_is_linear(monkeypatch):
    calls, errors = spy(monkeypatch, drift, "ratio"), np.random.default_rng(0).uniform(5, 9, 300)
    by_sensor = SensorScores({"model": errors, "last_value": [1] * 300}, count=[500] * 300, level=[1] * 300)
    breakdown = BreakdownScores([1] * 300, (), None, None, None)
    tested = SimpleNamespace(breakdown=breakdown, model=SimpleNamespace(mae=1), sensors=None)
    found = drift.find_drift(ids(300), SimpleNamespace(sensors=by_sensor), tested, pd.Timedelta(days=1))
    assert [each.mae for each in found.sensors] == pytest.approx(sorted(errors, reverse=True))
    assert len(calls) < 10


@pytest.mark.parametrize("typed", ["s12345x", "t12345"])
def test_a_misspelt_id_is_compared_with_few(monkeypatch, typed):
    calls = spy(monkeypatch, difflib.SequenceMatcher, "set_seq1")
    with pytest.raises(InputError, match="Did you mean s12345 or"):
        find_sensors(typed, ids(13_000))
    assert len(calls) < 1100


def test_a_forecast_spells_each_id_once(monkeypatch):
    calls = spy(monkeypatch, forecasts, "escape_formula")
    text = forecasts.FORMATS[".csv"](pd.DataFrame({"sensor": ["b", "=a"] * 12}))
    assert text.split() == ["sensor", *["b", "'=a"] * 12] and len(calls) == 2


def test_a_crowded_map_shows_the_mean_of_each_area():
    """Its west alternates between 1 and 3, and its east between 4 and 6."""
    points = np.random.default_rng(0).uniform(0, 1, (10_000, 2)).repeat(2, 0)
    errors = np.tile([1, 3], 10_000) + 3 * (points[:, 1] > 0.5)
    breakdown = BreakdownScores(errors.tolist(), hour=[1] * 24, congested=1, free_flow=1, congested_share=0)
    figures = breakdown_blocks(breakdown, ids(20_000), points, None, True)[0].figures
    (dots,) = figures[0].axes.collections
    east, colours = dots.get_offsets()[:, 0], dots.get_array()
    assert len(colours) <= (AREAS + 1) ** 2 and "mean of the sensors" in figures[0].caption
    assert {*colours[east < 53]} == {2} and {*colours[east > 58]} == {5}


def test_what_is_quadratic_by_nature_is_refused(monkeypatch, train_quickly, tmp_path):
    check_size("graph-wavenet", 20_000)
    with pytest.raises(InputError, match=r"graph-wavenet takes at most 20,000 sensors.* has 20,001"):
        check_size("graph-wavenet", 20_001)
    monkeypatch.setattr(find_model("graph-wavenet"), "most_sensors", 10)
    with pytest.raises(InputError, match="takes at most 10 sensors"):
        train_quickly(model="graph-wavenet", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    monkeypatch.setattr(limits, "free_memory", lambda: 2**24)
    with pytest.raises(InputError, match="`adjacency`, a dense matrix of 3,000 sensors"):
        dense_adjacency(road(3000), 3000)


def test_districts_keep_their_roads():
    places = diagnosis.districts(road(50_000), 50_000, 3000)
    assert len({*places}) == 3000 and np.count_nonzero(np.diff(places) > 1) <= 2
    assert (
        len({*diagnosis.districts(None, 50, 30)}) == len({*diagnosis.districts(0 * road(50), 50, 30)}) == 30
    )


@pytest.mark.slow
def test_a_part_of_the_network_is_probed_with_its_own_weights(monkeypatch, train_quickly, roads):
    """With no graph layers a sensor's forecast is its own, so the part must agree with the whole."""
    long = roads.frame.melt(ignore_index=False, var_name="sensor", value_name="speed").reset_index()
    config, columns = {"model.graph_layers": 0, "train.epochs": 1}, ["speed", "flow"]
    long = long.assign(flow=2000 - 20 * long["speed"])
    run = train_quickly(
        long, None, config, graph=roads.edges, value_column=columns, history="1d", probe=False
    )
    monkeypatch.setattr(diagnosis, "MOST_PROBED", 6)
    calls = spy(monkeypatch, diagnosis, "probe")
    found = run.probe(effort=0.001)
    places = [run.sensors.index(name) for name in found.layers[0].sink_rate_by["sensor"]]
    assert len(places) == 6 and "probed on 6 of its 11 sensors" in str(found)
    whole = run.model(**run.loaded.forecaster.tensor_form(run.loaded.tables.sample.map(torch.tensor)))
    torch.testing.assert_close(calls[0][0](**calls[0][1]), whole[:, :, places])


def test_a_checkpoint_goes_straight_to_its_file(tmp_path, monkeypatch):
    state = Checkpoint(weights={str(name): torch.zeros(250_000) for name in range(8)})
    tracemalloc.start()
    save_checkpoint(RunFolder(tmp_path), state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "checkpoint.pt").stat().st_size / 2

    class Full(io.BytesIO):
        def write(self, content):
            if self.tell() > 10**6:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    monkeypatch.setattr(Path, "open", lambda *_: Full())
    with pytest.raises(InputError, match="Free some space"):
        save_checkpoint(RunFolder(tmp_path), state)


def test_a_model_too_large_for_onnx_is_refused(trained, command, monkeypatch, tmp_path):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(export, "MOST_BYTES", (trained.path / "weights.safetensors").stat().st_size // 2)
    assert "an ONNX file holds" in command.refused("export", trained.path, "--out", tmp_path / "model.onnx")
