"""`probe RUN`. Queries of zero make a layer's attention uniform, which gives each effect by hand."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import stforecast
from stforecast import InputError, InputWarning


def validation_error(run, frame):
    """Through `evaluate`, on the rows of all validation windows."""
    windows = run.metrics["protocol"]["windows"]
    first = windows["train"] + 3 - 1  # after the windows that share a target with training
    rows = frame.iloc[first : first + windows["val"] + 7 + 3 - 1]
    return run.evaluate(rows, whole=True)["test"]["model"]["overall"]["mae"]


def made_uniform(run, names):
    edited = stforecast.load(run.path)
    for name in names:
        torch.nn.init.zeros_(edited.model.get_submodule(name).attention.query.weight)
    return edited


def sample_error(run):
    with torch.no_grad():
        errors = (
            run.loaded.forecaster.eval()(run.loaded.tables.sample.map(torch.tensor)).median
            - run.loaded.tables.sample.map(torch.tensor).targets
        )
    return (errors / run.loaded.forecaster.target_std).abs().nanmean().item()


def test_the_effect_on_all_validation_windows_is_the_change_in_the_score(trained, roads):
    with pytest.warns(InputWarning, match="separate targets"):
        (layer,) = trained.probe(windows=10_000, effort=0.001).layers
    before, after = (
        validation_error(run, roads.frame) for run in (trained, made_uniform(trained, [layer.name]))
    )
    assert layer.effect["uniform"] == pytest.approx(after / before - 1, rel=0.02)
    assert set(layer.sink_rate_by["sensor"]) == set(trained.sensors)
    assert set(layer.sink_rate_by) == {"sensor", "last reading", "missing readings", "time of day"}


@pytest.mark.slow
def test_an_ensemble_with_history_has_every_members_layers(train_quickly, command):
    run = train_quickly(
        history="1d", probe=True, page=True, config={"train.members": 2, "model.diagonal": "mask"}
    )
    found = json.loads(command("probe", run.path, "--json").stdout)
    assert found == json.loads((run.path / "probe.json").read_text())
    names = [f"members.{member}.{name}" for member in (0, 1) for name in ("temporal.0", "context.block")]
    assert [layer["name"] for layer in found["layers"]] == names
    for layer, steps in zip(found["layers"], [7, 3, 7, 3], strict=True):
        assert (layer["size"], layer["unit"], layer["diagonal_mass"]) == ([steps, steps], "step", 0)
        assert set(layer["sink_rate_by"]["sensor"]) == set(run.sensors) and layer["sensitivity"]
    for effect, edited in (found, names), (found["layers"][3], names[3:]):
        expected = sample_error(made_uniform(run, edited)) / sample_error(run) - 1
        assert effect["effect"]["uniform"] == pytest.approx(expected, abs=5e-7)
    assert "all at once" in (run.path / "report.html").read_text()


@pytest.mark.slow
def test_several_targets_are_set_beside_their_own_last_readings(train_quickly, roads):
    long = roads.frame.melt(ignore_index=False, var_name="sensor", value_name="speed").reset_index()
    run = train_quickly(long.assign(flow=2000 - 20 * long["speed"]), value_column=["speed", "flow"])
    diagnosis, forecaster = run.probe(effort=0.01), run.loaded.forecaster.eval()
    distance = (
        forecaster(run.loaded.tables.sample.map(torch.tensor)).median
        - run.loaded.tables.sample.map(torch.tensor).readings[:, -1:]
    ) / forecaster.target_std
    np.testing.assert_allclose(
        diagnosis.forecast.copy_distance, distance.detach().abs().nanmean((0, 2, 3)), rtol=0.05
    )
    expected = sample_error(made_uniform(run, ["temporal.0"])) / sample_error(run) - 1
    assert diagnosis.layers[0].effect["uniform"] == pytest.approx(expected, abs=5e-7)


def test_a_run_that_kept_no_targets_reads_them_from_its_data_or_says_why_not(trained):
    run = stforecast.load(trained.path)
    tables = replace(run.loaded.tables, sample=run.loaded.tables.sample._replace(targets=None))
    run.loaded = replace(run.loaded, tables=tables)
    stored = json.loads((trained.path / "probe.json").read_text())
    assert run.probe(effort=0.001).layers[0].effect == pytest.approx(stored["layers"][0]["effect"])
    released = stforecast.load(Path(__file__).parents[1] / "format-1/run").probe(effort=0.001)
    assert released.layers[0].effect is None and "keeps no targets" in str(released)


@pytest.mark.slow
def test_a_later_probe_fills_the_report_of_a_run_that_had_none(train_quickly, command):
    run = train_quickly(probe=False)
    run.probe(["temporal.0"], effort=0.001)
    made_uniform(run, ["temporal.0"]).probe(effort=0.001)
    assert not (run.path / "probe.json").exists()  # neither was of the whole run as it is stored
    printed = json.loads(command("probe", run.path, "--effort", 0.001, "--json").stdout)
    assert json.loads((run.path / "probe.json").read_text()) == printed
    command("report", run.path)
    page = (run.path / "report.html").read_text()
    assert f"temporal.0: {printed['layers'][0]['verdict']}" in page and "trained with --no-probe" not in page


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_loses_no_diagnosis(train_quickly):
    run = train_quickly(probe=False)
    (run.path / "probe.json").mkdir()
    with pytest.warns(InputWarning, match="not kept for the run's report"):
        assert run.probe(effort=0.001).layers


@pytest.mark.slow
def test_the_pretrained_models_search_of_earlier_days_is_probed(train_quickly):
    run = train_quickly(model="pretrained", config={"train.epochs": 0})
    window, days = run.probe(effort=0.001).layers
    assert (window.unit, days.name, days.unit, days.size) == ("patch", "network.earlier_days", "day", (1, 24))
    seen = []
    with run.model.network.earlier_days.mask.register_forward_hook(lambda _, given, __: seen.append(given)):
        sample_error(run)
    ((scores, allowed),) = seen
    np.testing.assert_allclose(days.head_attention[:, 0], scores.softmax(-1).mean((0, 1)), atol=1e-5)
    assert 1 < allowed.sum(-1).max() < 6  # the data has four days, and the others are no choice
    assert days.uniform_entropy == pytest.approx(allowed.sum(-1).log().mean().item(), abs=1e-4)
    assert set(days.sink_rate_by["sensor"]) == set(run.sensors) and days.effect["uniform"]


def test_more_windows_need_the_data(train_quickly, roads, command):
    run = train_quickly(roads.frame)
    assert "Leave out --windows" in command.refused("probe", run.path, "--windows", 5)
    with pytest.raises(InputError, match="is no count"):
        run.probe(windows=0)
