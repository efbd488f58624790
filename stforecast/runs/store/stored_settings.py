"""The `config.yaml` of a run from an earlier release, with the options that have come and gone since."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stforecast.config import Config, flatten, nest, read_yaml, resolve
from stforecast.errors import warn
from stforecast.models.lookup import find_model

# What a run that was stored before an option existed takes for it, where that is not the option's default.
BEFORE_THE_OPTION = {
    "data.keep_columns": ("*",),
    "context.history": "none",
    "model.sensor_scale": False,
    "model.graph_dropout": 0.0,
    "model.profile_noise": 0.0,
    "model.caution": False,
    "model.call": "plain",
    "train.warm_up": 0.1,
}

# Options that are gone, by the model whose weights they shaped. Off or absent, they mean its legacy form.
RETIRED = {"tts": "quantiles", "stid": "weekday_channel", "graph-wavenet": "transposed"}

# Format 1 lists these for every model, whether or not it has a use for them.
_FORMAT_1_MODEL = {
    "name": "tts",
    "diagonal": "none",
    "strength": None,
    "attention": "sdpa",
    "residual": True,
    "constant_variance": False,
    "width": 16,
    "heads": 2,
    "blocks": 1,
    "feedforward": 32,
    "hidden": 64,
    "space": "diffusion",
    "graph_layers": 3,
    "learned_graph": 16,
    "embeddings": True,
    "profile": True,
    "dropout": 0.2,
}
_FORMAT_1_TRAINING = {
    "epochs": 6,
    "seed": 0,
    "optimizer": "muon",
    "learning_rate": 4e-3,
    "muon_rate": 0.02,
    "schedule": "linear",
    "weight_decay": 0.1,
    "clip": 1.0,
    "averaging": 0.1,
    "patience": 10,
    "device": "auto",
    "devices": 1,
    "precision": "auto",
    "compile": "auto",
}
# Those that were not empty. Every stored config has these keys, if its model does.
FORMAT_1_DEFAULTS = flatten(
    {
        "graph": {"match": "id", "kind": "auto", "threshold": 0.1, "neighbours": 8, "absent": "auto"},
        "protocol": {"window": 12, "horizon": 12, "purge": False},
        "model": _FORMAT_1_MODEL,
        "train": _FORMAT_1_TRAINING,
    }
)


def stored_config(settings: Mapping[str, Any], source: str) -> Config:
    """As the run has it, whatever today's defaults are."""
    stored = _without_retired(flatten(settings))
    keys = Config.parse(nest(stored), source).flat().keys()
    lacking = (FORMAT_1_DEFAULTS.keys() & keys) - stored.keys()
    if lacking:
        raise ValueError(f"it lacks {min(lacking)}")
    earlier = {key: value for key, value in BEFORE_THE_OPTION.items() if key in keys}
    return Config.parse(nest(earlier | stored), source)


def has_legacy_model(settings: Mapping[str, Any]) -> bool:
    """Of a run of format 1 or 2."""
    model = settings.get("model", {})
    return model.get("name") in RETIRED and not model.get(RETIRED[model["name"]])


def resolve_recipe(recipe: str | Path | Mapping[str, Any] | None, *overrides: Mapping[str, Any]) -> Config:
    if isinstance(recipe, str | Path):
        return resolve(read_recipe(recipe), *overrides, source=str(recipe))
    return resolve(recipe or {}, *overrides)


def read_recipe(path: str | Path) -> dict[str, Any]:
    """A YAML file of settings. A run's own, which lists them all, may be from any release."""
    recipe = flatten(read_yaml(Path(path)))
    is_whole = all(key in recipe for key in FORMAT_1_DEFAULTS if not key.startswith("model."))
    if not is_whole:
        return recipe
    for option in RETIRED.values():
        if recipe.get(f"model.{option}") is False:
            warn(f"{path}: model.{option} is no longer an option. The new run is trained as if it were true.")
    return _without_retired(recipe)


def _without_retired(stored: dict[str, Any]) -> dict[str, Any]:
    own = find_model(str(stored.get("model.name", "tts"))).Options.model_fields
    gone = {f"model.{option}" for option in RETIRED.values()}
    for option, unused in _FORMAT_1_MODEL.items():
        if option not in own and stored.get(f"model.{option}") == unused:
            gone.add(f"model.{option}")
    return {key: value for key, value in stored.items() if key not in gone}
