import json
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from safetensors.torch import load_file

import stforecast
from stforecast import InputError
from stforecast.models.factories import find_factory
from stforecast.runs.store.folder import RunFolder

MODELS = Path(__file__).with_name("foreign_models.py")
ENCODER = f"{MODELS}:Encoder"


def test_a_factory_gets_what_it_names(train_quickly, roads):
    *sizes, adjacency = train_quickly(model=find_factory(f"{MODELS}:Linear")).model.given
    assert sizes == [11, 7, 3, 4]
    np.testing.assert_array_equal(adjacency, roads.adjacency.toarray())


@pytest.mark.slow
def test_a_cured_model_is_evaluated_and_probed_like_any_run(train_quickly, command):
    plain, cured = (
        train_quickly(model=ENCODER, diagonal=diagonal, probe=True) for diagonal in ("none", "mask")
    )
    assert plain.metrics["val"] != cured.metrics["val"]
    assert (
        json.loads(command("evaluate", cured.path, "--model", ENCODER, "--json").stdout)["test"]
        == cured.metrics["test"]
    )
    for run, mass in (plain, pytest.approx(1 / 7, abs=0.1)), (cured, 0):
        (layer,) = json.loads(command("probe", run.path, "--model", ENCODER, "--json").stdout)["layers"]
        assert layer["diagonal_mass"] == mass
    find_factory(ENCODER)(7, 3).load_state_dict(load_file(cured.path / "weights.safetensors"))


def test_muon_takes_the_layers_between_the_first_and_the_last_that_are_called(train_quickly):
    class Roles(pl.Callback):
        def on_train_start(self, trainer, learner):
            names = {each: name for name, each in learner.model.named_parameters()}
            self.muon = [names[each] for each in trainer.optimizers[0].param_groups[1]["params"]]

    options = {"window": 17, "horizon": 16, "config": {"train.optimizer": "muon"}}
    train_quickly(model=f"{MODELS}:Gated", callbacks=(roles := Roles()), **options)
    assert roles.muon == ["middle.weight", "sometimes.weight"]


@pytest.mark.slow
def test_neither_a_run_nor_a_config_imports_code_by_itself(train_quickly, roads, command, tmp_path):
    marker, source = tmp_path / "marker", tmp_path / "marking.py"
    source.write_text(f"open({str(marker)!r}, 'w').close()\n{MODELS.read_text()}")
    run = train_quickly(model=f"{source}:Encoder", probe=True)
    marker.unlink()
    assert "--model" in command.refused("evaluate", run.path)
    assert "--model" in command.refused("train", roads.csv, "--config", run.path / "config.yaml")
    command("report", run.path, "--out", tmp_path / "report.html")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.py:build", "absent.py: no such file"),
        ("absent_module:build", "No module named 'absent_module'"),
        (f"{MODELS}:Encodr", "no class or function 'Encodr'"),
        (f"{MODELS}:needy", "'layers'.*sensors, window, horizon, channels, adjacency"),
        (f"{MODELS}:no_module", "returned a str"),
        (f"{MODELS}:rejecting", "cannot be multiplied.*7, 11, 3"),
        (f"{MODELS}:WrongShape", r"must return \[batch, horizon, sensor, 1\]"),
        (f"{MODELS}:AlwaysNan", "NaN or infinite in the first epoch"),
    ],
    ids=lambda text: text[-12:],
)
def test_a_faulty_model_is_named_and_leaves_no_run(train_quickly, tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        train_quickly(out=tmp_path / "run", model=model)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_weights(train_quickly, roads, tmp_path):
    with pytest.raises(InputError, match=r"NaN or infinite in epoch 2.*from epoch 1"):
        train_quickly(out=tmp_path, model=f"{MODELS}:Diverging", epochs=4)
    run = stforecast.load(tmp_path, f"{MODELS}:Diverging")
    (epoch,) = RunFolder(tmp_path).training.epochs
    assert run.metrics["val"]["model"]["overall"]["mae"] == pytest.approx(epoch.val_mae)
    assert np.isfinite(run.predict(roads.frame)["forecast"]).all()


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(3)
    model, inputs = find_factory(ENCODER)(7, 7), np.random.default_rng(0).normal(size=(2, 7, 5, 3))
    np.save(tmp_path / "windows.npy", inputs)
    return (
        model,
        torch.tensor(inputs).float(),
        ("probe", "--model", ENCODER, "--inputs", tmp_path / "windows.npy"),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"epoch": 3, "state_dict": {f"net.{key}": state[key] for key in state}},
    ],
)
def test_probe_takes_a_model_from_files(saved, command, tmp_path, wrap):
    model, inputs, arguments = saved
    torch.save(wrap(model.state_dict()), tmp_path / "best.pt")
    result = command(
        *arguments, "--weights", tmp_path / "best.pt", "--exact", "--json", "--figure", tmp_path / "a.png"
    )
    expected = stforecast.probe(model, inputs, exact=True).layers[0].sensitivity
    np.testing.assert_allclose(json.loads(result.stdout)["layers"][0]["sensitivity"], expected, rtol=1e-5)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_targets_and_roads_come_from_files_too(saved, command, tmp_path):
    model, inputs, arguments = saved
    torch.save(model.state_dict(), tmp_path / "best.pt")
    np.save(tmp_path / "next.npy", targets := np.random.default_rng(1).normal(size=(2, 7, 5, 1)))
    np.save(tmp_path / "roads.npy", np.eye(5, k=1))
    arguments = (*arguments, "--weights", tmp_path / "best.pt", "--targets", tmp_path / "next.npy")
    found = json.loads(command(*arguments, "--graph", tmp_path / "roads.npy", "--json").stdout)
    expected = stforecast.probe(model, inputs, targets=targets, jacobians=False).layers[0].effect
    assert found["layers"][0]["effect"] == pytest.approx(expected)
    assert found["forecast"]["hops"]["upstream"][1:] == [0, 0, 0, 0]  # the model keeps sensors apart
    np.save(tmp_path / "next.npy", targets[:, :3])
    assert "targets has the shape [2, 3, 5, 1], but the model returns [2, 7, 5, 1]" in command.refused(
        *arguments
    )


LIBRARY_MODELS = Path(__file__).with_name("library_models.py")


def test_probe_gives_a_factory_the_arguments_that_a_run_does(command, tmp_path):
    torch.manual_seed(0)
    model = find_factory(f"{LIBRARY_MODELS}:TorchMts")(num_nodes=5, in_steps=7, width=6)
    inputs = torch.randn(2, 7, 5, 3), torch.rand(2, 12, 5, 2)
    torch.save(inputs, tmp_path / "windows.pt")
    torch.save(model.state_dict(), tmp_path / "best.pt")
    (tmp_path / "recipe.yaml").write_text("model: {args: {width: 6}, scaling: sensor}\ntrain: {epochs: 3}")
    files = "--inputs", tmp_path / "windows.pt", "--weights", tmp_path / "best.pt"
    arguments = "probe", "--model", f"{LIBRARY_MODELS}:TorchMts", *files, "--json", "--effort", 1e-9
    expected = stforecast.probe(model, inputs, jacobians=False).layers[0].attention
    # Its 12 steps out are its own default, which no --horizon overrides.
    for given in ("--set", "model.args.width=6"), ("--config", tmp_path / "recipe.yaml"):
        (layer,) = json.loads(command(*arguments, *given).stdout)["layers"]
        np.testing.assert_allclose(layer["attention"], expected, rtol=1e-5)
    assert "is [12, 42] in the file and [3, 42]" in command.refused(*arguments, *given, "--horizon", 3)
    assert "only builds the model" in command.refused(*arguments, "--set", "model.diagonal=mask")


def test_probe_loads_weights_that_a_model_makes_in_its_first_call(command, tmp_path):
    torch.save(torch.randn(2, 7, 5, 1), tmp_path / "windows.pt")
    torch.save({"weight": torch.eye(7)}, tmp_path / "best.pt")
    files = "--inputs", tmp_path / "windows.pt", "--weights", tmp_path / "best.pt"
    found = json.loads(command("probe", "--model", f"{LIBRARY_MODELS}:LateWeights", *files, "--json").stdout)
    np.testing.assert_array_equal(np.array(found["forecast"]["influence"]) > 0, np.eye(7))


def test_weights_that_do_not_fit_are_named(saved, command, tmp_path):
    model, _, arguments = saved
    torch.save(model.state_dict(), weights := tmp_path / "best.pt")
    message = command.refused(*arguments, "--weights", weights, "--horizon", 3)
    assert "head.weight is [7, 56] in the file and [3, 56] in the model" in message
    for content in b"", weights.read_bytes()[:500], b"<html>Not found</html>":
        weights.write_bytes(content)
        assert "best.pt" in command.refused(*arguments, "--weights", weights)


def test_neither_weights_nor_inputs_run_code(saved, command, tmp_path, marking):
    torch.save({"head.weight": marking}, tmp_path / "best.pt")
    np.save(tmp_path / "objects.npy", np.array([marking], object))
    assert "could run code" in command.refused(*saved[2], "--weights", tmp_path / "best.pt")
    assert "objects.npy" in command.refused(*saved[2][:-1], tmp_path / "objects.npy")
    assert not marking.path.exists()
