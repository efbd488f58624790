"""`serve`."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from stforecast.cli.flags import PATH, own_model
from stforecast.errors import InputError


@click.command(
    context_settings={"show_default": True},
    epilog="""\b
Examples:
  stforecast serve runs/city --store city-store
  stforecast serve runs/city --replay next-week.csv""",
)
@click.argument("run", type=PATH)
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option(
    "--store",
    type=PATH,
    help="The folder for readings and forecasts. Default: RUN-store, or RUN-replay for a replay.",
)
@click.option("--keep", default="35d", metavar="AGE", help="How long the store keeps them.")
@click.option(
    "--token",
    envvar="STFORECAST_TOKEN",
    help="The secret that callers must send. Default: $STFORECAST_TOKEN.",
)
@click.option("--known", type=PATH, help="A table of covariates to start with.")
@click.option("--coordinates", type=PATH, help="The sensors' locations and names, in place of the run's own.")
@click.option(
    "--replay", metavar="DATA", help="Play these readings through the server; demo plays the demo's."
)
@click.option("--pace", type=click.FloatRange(0), default=1.0, help="Seconds between the steps of a replay.")
@own_model
def serve(run: Path, **flags: Any) -> None:
    """Forecast from a live feed, over HTTP, with a dashboard."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError('serve needs the serve extra. In a clone of stforecast: pip install ".[serve]"')
    from stforecast.serving import live, server

    live.log.addHandler(logging.StreamHandler())
    live.log.setLevel(logging.INFO)
    server.serve(run, say=click.echo, **flags)
