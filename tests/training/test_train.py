import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stforecast
from stforecast import InputError, InputWarning
from stforecast.config import resolve
from stforecast.data import split
from stforecast.data import windows as windowing
from stforecast.models.base import Task
from stforecast.runs.fit import pipeline, problem
from stforecast.runs.store.folder import RunFolder
from stforecast.training.module import Learner
from stforecast.training.plan import make_plan

pytestmark = pytest.mark.slow


def test_a_run_folder_is_complete(trained):
    assert {file.name for file in trained.path.iterdir()} - {".lock"} == {
        *("run.json", "config.yaml", "metrics.json", "training.json", "probe.json", "report.html"),
        *("weights.safetensors", "tables.safetensors", "details.safetensors", "tensorboard"),
    }
    metrics = json.loads((trained.path / "metrics.json").read_text())
    windows = {"train": 796, "val": 114, "test": 229}  # of 1152 - 7 - 3 + 1, less 2 at each border
    assert metrics["protocol"] == {"window": 7, "horizon": 3, "zeros": "missing", "windows": windows}
    assert list(metrics["test"]) == ["model", "last_value", "historical_average"] and metrics["format"] == 1
    board = EventAccumulator(str(trained.path / "tensorboard")).Reload()
    epochs = RunFolder(trained.path).training.epochs
    assert [point.value for point in board.Scalars("mae/val")] == pytest.approx(
        [each.val_mae for each in epochs]
    )
    assert len(board.Images("attention/temporal.0")) == 2


def test_the_default_model_learns_to_beat_both_baselines(roads, tmp_path):
    test = stforecast.train(roads.frame, roads.adjacency, tmp_path, epochs=3, progress=False).metrics["test"]
    for step in 2, 5, 11:
        assert test["model"]["mae"][step] < min(test[name]["mae"][step] for name in test if name != "model")


def test_a_seed_fixes_the_metrics(trained, train_quickly, roads):
    assert train_quickly(roads.frame, graph=roads.edges).metrics == trained.metrics
    assert train_quickly(seed=1).metrics["val"] != trained.metrics["val"]


def fitted(run):
    """All that comes from the training rows. With one epoch, validation has no weights to choose."""
    folder = RunFolder(run.path)
    tables = [folder.tables[name].tolist() for name in ("historical_average", "congested_below")]
    return folder.record.mean, folder.record.std, tables, (run.path / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("start", [0, 100])
def test_nothing_is_fitted_to_a_row_outside_training(train_quickly, roads, monkeypatch, start):
    cut = split.cut
    monkeypatch.setattr(split, "cut", lambda *given: replace(cut(*given), train=range(start, 800)))
    stop = 800 + 7 + 3 - 1

    def with_other(*rows):
        frame = roads.frame.fillna(60)
        for each in rows:
            frame.iloc[each] *= 0.3
        return fitted(train_quickly(frame, epochs=1))

    plain = with_other()
    assert with_other(slice(start), slice(stop, None)) == plain
    assert with_other(start) != plain != with_other(stop - 1)


def test_rewriting_the_test_period_changes_no_validation_figure(trained, train_quickly, roads):
    frame = roads.frame.copy()
    frame.iloc[800 + 114 + 7 + 3 - 1 :] *= 0.5  # from the first row that no validation window touches
    other = train_quickly(frame, graph=roads.adjacency, probe=True)
    assert other.metrics["val"] == trained.metrics["val"] and other.metrics["test"] != trained.metrics["test"]
    for name in "weights.safetensors", "tables.safetensors", "probe.json":
        assert (other.path / name).read_bytes() == (trained.path / name).read_bytes()


def test_the_best_epoch_is_kept_and_patience_ends_the_run(train_quickly, monkeypatch):
    real, offsets, validate = [], iter([20, 0, 10, 10, 10]), Learner.on_validation_epoch_end

    def spoiled(learner):
        validate(learner)
        real.append(learner.mae["val"])
        learner.mae["val"] += next(offsets)

    monkeypatch.setattr(Learner, "on_validation_epoch_end", spoiled)
    run = train_quickly(epochs=9, config={"train.patience": 2})
    training = RunFolder(run.path).training
    assert (len(training.epochs), training.best_epoch, training.ended) == (4, 2, "stopped early")
    assert run.metrics["val"]["model"]["overall"]["mae"] == pytest.approx(real[1]) != real[-1]


def test_each_test_window_is_scored_once(roads, monkeypatch):
    monkeypatch.setattr(windowing, "MOST_WINDOWS", 4)
    batches = problem.prepare(roads.csv, None, None, resolve()).windows().in_order(range(5, 15))
    assert [batch.tolist() for batch in batches] == [[5, 6, 7, 8], [9, 10, 11, 12], [13, 14]]


def test_a_window_and_horizon_longer_than_a_day_keep_the_profile(train_quickly, roads):
    hourly = roads.frame.set_axis(pd.date_range("2024-01-01", periods=len(roads.frame), freq="1h"))
    assert train_quickly(hourly, window=24, horizon=24).model.profile.by_kind.any()
    with pytest.warns(InputWarning, match="does without a daily profile"):
        assert train_quickly(roads.frame.head(500)).model.profile is None


@pytest.mark.parametrize("fault", [InputError("It has no axis."), ZeroDivisionError("by zero")])
def test_a_run_finishes_whatever_the_probe_raises(train_quickly, trained, monkeypatch, fault):
    def probe(*_, **__):
        raise fault

    monkeypatch.setattr(pipeline, "probe_run", probe)
    monkeypatch.setattr("stforecast.training.monitoring.probe", probe)
    with pytest.warns(InputWarning, match=f"could not be probed.*{fault}"):
        assert train_quickly(probe=True).metrics == trained.metrics


def test_the_probe_can_be_turned_off(roads, command, tmp_path, monkeypatch):
    for module in "runs.use.diagnosis", "training.monitoring":
        monkeypatch.setattr(f"stforecast.{module}.probe", lambda *_, **__: pytest.fail("probed"))
    command("train", roads.csv, *command.quick, "--no-probe", "--out", tmp_path)
    assert (tmp_path / "report.html").exists() and not (tmp_path / "probe.json").exists()


def test_a_missing_zero_stays_masked_through_scaling(train_quickly, roads):
    with pytest.warns(InputWarning, match="Took 86 zeros as missing"):
        with_zeros = train_quickly(roads.frame.fillna(0), graph=roads.adjacency).metrics
    assert with_zeros == train_quickly().metrics
    frame = roads.frame.copy()
    frame.iloc[-20:, 0] = 0
    assert train_quickly(frame, zeros="real").metrics["zero_targets"] == 3 * 20 - 3


def test_an_outage_longer_than_a_batch_trains(train_quickly, roads):
    frame = roads.frame.copy()
    frame.iloc[20:780] = np.nan
    assert train_quickly(frame, batch_size=1).metrics["test"]["model"]["overall"]["mae"] > 0


@pytest.mark.parametrize(
    "options",
    [
        {"model": "stid"},
        {"model": "graph-wavenet", "batch_size": 4},
        {
            "attention": "clock",
            "diagonal": "dropout",
            "config": {"model.space": "gcn", "protocol.purge": True},
        },
        {"config": {"model.space": "gat"}},
        {"window": 1, "horizon": 1, "diagonal": "mask"},
        {
            "window": 37,
            "config": {"model.embeddings": False, "model.profile": False, "model.graph_layers": 0},
        },
    ],
    ids=str,
)
def test_every_model_trains_moves_and_forecasts_without_its_data(options, train_quickly, roads, tmp_path):
    data = shutil.copy(roads.csv, tmp_path / "speeds.csv")
    run = train_quickly(data, tmp_path / "here", graph=roads.edges, probe=True, page=True, **options)
    assert run.evaluate()["test"] == run.metrics["test"]
    forecast = run.predict(roads.frame)
    data.unlink()
    moved = stforecast.load(run.path.rename(tmp_path / "there"))
    pd.testing.assert_frame_equal(moved.predict(roads.frame), forecast)
    assert forecast["forecast"].between(15, 90).all()
    with pytest.warns(stforecast.InputWarning, match="scores stored"):
        assert moved.evaluate()["test"] == moved.metrics["test"]


def test_further_channels_are_read_but_not_forecast(train_quickly, roads):
    long = roads.frame.melt(ignore_index=False, var_name="sensor", value_name="speed").reset_index()
    long["flow"] = 3000 - 40 * long["speed"]
    run = train_quickly(long, value_column="speed", input_columns=["flow"])
    forecast = run.predict(long)["forecast"]
    assert forecast.between(15, 90).all() and not forecast.equals(
        run.predict(long.assign(flow=9))["forecast"]
    )
    with pytest.warns(stforecast.InputWarning, match="no column 'flow'; it counts as missing"):
        without = run.predict(roads.frame)["forecast"]
    assert without.equals(run.predict(long.assign(flow=long["flow"].where(long.index == 0)))["forecast"])


@pytest.mark.parametrize(("sensors", "batch"), [(2, 12), (800, 3), (8600, 1)])
def test_the_batch_adapts_to_the_network(sensors, batch):
    assert make_plan(resolve(), Task(sensors, 12, 12), windows=790).batch_size == batch


def test_a_gpu_that_is_listed_but_unusable_gives_way_to_the_cpu(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.warns(InputWarning, match="on the CPU.*no kernel image is available$"):
        assert make_plan(resolve(), Task(5, 7, 3), windows=790).device == "cpu"
    with pytest.raises(InputError, match=r"cannot use it \(CUDA error.*train.device=cpu"):
        make_plan(resolve({"train.device": "cuda"}), Task(5, 7, 3), windows=790)


def test_a_step_too_large_for_memory_is_refused_beforehand(train_quickly, tmp_path):
    config = {"model.width": 4096, "model.blocks": 100, "model.feedforward": 16384}
    with pytest.raises(InputError, match=r"GiB.*Lower --batch-size"):
        train_quickly(out=tmp_path / "run", config=config)
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_says_what_to_lower(train_quickly, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "training_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InputError, match=r"Out of memory\. Lower --batch-size"):
        train_quickly(out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("file", "windows", "expected", "tolerance"),
    [
        (
            "ten-sensors.h5",
            [23974, 3425, 6850],
            {
                "mae": [3.3598, 3.9851, 5.0532],
                "rmse": [5.9881, 7.4706, 9.6172],
                "mape": [8.0335, 9.9912, 13.2462],
            },
            6e-5,
        ),
        ("week.csv", [1395, 199, 399], {"mae": [3.550, 4.351, 5.731]}, 6e-4),
    ],
)
@pytest.mark.filterwarnings("ignore:Took 25,391 zeros as missing")
def test_metr_la_splits_and_scores_as_dcrnn_does(shared, train_quickly, file, windows, expected, tolerance):
    graph = shared / "metr-la/adj_mx.pkl"
    metrics = train_quickly(shared / "metr-la" / file, graph=graph, window=12, horizon=12, epochs=1).metrics
    assert list(metrics["protocol"]["windows"].values()) == windows
    for name, figures in expected.items():
        found = [metrics["test"]["last_value"][name][step - 1] for step in (3, 6, 12)]
        assert found == pytest.approx(figures, abs=tolerance)
