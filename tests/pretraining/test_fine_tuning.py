import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import stforecast
from stforecast import InputError
from stforecast.config import resolve
from stforecast.models.base import Task
from stforecast.runs.use import diagnosis
from stforecast.training.plan import make_plan

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::stforecast.InputWarning")]
FIGURES = ["forecast", "lower", "upper"]


@pytest.fixture(scope="module")
def tune(tiny, tmp_path_factory):
    def tune(data, config=None, **options):
        brief = {"model.weights": tiny, "train.steps_per_epoch": 3, "train.batch_size": 4, "train.epochs": 1}
        options = {"out": tmp_path_factory.mktemp("run"), "probe": False, "progress": False} | options
        return stforecast.train(data, model="pretrained", config=brief | (config or {}), **options)

    return tune


@pytest.fixture(scope="module")
def town(counts):
    """A long table of two targets and a further input, and the rain, which halves the counts."""
    rain = pd.DataFrame({"rain": np.random.default_rng(1).random(len(counts) + 24) < 0.3}).astype(float)
    rain.index = pd.date_range(counts.index[0], periods=len(rain), freq="h", name="time")
    long = (
        counts.mul(1 - rain["rain"][:-24] / 2, axis=0)
        .round()
        .melt(ignore_index=False, var_name="sensor", value_name="flow")
    )
    long = long.assign(lorries=(long["flow"] / 7).round() + 1, load=np.sqrt(long["flow"]))
    return long.reset_index(), rain


@pytest.fixture(scope="module")
def everything(tune, town):
    long, rain = town
    columns = {"value_column": ("flow", "lorries"), "input_columns": "load"}
    config = {"train.learning_rate": 0.007, "train.steps_per_epoch": 30, "train.batch_size": 8}
    return tune(
        long, config, graph=np.eye(5, k=1), known=rain, holidays="DE", window=7, horizon=17, **columns
    )


@pytest.mark.parametrize(("days", "steps"), [(2, 16), (16, 96), (90, 1024)])
@pytest.mark.parametrize("sensors", [10, 500])
def test_the_more_days_there_are_the_longer_it_is_fine_tuned(days, steps, sensors):
    config = resolve({"model.name": "pretrained"})
    task = Task(sensors=sensors, window=12, horizon=12, adjacency=None, steps_per_day=288, like_days=2016)
    assert make_plan(config, task, 288 * days).steps_per_epoch == steps


def test_with_no_epochs_it_keeps_the_weights_and_forecasts_as_forecast_does(roads, tiny, command, tmp_path):
    weights, out = shutil.copy(tiny, tmp_path), tmp_path / "run"
    flags = "--model", "pretrained", "--epochs", 0, "--set", f"model.weights={weights}"
    printed = command("train", roads.csv, "--graph", roads.edges, *flags, "--out", out).stdout
    assert "with 4 days of history" in printed and "kept as they were" in printed
    (tmp_path / tiny.name).unlink()
    run = stforecast.load(out)
    stored = load_file(tiny)
    assert all(
        torch.equal(each, stored[name].float()) for name, each in run.model.network.state_dict().items()
    )
    seen = roads.frame[
        : run.metrics["protocol"]["windows"]["train"] + 23
    ]  # the rows that neighbours came from
    expected = stforecast.forecast(seen, roads.edges, weights=tiny)["forecast"]
    np.testing.assert_allclose(run.predict(seen)["forecast"], expected, atol=0.05)
    assert "pretrained weights" in (out / "report.html").read_text()


@pytest.mark.parametrize(("rate", "best"), [(0.002, 2), (5.0, 0)])
def test_it_never_ends_worse_on_validation_than_it_began(tune, counts, rate, best):
    untouched = tune(counts, epochs=0).metrics["val"]["model"]["overall"]["mae"]
    run = tune(counts, {"train.learning_rate": rate}, epochs=2)
    training, error = run.loaded.folder.training, run.metrics["val"]["model"]["overall"]["mae"]
    assert training.best_epoch == best and training.start_val_mae == pytest.approx(untouched, rel=1e-4)
    assert error < untouched if best else error == untouched


def test_it_learns_what_a_known_input_means(everything, town):
    long, rain = town
    dry, wet = (everything.predict(long, known=0 * rain + each).query("channel == 'flow'") for each in (0, 1))
    assert wet["forecast"].sum() < 0.85 * dry["forecast"].sum()
    by_channel = everything.predict(long, known=rain).groupby("channel")["forecast"].mean()
    assert by_channel["flow"] / by_channel["lorries"] == pytest.approx(7, rel=0.3)


def test_predict_scores_as_evaluate_does(everything, town):
    long, rain = town
    times = long["time"].unique()
    found = everything.predict(long, known=rain, at=times[-18]).query("channel == 'flow'")
    errors = (
        found.set_index(["timestamp", "sensor"])["forecast"]
        - long.set_index(["time", "sensor"]).rename_axis(["timestamp", "sensor"])["flow"]
    ).abs()
    summed = everything.loaded.folder.details["test.model"][0, -1]
    np.testing.assert_allclose(errors.dropna().groupby("timestamp").sum(), summed, rtol=1e-3)


@pytest.mark.parametrize("plain", [False, True], ids=["everything", "one sensor"])
def test_onnx_forecasts_as_predict_does(everything, tune, town, counts, tmp_path, plain):
    long, rain = town
    if plain:
        run, long = tune(counts[["e"]], epochs=0, window=7), counts[["e"]]
        readings, given = long.to_numpy()[..., None], {}
    else:
        run, given = everything, {"known": rain}
        columns = [
            long.pivot(index="time", columns="sensor", values=each) for each in ("flow", "lorries", "load")
        ]
        readings = np.stack(columns, -1)
    run.export(tmp_path / "run.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    for rows in 7, 730:  # the second ends on the eve of a holiday
        times = counts.index[rows - 7 : rows]
        feed = {"readings": readings[:rows], "calendar": np.stack([times.hour / 24, times.day_of_week], -1)}
        if not plain:
            feed |= {
                "date": times.to_numpy("datetime64[D]").astype(int),
                "known": rain.to_numpy()[rows - 7 : rows + 17, None],
            }
        outputs = session.run(None, {name: np.float32(each)[None] for name, each in feed.items()})
        expected = run.predict(long, at=times[-1], **given)[FIGURES]
        np.testing.assert_allclose(np.reshape(outputs, (3, -1)).T, expected, rtol=2e-3, atol=0.05)


def test_an_update_takes_new_sensors_and_reads_further_back(tune, counts, tmp_path):
    old = tune(counts.iloc[:400, :3], graph=np.eye(3, k=1))
    new = old.update(counts.iloc[:, 1:], tmp_path / "new", progress=False)
    assert new.metrics["update"]["added"] == ["d", "e"]
    assert (old.metrics["protocol"]["history"], new.metrics["protocol"]["history"]) == (408, 840)
    found = stforecast.load(new.path).predict(counts).groupby("sensor")["forecast"].mean()
    assert found["e"] / found["c"] == pytest.approx(900 / 110, rel=0.2)
    downstream = new.model.neighbourhood.weights[:, 0].sum(-1) > 0
    assert downstream.tolist() == [True, False, False, False]  # only the road from b to c is left


def test_a_backtest_with_no_training(counts, tiny, tmp_path):
    options = {"model": "pretrained", "epochs": 0, "config": {"model.weights": tiny}, "progress": False}
    result = stforecast.backtest(counts, out=tmp_path, first="2024-04-22", every="7d", **options)
    assert len(result["folds"]) == 2
    assert result["overall"]["mae"]["model"] < result["overall"]["mae"]["last_value"]


def test_from_disk_it_is_the_same(tune, counts, large, tmp_path):
    counts.to_parquet(tmp_path / "counts.parquet")
    expected = tune(tmp_path / "counts.parquet").metrics
    with large(1000):
        assert tune(tmp_path / "counts.parquet").metrics == expected


def test_a_stopped_run_resumes_without_the_first_weights(tune, counts, tmp_path):
    from pytorch_lightning import Callback

    class Stop(Callback):
        def on_train_epoch_start(self, trainer, _):
            if trainer.current_epoch == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(counts, epochs=2, out=tmp_path, callbacks=Stop())
    resumed, whole = tune(counts, epochs=2, out=tmp_path, resume=True), tune(counts, epochs=2)
    assert resumed.metrics == whole.metrics
    assert resumed.loaded.folder.training.start_val_mae == whole.loaded.folder.training.start_val_mae


def test_its_attention_is_probed_also_on_a_part_of_a_large_network(tune, roads, monkeypatch):
    run = tune(roads.frame, {"model.weights": None}, graph=roads.adjacency, epochs=0)
    monkeypatch.setattr(diagnosis, "MOST_PROBED", 6)
    found = run.probe(effort=0.01)
    assert "6 of its 11 sensors" in found.note
    names = [layer.name for layer in found.layers]
    assert names == ["network.present.window.blocks.0", "network.earlier_days"]


def test_steps_that_it_cannot_take_are_refused_before_training(tune, counts):
    with pytest.raises(InputError, match="from 1 minute to 1 hour"):
        tune(counts[::3])
