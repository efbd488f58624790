"""The whole path on a device that is not the host. See conftest.py for the one that stands in for a GPU."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

import stforecast
from stforecast.api import folders
from stforecast.runs.fit import calibration
from stforecast.runs.use.diagnosis import _arguments

pytestmark = pytest.mark.slow

ENCODER = f"{Path(__file__).parents[1]}/runs/foreign_models.py:Encoder"
LIBRARY = f"{Path(__file__).parents[1]}/runs/library_models.py:TimeSeriesLibrary"
RECIPES = {
    "default": {"train.precision": "bf16"},
    "context": {"history": "1d", "holidays": "US", "attention": "clock", "diagonal": "dropout"},
    "geometric": {"model.space": "gat", "model.profile": False, "window": 37},
    "pretrained": {"model": "pretrained"},
    "stid": {"model": "stid"},
    "graph-wavenet": {"model": "graph-wavenet"},
    "own": {"model": ENCODER, "diagonal": "mask"},
    "library": {"model": LIBRARY, "model.scaling": "sensor", "train.loss": "huber", "train.curriculum": 1},
}
BRIEF = {"train.epochs": 1, "train.steps_per_epoch": 2, "train.probe": False, "batch_size": 4}
SMALL = {"model.graph_layers": 1}


@pytest.fixture
def train(gpu, train_quickly, roads, monkeypatch):
    monkeypatch.setattr(folders, "write_report", lambda *_: None)
    monkeypatch.setattr(calibration, "SPREAD_STEPS", 2)

    def train(recipe, **options):
        return train_quickly(
            roads.frame[::3],
            graph=roads.adjacency,
            config=BRIEF | (SMALL if "model" not in recipe else {}) | gpu.settings | recipe,
            **options,
        )

    return train


@pytest.mark.parametrize("name", RECIPES)
def test_no_step_waits_for_the_device_and_the_host_gets_the_same_answers(name, gpu, train, roads):
    devices, waits, recent = set(), [], roads.frame[::3]

    def after_step(_, learner, *__):
        devices.add(next(learner.parameters()).device)
        waits.append(dict(gpu.waits))
        gpu.waits.clear()

    run = train(RECIPES[name], callbacks=LambdaCallback(on_train_batch_end=after_step))
    assert devices == {gpu.device}
    assert waits[1] == {} or name == "geometric"  # PyTorch Geometric picks out self-loops at each call
    scored = run.evaluate(recent)["test"]["model"]["mae"]
    assert scored == pytest.approx(run.metrics["test"]["model"]["mae"], rel=1e-3)
    expected = run.predict(recent)
    run.loaded.forecaster.to(gpu.device)
    pd.testing.assert_frame_equal(run.predict(recent), expected, rtol=1e-3)


def test_a_run_resumes_on_the_device(train, tmp_path):
    def stop(trainer, *_):
        if trainer.current_epoch:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        train({"train.epochs": 2}, out=tmp_path, callbacks=LambdaCallback(on_train_batch_start=stop))
    first, second = train({"train.epochs": 2}, out=tmp_path, resume=True).loaded.folder.training.epochs
    assert second.val_mae < first.val_mae


def test_the_probe_finds_the_same_on_the_device(gpu, train):
    run = train({"window": 3, "horizon": 2, "model.profile": False})
    sample = run.loaded.tables.sample.map(lambda each: each[:2])
    given = _arguments(
        run.loaded.forecaster, replace(run.loaded.tables, sample=sample), run.loaded.record
    ) | {"effort": 0.01}
    expected = stforecast.probe(run.model, **given, jacobians=False)
    found = stforecast.probe(run.model.to(gpu.device), **given | {"inputs": given["inputs"].to(gpu.device)})
    (layer,), (on_host,) = found.layers, expected.layers
    np.testing.assert_allclose(layer.attention, on_host.attention, atol=1e-4)
    assert layer.effect == pytest.approx(on_host.effect, abs=1e-3)


def test_the_device_refuses_what_a_gpu_refuses(gpu):
    there = torch.ones(3, device=gpu.device)
    for mistake in lambda: there + torch.ones(3), lambda: torch.ones(3)[there.long()], there.numpy:
        with pytest.raises((AssertionError, RuntimeError, TypeError)):
            mistake()
