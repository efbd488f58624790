"""Results on standard output."""

import json
from collections.abc import Mapping
from typing import Any

import click


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps(document, indent=1, allow_nan=False))
