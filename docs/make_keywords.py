"""Writes stforecast/keywords.py from the settings. `make_reference.py` calls it."""

import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from stforecast.cli.flags import GRAPH, READING, TRAINING, field_of
from stforecast.config import SHORTHANDS
from stforecast.training.pretraining.recipe import PretrainingRecipe

MODULE = Path(__file__).parents[1] / "stforecast/keywords.py"
LEAD = '''"""The flags that Python functions take as `**options`. Each group also has those of its base."""

# `python docs/make_reference.py` writes this file from the settings, where each option is declared.

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict'''
OWN_PARAMETERS = ("model", "known")  # of `train`, which takes objects for them too
WIDTH = 110


def kinds(annotation) -> list[str]:
    """The types that a setting takes, as they are written."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return list(dict.fromkeys(kind for each in arguments for kind in kinds(each)))
    if origin is Annotated:  # `PathText`
        return ["str", "Path"]
    if origin is Literal:
        return [f"Literal{list(arguments)}".replace("'", '"')]
    if origin is tuple:
        return [f"Sequence[{' | '.join(kinds(arguments[0]))}]"]
    return ["None" if annotation is NoneType else annotation.__name__]


def typed_dict(name: str, base: str, fields: dict) -> str:
    lines = [f"class {name}({base}, total=False):"]
    for keyword, field in fields.items():
        lines.append(f"    {keyword}: {' | '.join(kinds(field.annotation))}")
        lines += textwrap.wrap(
            f'"""{field.description}"""', WIDTH, initial_indent="    ", subsequent_indent="    "
        )
    return "\n".join(lines)


def flags(names) -> dict:
    return {name: field_of(SHORTHANDS[name]) for name in names if name not in OWN_PARAMETERS}


def keywords() -> str:
    recipe = PretrainingRecipe.model_fields
    sections = ("networks", "model", "sampling")
    classes = [
        typed_dict("ReadingKeywords", "TypedDict", flags(READING)),
        typed_dict("GraphKeywords", "ReadingKeywords", flags(GRAPH)),
        typed_dict("TrainingKeywords", "GraphKeywords", flags(TRAINING)),
        typed_dict(
            "UpdateKeywords",
            "GraphKeywords",
            flags(n for n in TRAINING if SHORTHANDS[n].startswith("train.")),
        ),
        typed_dict("ForecastKeywords", "GraphKeywords", flags(["unit", "history"])),
        typed_dict(
            "PretrainingKeywords", "GraphKeywords", {k: v for k, v in recipe.items() if k not in sections}
        ),
    ]
    return "\n\n\n".join([LEAD, *classes]) + "\n"
