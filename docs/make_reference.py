"""Writes commands.md and keywords.py from the help and the settings: python docs/make_reference.py"""

import runpy
from pathlib import Path

import click

from stforecast.cli import cli
from stforecast.cli.flags import GRAPH, READING, choices
from stforecast.config import SHORTHANDS, Config, flatten
from stforecast.models import MODELS
from stforecast.models.lookup import find_model
from stforecast.models.options import ModelOptions
from stforecast.models.pretrained.sizes import Architecture
from stforecast.training.pretraining.recipe import NetworkSource, PretrainingRecipe, Sampling

PAGE = Path(__file__).parent / "reference/commands.md"
FLAGS = {key: f"`--{name.replace('_', '-')}`" for name, key in SHORTHANDS.items()}
LEAD = """# Commands and settings

`python docs/make_reference.py` writes this page from the program. `python -m stforecast` is the same program.

Results go to standard output, and progress and notes to standard error. A mistake gives one message and exit
status 1, or 2 if it is in the command's own words. Ctrl-C exits with 130, and SIGTERM with 143.
`stforecast --version` prints the version. For shell completion, in bash (or likewise zsh or fish):

```
eval "$(_STFORECAST_COMPLETE=bash_source stforecast)"
```
"""
SETTINGS = """## Settings

Give a key in a YAML file (`--config`), as `--set KEY=VALUE`, or by its flag where it has one. `--set`
overrides the flags, and they override the file. The defaults are the default recipe. Each model
has its own keys under `model`, and refuses those of another.
"""


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def command_lines(name: str, command: click.Command) -> list[str]:
    context = click.Context(command, info_name=name)
    usage = " ".join(command.collect_usage_pieces(context))
    about = " ".join((command.help or "").split())
    lines = [f"### `stforecast {name} {usage}`", "", about, ""]
    shared = {"data": READING, "graph": GRAPH}
    records = [
        each.get_help_record(context)
        for each in command.params
        if isinstance(each, click.Option) and (each.name not in READING + GRAPH or name == "score")
    ]
    if rows := [row(f"`{record[0]}`", record[1]) for record in records]:
        lines += [row("Flag", "Meaning"), "|---|---|", *rows, ""]
    names = {each.name for each in command.params}
    if sections := [f"[`{key}`](#{key})" for key, flags in shared.items() if names >= set(flags)]:
        lines += [f"It also takes the flags of {' and '.join(sections)}.", ""]
    return lines


def settings_lines(section: str, fields: dict, flags: dict[str, str] = FLAGS) -> list[str]:
    lines = [row("Key", "Flag", "Default", "Meaning"), "|---|---|---|---|"]
    for name, field in fields.items():
        key, options = (
            f"{section}.{name}".lstrip("."),
            choices(field) + (["true", "false"] if name == "compile" else []),
        )
        default = (
            "" if field.default in (None, ()) or field.default_factory else f"`{str(field.default).lower()}`"
        )
        listed = f" One of {', '.join(f'`{each}`' for each in options)}." if options else ""
        lines.append(row(f"`{key}`", flags.get(key, ""), default, field.description + listed))
    return [*lines, ""]


def model_lines(name: str) -> list[str]:
    model = find_model(name)
    fields = {
        key: each for key, each in model.Options.model_fields.items() if key not in ModelOptions.model_fields
    }
    lines = [f"#### `--model {name}`", "", model.Options.__doc__ or "", ""]
    lines += settings_lines("model", fields) if fields else []
    changes = [
        f"`{key}={'null' if value is None else value}`" for key, value in flatten(model.recipe).items()
    ]
    return [*lines, f"It has defaults of its own: {', '.join(changes)}.", ""] if changes else lines


def pretraining_lines() -> list[str]:
    sections = {"networks": NetworkSource, "model": Architecture, "sampling": Sampling}
    own = {name: field for name, field in PretrainingRecipe.model_fields.items() if name not in sections}
    lines = [
        "## Settings of `pretrain`",
        "",
        "Give them in a YAML file (`--config`), or as `--set KEY=VALUE`.",
        "",
    ]
    lines += settings_lines("", own, flags={})
    for section, settings in sections.items():
        lines += [f"### `{section}` in `pretrain`", "", settings.__doc__ or "", ""]
        lines += settings_lines(section, settings.model_fields, flags={})
    return lines


def reference() -> str:
    lines = [LEAD, "## Commands", ""]
    for name, command in cli.commands.items():
        lines += command_lines(name, command)
    lines.append(SETTINGS)
    for section, field in Config.model_fields.items():
        lines += [f"### `{section}`", "", field.annotation.__doc__, ""]
        lines += settings_lines(section, field.annotation.model_fields)
        if section == "model":
            lines += [line for name in (*MODELS, "MODULE:FACTORY") for line in model_lines(name)]
    return "\n".join([*lines, *pretraining_lines()])


if __name__ == "__main__":
    PAGE.write_text(reference())
    made = runpy.run_path(str(Path(__file__).with_name("make_keywords.py")))
    made["MODULE"].write_text(made["keywords"]())
