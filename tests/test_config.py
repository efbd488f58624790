from pathlib import Path

import pytest

from stforecast import InputError
from stforecast.config import Config, parse_assignments, resolve
from stforecast.runs.store.stored_settings import resolve_recipe

RECIPES = sorted((Path(__file__).parents[1] / "configs").glob("*.yaml"))
RECIPES += sorted((Path(__file__).parents[1] / "configs/published").glob("*.yaml"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.name)
def test_every_recipe_resolves_to_settings_of_its_own(recipe):
    assert resolve_recipe(recipe) not in [
        Config(),
        *(resolve_recipe(other) for other in RECIPES if other != recipe),
    ]


def test_later_layers_win(tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("model:\n  name: stid\ngraph:\ntrain:\n  epochs: 3\n  seed: 4\n  learning_rate: 1e-2\n")
    train = resolve_recipe(recipe, {"epochs": 5}, parse_assignments(["train.patience = 6"])).train
    assert (train.optimizer, train.learning_rate, train.seed, train.epochs, train.patience) == (
        "adamw",
        0.01,
        4,
        5,
        6,
    )


def test_learning_rate_is_a_keyword():
    assert resolve({"learning_rate": 0.5}).train.learning_rate == 0.5


def test_arguments_merge_by_name_and_keep_their_types():
    recipe = {"model": {"name": "m.py:Net", "args": {"width": 8, "depth": 2, "inner": {"eps": "1e-5"}}}}
    typed = ["width=16", "rate=1e-3", "sizes=[1, 2.5]", "bias=false", "kind=gelu", "id='7'", "n=$sensors"]
    config = resolve(recipe, parse_assignments(f"model.args.{each}" for each in typed))
    assert config.model.args == {
        **{"width": 16, "depth": 2, "inner": {"eps": 1e-5}, "rate": 1e-3, "sizes": [1, 2.5]},
        **{"bias": False, "kind": "gelu", "id": "7", "n": "$sensors"},
    }
    assert resolve(config.flat()) == config and config.chosen() == ("model.args",)
    with pytest.raises(InputError, match="single quotes"):
        parse_assignments(["model.args.n="])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model.widht": 8}, "Did you mean 'model.width'"),
        ({"trian": {"epochs": 1}}, "Did you mean 'train"),
        ({"lr": 1}, "Did you mean 'train.learning_rate'"),
        ({"train.max_epochs": 1}, "Did you mean 'train.epochs'"),
        ({"train.clip_grad": 1}, "Did you mean 'train.clip'"),
        ({"args": {"width": 3}}, "Did you mean 'model.args.width'"),
        ({"loss": "mse"}, "Did you mean 'train.loss'"),
        ({"train.criterion": "mse"}, "unknown key 'train.criterion'. Leave it out"),
        ({"train.milestones": [3]}, "Set train.schedule=milestones"),
        ({"model.args.width": 3}, "'args' has no effect on tts"),
        ({"model": "m.py:Net", "model.args": 3}, "model.args: input should be a valid dictionary"),
        ({"model": "m.py:Net", "model.args.a.b": 3}, "'a.b' cannot be a keyword"),
        ({"model.epochs": 1}, "Did you mean 'train.epochs'"),
        ({"epochs": 0}, "epochs is 0, so tts learns nothing"),
        ({"epochs": -1}, "train.epochs: input should be greater than or equal to 0"),
        ({"window": 10**6}, "less than or equal to 2016"),
        ({"train.learning_rate": "nan"}, "finite"),
        ({"model.heads": 5}, "multiple of heads"),
        ({"model": "stdi"}, "unknown model"),
        ({"model": "stid", "attention": "clock"}, "'attention' has no effect on stid"),
        ({"diagonal": "dropout", "model.strength": 2}, "probability"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(InputError, match=message):
        resolve(given)


@pytest.mark.parametrize("content", ["", "- a list", "train: [", "train:\n\tepochs: 1", "train: 3"])
def test_a_bad_file_is_named(tmp_path, content):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(InputError, match=r"bad\.yaml"):
        resolve_recipe(tmp_path / "bad.yaml")


def test_yaml_runs_no_code(tmp_path):
    marker = tmp_path / "marker"
    (tmp_path / "bad.yaml").write_text(f"train: !!python/object/apply:os.mkdir ['{marker}']")
    with pytest.raises(InputError, match="not plain YAML"):
        resolve_recipe(tmp_path / "bad.yaml")
    assert not marker.exists()
