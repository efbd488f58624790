"""A new model, metric or option is one definition, and no stored run notices it."""

import shutil

import pytest

import stforecast
from stforecast import InputError
from stforecast.evaluation.metrics import METRICS, Metric
from stforecast.models import MODELS, tts
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.stored_settings import BEFORE_THE_OPTION

LINEAR = """
import torch
from stforecast.models.base import Model, filled, point_forecast
from stforecast.models.options import ModelOptions


class Linear(Model):
    class Options(ModelOptions):
        bias: bool = True

    recipe = {"train": {"learning_rate": 0.05}}

    def __init__(self, task, options):
        super().__init__(task)
        self.layer = torch.nn.Linear(task.window, task.horizon, options.bias)

    def forecast(self, batch):
        return point_forecast(self.layer(filled(batch.readings[..., 0]).mT).mT)
"""


def test_a_new_model_trains_forecasts_and_is_reported(train_quickly, roads, command, tmp_path, monkeypatch):
    (tmp_path / "linear_model.py").write_text(LINEAR)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MODELS, "linear", "linear_model:Linear")
    run = train_quickly(model="linear", config={"model.bias": False}, page=True)
    assert run.model.layer.bias is None and RunFolder(run.path).config.train.learning_rate == 0.05
    assert len(stforecast.load(run.path).predict(roads.frame)) == 3 * 11
    assert "linear" in (run.path / "report.html").read_text()


@pytest.mark.slow
def test_a_new_metric_is_scored_and_older_runs_open(trained, train_quickly, command, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "bias", Metric(lambda error, target: error))
    newer = train_quickly(epochs=1)
    assert (
        "bias" in newer.metrics["test"]["model"]
        and "bias" not in stforecast.load(trained.path).metrics["test"]["model"]
    )
    assert len(stforecast.load(trained.path).evaluate()["test"]["model"]["bias"]) == 3
    command("report", trained.path, newer.path, "--out", tmp_path / "both.md")
    assert (
        f"{newer.metrics['test']['model']['overall']['bias']:.2f}"[:-1] in (tmp_path / "both.md").read_text()
    )


def test_a_new_option_or_default_leaves_a_stored_run_as_it_was(trained, roads, monkeypatch):
    class Options(tts.TimeThenSpace.Options):
        width: int = 8
        harmless: int = 3
        better: bool = True

    expected = trained.predict(roads.frame)
    monkeypatch.setattr(tts, "TimeThenSpaceOptions", Options)
    monkeypatch.setitem(BEFORE_THE_OPTION, "model.better", False)
    monkeypatch.setattr(tts.TimeThenSpace, "Options", Options)
    options = RunFolder(trained.path).config.model
    assert (options.width, options.harmless, options.better) == (16, 3, False)
    assert stforecast.load(trained.path).predict(roads.frame).equals(expected)


def test_a_released_option_that_is_gone_is_damage(trained, tmp_path):
    config = shutil.copytree(trained.path, tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("  diagonal: none\n", ""))
    with pytest.raises(InputError, match=r"damaged \(it lacks model.diagonal"):
        stforecast.load(config.parent)
