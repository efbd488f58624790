"""The probe's advice, followed in `train` and in a study."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import stforecast
from stforecast import InputError
from stforecast.config import parse_assignments, resolve
from stforecast.nn import TimeThenSpace
from stforecast.studies.design import read_design

from .test_resume import Killed, stop_at_write

SUNK = f"{Path(__file__).with_name('sunk_model.py')}:Sunk"


def spare_keys(run):
    return {name: each for name, each in run.model.state_dict().items() if "spare_key" in name}


def by_head(run, column):
    return run.probe(effort=0.001).table("head").groupby("layer", sort=False)[column].agg(list).to_dict()


@pytest.mark.slow
def test_the_flags_in_the_advice_cure_those_heads_alone(train_quickly, command, roads, tmp_path):
    advised = train_quickly(model=SUNK).probe(effort=0.001).layers[1]
    assert advised.advice.endswith("the flags are: --spare-key --cure-layers second:1")
    flags = shlex.split(advised.cure_flags)
    command("train", roads.csv, "--model", SUNK, "--out", tmp_path, *flags, *command.quick)
    run = stforecast.load(tmp_path, SUNK)
    assert {name: len(each) for name, each in spare_keys(run).items()} == {"second.spare_key": 1}
    masses = by_head(run, "spare_mass")
    assert [*masses["first"], *masses["second"]] == pytest.approx([0, 0, 0, 0.1], abs=0.03)
    stored = json.loads((tmp_path / "probe.json").read_text())["layers"][1]
    assert stored["spare_mass"] == pytest.approx(masses["second"], abs=1e-6)


CURED = {
    "custom": {"model": SUNK},
    "default": {"history": "1d", "cure_layers": ["temporal.0:1", "context.block"], "diagonal": "penalty"},
    "pretrained": {"model": "pretrained", "cure_layers": "network.earlier_days"},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CURED)
def test_a_cured_run_learns_its_spare_key_resumes_loads_and_forecasts(
    kind, train_quickly, roads, tmp_path, monkeypatch
):
    options = CURED[kind] | {"spare_key": True, "probe": False, "config": {"model.spare_share": 0.5}}
    whole = train_quickly(**options)
    with monkeypatch.context() as patch:
        stop_at_write(patch, "checkpoint.pt", 2)
        with pytest.raises(Killed):
            train_quickly(out=tmp_path, **options)
    moments = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["optimizer"]
    learning = [state["exp_avg"].any() for name, state in moments.items() if "spare_key" in name]
    assert len(learning) == len(spare_keys(whole)) > 0 and all(learning)
    with pytest.raises(InputError, match="spare_key"):
        train_quickly(out=tmp_path, resume=True, **options | {"spare_key": False})
    resumed = train_quickly(out=tmp_path, resume=True, **options)
    assert resumed.metrics == whole.metrics
    scored = resumed.evaluate()["test"]["model"]["overall"]["mae"]
    assert scored == pytest.approx(whole.metrics["test"]["model"]["overall"]["mae"], rel=1e-5)
    assert list(by_head(resumed, "spare_mass").values())[-1][-1] == pytest.approx(0.5, abs=0.2)

    forecast = resumed.predict(roads.frame)
    pd.testing.assert_frame_equal(forecast, whole.predict(roads.frame))
    for logits in spare_keys(resumed).values():
        logits += 5
    assert not resumed.predict(roads.frame)["forecast"].equals(forecast["forecast"])


@pytest.mark.slow
def test_a_built_in_models_diagonal_is_cured_in_the_chosen_heads_alone(train_quickly):
    config = {"model.blocks": 2, "train.compile": True}
    run = train_quickly(diagonal="mask", cure_layers="temporal.1:0", config=config)
    first, second = run.probe(effort=0.001).layers
    masses = [head.trace() for layer in (first, second) for head in layer.head_attention]
    assert [mass == 0 for mass in masses] == [False, False, True, False]


@pytest.mark.slow
def test_a_long_window_is_cured_alike_in_training_with_dropout(train_quickly):
    config = {"protocol.window": 33, "model.blocks": 1, "model.width": 4, "model.heads": 2}
    config |= {"model.dropout": 1e-9, "train.epochs": 1, "train.steps_per_epoch": 1}
    run = train_quickly(model="diagonal-paper", spare_key=True, config=config)
    x = run.loaded.forecaster.tensor_form(run.loaded.tables.sample.map(torch.tensor))[:3]
    torch.testing.assert_close(run.model.train()(x), run.model.eval()(x), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_a_cured_run_is_updated_with_its_spare_keys(train_quickly, roads, tmp_path):
    old = train_quickly(roads.frame.iloc[:950], spare_key=True)
    settings = {"train.steps_per_epoch": 1, "epochs": 1, "progress": False}
    (before,), (after,) = (
        spare_keys(run).values() for run in (old, old.update(roads.frame, tmp_path, **settings))
    )
    torch.testing.assert_close(after, before, atol=0.02, rtol=0)


@pytest.mark.slow
def test_an_onnx_file_keeps_the_cure(train_quickly, roads, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    config = {"model.spare_share": 0.8, "model.graph_layers": 0}
    run = train_quickly(spare_key=True, cure_layers="temporal.0:1", screen=False, config=config)
    run.export(tmp_path / "run.onnx")
    recent = roads.frame.iloc[-7:]
    calendar = np.stack([(60 * recent.index.hour + recent.index.minute) / 1440, recent.index.day_of_week], -1)
    feed = {"readings": recent.to_numpy()[..., None], "calendar": calendar}
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    forecast, *_ = session.run(None, {name: np.float32([each] * 3) for name, each in feed.items()})
    np.testing.assert_allclose(forecast[2].ravel(), run.predict(recent)["forecast"], atol=2e-3)


def test_a_grid_ranges_over_the_cure(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "data: speeds.csv\nvariants:\n  cured:\n"
        "    grid: {spare_key: [false, true], cure_layers: [temporal.0:1, [temporal.0, context.block:0+1]]}\n"
    )
    (variant,) = read_design(tmp_path / "study.yaml", tmp_path).variants
    sent = [resolve(each.job(0).config.flat()).model for each in variant.candidates]  # as to a worker
    choices = [("temporal.0:1",), ("temporal.0", "context.block:0+1")]
    assert [(each.spare_key, each.cure_layers) for each in sent] == [
        (spare_key, layers) for spare_key in (False, True) for layers in choices
    ]
    assert resolve(parse_assignments(["model.cure_layers=[a:0+1, b]"])).model.cure_layers == ("a:0+1", "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cure_layers": "temporal.0:one"}, r"as in encoder\.0:1\+3"),
        ({"cure_layers": "temporl.0"}, r"nearest names are: temporal\.0.*--cure-layers"),
        ({"cure_layers": "temporal.0:2"}, "from 0 to 1"),
        ({"model": "stid"}, "'spare_key' has no effect on stid"),
        ({"config": {"model.spare_share": 1}}, "less than 1"),
    ],
)
def test_a_cure_that_does_not_fit_is_refused_before_anything_is_written(
    options, message, train_quickly, tmp_path
):
    with pytest.raises(InputError, match=message):
        train_quickly(out=tmp_path / "run", spare_key=True, **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_layers_without_a_cure_are_warned_of(train_quickly):
    with pytest.warns(stforecast.InputWarning, match="no cure is chosen"):
        train_quickly(cure_layers="temporal.0")


def test_a_model_built_by_hand_does_not_drop_its_spare_key_in_silence():
    with pytest.raises(InputError, match="regularize"):
        TimeThenSpace(3, 7, 2, config={"spare_key": True})


@pytest.mark.slow
def test_the_advice_gives_no_flags_that_train_would_refuse(train_quickly):
    run = train_quickly(model="graph-wavenet", epochs=1)
    run.model.source.data = 3 * torch.eye(11, 10)
    run.model.target.data = run.model.source.data.T
    (layer,) = run.probe(effort=1e-9).spatial
    assert (layer.verdict, layer.cure_flags) == ("diagonal-sink", "")
    assert layer.advice.endswith("errors. `stforecast train` has no cure for this model.")
