"""Runs of custom models in each library's form, and their authors' ways of training."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from safetensors.torch import load_file
from torch.nn import functional

import stforecast
from stforecast import InputError
from stforecast.models.factories import find_factory
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.use.export import sample_inputs
from stforecast.studies.design import read_design

pytestmark = pytest.mark.slow

MODELS = Path(__file__).with_name("library_models.py")
BASICTS_ARGS = {"steps_in": "$window", "steps_out": "$horizon", "adjs": "$doubletransition"}
FORMS = {
    "TorchMts": {"model.scaling": "sensor"},
    "BasicTs05": {"model.args": BASICTS_ARGS, "model.spare_key": True},
    "BasicTs1": {"model.diagonal": "mask"},
    "TimeSeriesLibrary": {"model.scaling": "sensor", "model.diagonal": "mask"},
    "Tsl": {"model.spare_key": True, "model.cure_layers": "attention:0"},
}


@pytest.fixture(scope="module")
def few(roads):
    """Five sensors, every 15 minutes."""
    return roads.frame.iloc[::3, :5]


@pytest.fixture(scope="module")
def train(train_quickly, few, roads):
    def train(name, config=None, data=few, **options):
        graph = roads.adjacency[:5][:, :5]
        options.setdefault("probe", False)
        return train_quickly(data, model=f"{MODELS}:{name}", graph=graph, config=config, **options)

    return train


@pytest.mark.parametrize("name", FORMS)
def test_each_form_trains_forecasts_and_is_probed(train, few, name):
    trained = train(name, FORMS[name], epochs=1, probe=True)
    run = stforecast.load(trained.path, f"{MODELS}:{name}")
    assert run.evaluate(few)["test"]["model"] == run.metrics["test"]["model"]
    assert np.isfinite(run.predict(few)["forecast"]).sum() == 3 * 5
    assert not any(call.get("targets") is not None and call["targets"].any() for call in run.model.calls)
    assert ("date" in sample_inputs(run.loaded)) == (name == "TimeSeriesLibrary")  # of an ONNX file
    diagnosis = RunFolder(run.path).probe
    (layer,) = diagnosis.layers
    assert layer.name == "attention" and layer.effect is not None and not diagnosis.forecast.note
    assert (layer.diagonal_mass == 0) == ("model.diagonal" in FORMS[name])
    assert (layer.spare_mass[0] > 0.05) == ("model.spare_key" in FORMS[name])


@pytest.mark.parametrize("name", ["Cheat", "CheatInBasicTs05", "CheatInBasicTs1", "CheatInTimeSeriesLibrary"])
def test_a_model_that_returns_the_targets_scores_as_the_mean_does(train, few, name):
    run = train(name, epochs=1)
    folder = RunFolder(run.path)
    (mean,) = folder.record.mean
    assert run.predict(few)["forecast"].to_numpy() == pytest.approx(mean)
    test = folder.scores.protocol.windows.test
    ahead = np.stack([few.to_numpy()[len(few) - test - 2 + step :][:test] for step in range(3)])
    expected = np.nanmean(np.abs(np.where(ahead == 0, np.nan, ahead) - mean))
    assert run.metrics["test"]["model"]["overall"]["mae"] == pytest.approx(expected, rel=1e-4)
    (epoch,) = folder.training.epochs
    assert epoch.val_mae > 1
    assert (epoch.train_mae < 1e-3) == (name != "CheatInTimeSeriesLibrary")  # which is never given them


class Watching(pl.Callback):
    def on_train_start(self, trainer, learner):
        self.first, self.model, self.batches = copy.deepcopy(learner.model), learner.model, []

    def on_train_batch_start(self, trainer, learner, batch, batch_idx):
        self.batches.append(batch)


@pytest.mark.parametrize(
    ("loss", "units", "scaling"),
    [("mae", "data", "network"), ("huber", "data", "sensor"), ("mse", "scaled", "sensor")],
)
def test_training_takes_the_steps_of_a_plain_torch_loop(train, few, loss, units, scaling):
    recipe = {"loss": loss, "loss_units": units, "optimizer": "adam", "learning_rate": 0.05, "epsilon": 1e-3}
    recipe |= {"weight_decay": 0.3, "schedule": "milestones", "milestones": [1, 3], "milestone_factor": 0.5}
    recipe |= {"warm_up": 0, "clip": None, "curriculum": 2, "epochs": 4, "steps_per_epoch": 2}
    config = {f"train.{key}": value for key, value in recipe.items()} | {"model.scaling": scaling}
    run = train("Linear", config, callbacks=(watching := Watching()), screen=False)

    rows = few.iloc[: run.metrics["protocol"]["windows"]["train"] + 7 + 3 - 1].replace(0, np.nan).to_numpy()
    axis = 0 if scaling == "sensor" else None
    mean, std = (torch.tensor(each(rows, axis)).float().reshape(-1, 1) for each in (np.nanmean, np.nanstd))
    model = watching.first
    optimizer = torch.optim.Adam(model.parameters(), 0.05, eps=1e-3, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)
    criterion = {"mae": functional.l1_loss, "mse": functional.mse_loss, "huber": functional.huber_loss}[loss]
    for step, batch in enumerate(watching.batches):
        reached = 1 + step // 4
        forecast = model(((batch.readings - mean) / std).nan_to_num())[:, :reached]
        targets = batch.targets[:, :reached]
        if units == "data":
            forecast = forecast * std + mean
        else:
            targets = (targets - mean) / std
        optimizer.zero_grad()
        criterion(forecast[~targets.isnan()], targets[~targets.isnan()]).backward()
        optimizer.step()
        if step % 2:
            schedule.step()
    assert len(watching.batches) == 8
    torch.testing.assert_close(watching.model.state_dict(), model.state_dict(), atol=1e-4, rtol=0)


class Stopping(pl.Callback):
    def on_train_epoch_start(self, trainer, learner):
        if trainer.current_epoch == 1:
            raise KeyboardInterrupt


def test_weights_made_in_the_first_call_are_trained_resumed_and_stored(train, tmp_path):
    config = {"train.optimizer": "adam", "train.schedule": "milestones", "train.milestones": [1]}
    whole = train("LateWeights", config)
    assert whole.model.weight.abs().min() > 0
    with pytest.raises(KeyboardInterrupt):
        train("LateWeights", config, out=tmp_path, callbacks=Stopping())
    assert train("LateWeights", config, out=tmp_path, resume=True).metrics == whole.metrics


def test_the_count_of_steps_goes_on_through_a_resume_and_an_update(train, few, tmp_path):
    def steps(watching):
        return [call["step"] for call in watching.model.calls if call["training"]]

    config = {"model.scaling": "sensor", "train.schedule": "milestones", "train.milestones": [1]}
    arguments = {"config": config, "data": few[:250], "out": tmp_path / "old"}
    with pytest.raises(KeyboardInterrupt):
        train("TorchMts", **arguments, callbacks=Stopping())
    with pytest.raises(InputError, match=r"model.args was \{\} and is now \{'width': 2\}"):
        train("TorchMts", **arguments, resume=True, **{"model.args.width": 2})
    old = train("TorchMts", **arguments, resume=True, callbacks=(watching := Watching()))
    assert steps(watching) == [4, 5, 6, 7, 7]  # the last call only measures a step's memory
    find_factory(f"{MODELS}:TorchMts")(5, 7, 3).load_state_dict(load_file(old.path / "weights.safetensors"))

    later = few.iloc[150:, [3, 0, 1]]  # without the earlier rows, so the scale must be carried over
    with pytest.raises(InputError, match=r"keeps the run's model\.args\.width"):
        old.update(later, tmp_path / "new", **{"model.args.width": 2})
    new = old.update(later, tmp_path / "new", progress=False, callbacks=(watching := Watching()))
    assert steps(watching)[:2] == [8, 9]
    rows = few.iloc[: 150 + new.metrics["protocol"]["windows"]["train"] + 9, [3, 0, 1]].replace(0, np.nan)
    level, record = new.loaded.forecaster.model.outer_scale.level, new.loaded.record
    np.testing.assert_allclose(level.mean[:, 0] * record.std[0] + record.mean[0], rows.mean(), rtol=1e-3)


def test_a_model_written_for_one_network_is_backtested_with_updates(few, tmp_path):
    result = stforecast.backtest(
        few,
        out=tmp_path,
        first=few.index[240],
        every="18h",
        model=f"{MODELS}:TorchMts",
        config={"model.args.num_nodes": 5, "epochs": 1, "train.steps_per_epoch": 2},
        window=7,
        horizon=3,
        progress=False,
    )
    last = stforecast.load(max((tmp_path / "runs").iterdir()), f"{MODELS}:TorchMts")
    assert len(result["folds"]) == 2 and last.loaded.record.update is not None


def test_a_grid_over_an_argument_keeps_the_others(train, tmp_path):
    model = f"{MODELS}:TimeSeriesLibrary"
    config = {"model": {"name": model, "args": {"d_model": 8}}, "epochs": 1}
    variants = {"net": {"grid": {"model.args.width": [1, 2]}}}
    (tmp_path / "study.yaml").write_text(
        yaml.safe_dump({"data": "x", "config": config, "variants": variants})
    )
    (variant,) = read_design(tmp_path / "study.yaml", tmp_path, (model,)).variants
    runs = [train("TimeSeriesLibrary", each.job(0).config.flat()) for each in variant.candidates]
    assert [run.model.given[2:] for run in runs] == [(8, 1), (8, 2)]


def test_a_backtest_does_not_resume_with_other_code(few, tmp_path):
    net = find_factory(f"{MODELS}:TorchMts")
    options = {"first": few.index[300], "out": tmp_path, "epochs": 1, "window": 7, "horizon": 3}
    stforecast.backtest(few, model=partial(net, width=2), progress=False, **options)
    with pytest.raises(InputError, match="cannot resume, because width was 2 and is now 3"):
        stforecast.backtest(few, model=partial(net, width=3), resume=True, **options)


def test_a_factory_may_name_the_number_of_targets(train_quickly, few):
    def build(window, horizon, channels, targets):
        return torch.nn.Sequential(torch.nn.Conv2d(window, horizon, 1), torch.nn.Linear(channels, targets))

    long = few.reset_index().melt("timestamp", var_name="sensor", value_name="speed")
    long["flow"] = 900 - 10 * long["speed"]
    both = {"value_column": ["speed", "flow"], "probe": False, "epochs": 1}
    assert {*train_quickly(long, model=build, **both).predict(long)["channel"]} == {"speed", "flow"}
    with pytest.raises(InputError, match="reads one measure, and the data has 2"):
        train_quickly(long, model=f"{MODELS}:BasicTs1", **both)


def test_a_run_from_before_the_calling_forms_is_called_as_it_was(train, few):
    run = train("Linear", epochs=1)
    config = yaml.safe_load((run.path / "config.yaml").read_text())
    config["model"] = {key: config["model"][key] for key in ("name", "diagonal", "strength")}
    (run.path / "config.yaml").write_text(yaml.safe_dump(config))
    record = json.loads((run.path / "run.json").read_text())
    (run.path / "run.json").write_text(json.dumps({key: record[key] for key in record if key != "code"}))
    older = stforecast.load(run.path, f"{MODELS}:Linear")
    assert older.loaded.config.model.call == "plain"
    pd.testing.assert_series_equal(older.predict(few)["forecast"], run.predict(few)["forecast"])
