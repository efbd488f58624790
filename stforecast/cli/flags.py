"""Flags made from the typed settings, so that each option is declared once."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from stforecast.config import SHORTHANDS, Config
from stforecast.io.writing import PICTURES
from stforecast.models.options import AttentionOptions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)

READING = [name for name, key in SHORTHANDS.items() if key.startswith("data.")]
GRAPH = [name for name, key in SHORTHANDS.items() if key.startswith("graph.")]
TRAINING = [name for name in SHORTHANDS if name not in READING + GRAPH]

graph_file = click.option(
    "--graph", type=PATH, help="The road graph: the official pickle, a matrix, an edge list or coordinates."
)
own_model = click.option(
    "--model", metavar="MODULE:FACTORY", help="The run's model again, if it was your own."
)
figures_flag = click.option(
    "--figures",
    type=click.Choice([ending[1:] for ending in PICTURES], case_sensitive=False),
    help="Also save each figure of the report as a file, in a folder beside it.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


def settings_flags(names: Iterable[str]) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(list(names)):
            command = _flag(name, field_of(SHORTHANDS[name]))(command)
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Only those that the user typed, so that the others do not override a config file."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


def field_of(key: str) -> FieldInfo:
    section, _, name = key.partition(".")
    settings: Any = AttentionOptions if section == "model" else Config.model_fields[section].annotation
    return settings.model_fields[name]


def choices(field: FieldInfo) -> list[str]:
    kinds = (field.annotation, *get_args(field.annotation))
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _flag(name: str, field: FieldInfo) -> Decorator:
    flag = name.replace("_", "-")
    if field.annotation is bool:
        usual = f"--{flag}" if field.default else f"--no-{flag}"
        return click.option(
            f"--{flag}/--no-{flag}", default=None, help=f"{field.description} Default: {usual}."
        )
    kinds = (field.annotation, *get_args(field.annotation))
    number = next((kind for kind in (int, float) if kind in kinds), str)
    multiple = tuple in map(get_origin, kinds)
    default = "" if field.default in (None, ()) else f" Default: {field.default}."
    return click.option(
        f"--{flag}",
        type=click.Choice(choices(field), case_sensitive=False) if choices(field) else number,
        multiple=multiple,
        help=f"{field.description}{default}{' Repeat the flag for each.' if multiple else ''}",
    )
