"""Writes reference.md from the program's own help and settings: python docs/make_reference.py"""

from pathlib import Path

import click

from stforecast.cli import cli
from stforecast.cli.flags import GRAPH, READING, choices
from stforecast.config import FOREIGN_RECIPE, RECIPES, SHORTHANDS, Config

PAGE = Path(__file__).with_name("reference.md")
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
overrides the flags, and they override the file. The defaults are the default recipe.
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


def section_lines(section: str) -> list[str]:
    settings = Config.model_fields[section].annotation
    flags = {key: f"`--{name.replace('_', '-')}`" for name, key in SHORTHANDS.items()}
    lines = [f"### `{section}`", "", settings.__doc__, "", row("Key", "Flag", "Default", "Meaning")]
    lines.append("|---|---|---|---|")
    for name, field in settings.model_fields.items():
        key, options = f"{section}.{name}", choices(field) + (["true", "false"] if name == "compile" else [])
        default = "" if field.default in (None, ()) else f"`{str(field.default).lower()}`"
        listed = f" One of {', '.join(f'`{each}`' for each in options)}." if options else ""
        lines.append(row(f"`{key}`", flags.get(key, ""), default, field.description + listed))
    return [*lines, ""]


def reference() -> str:
    lines = [LEAD, "## Commands", ""]
    for name, command in cli.commands.items():
        lines += command_lines(name, command)
    lines.append(SETTINGS)
    for section in Config.model_fields:
        lines += section_lines(section)
    lines += ["### Other models' defaults", "", row("`--model`", "Differs in"), "|---|---|"]
    for name, recipe in (RECIPES | {"MODULE:FACTORY": FOREIGN_RECIPE}).items():
        if changes := [f"`train.{key}={value}`" for key, value in recipe.get("train", {}).items()]:
            lines.append(row(f"`{name}`", ", ".join(changes)))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
