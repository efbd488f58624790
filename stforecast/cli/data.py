"""`inspect`, `simulate`, `fetch` and `cache`. None imports torch."""

from pathlib import Path
from typing import Any

import click

from stforecast.cli.flags import GRAPH, PATH, READING, as_json, given, graph_file, settings_flags
from stforecast.cli.printing import print_json
from stforecast.config import resolve_data
from stforecast.errors import InputError


@click.command(
    epilog="""\b
Examples:
  stforecast inspect speeds.csv --graph roads.csv
  stforecast inspect flows.npz --start 2018-01-01 --freq 5min"""
)
@click.argument("data")
@graph_file
@as_json
@settings_flags(READING + GRAPH)
def inspect(data: str, graph: Path | None, as_json: bool, **flags: Any) -> None:
    """Show what was read from DATA, and what was assumed."""
    from stforecast.reading.graphs.read import graph_for
    from stforecast.reading.read import read_series
    from stforecast.reading.summary import summarise

    config = resolve_data(given(flags))
    series = read_series(data, config.data)
    roads = graph_for(data, graph, series.sensors, config.graph)
    summary = summarise(series, roads, config.data.screen)
    if as_json:
        print_json(summary.to_dict())
    else:
        width = max(len(label) for label, _ in summary.rows())
        click.echo("\n".join(f"{label:<{width}}  {text}" for label, text in summary.rows()))


@click.command(
    epilog="""\b
Example:
  stforecast simulate --out city
  stforecast forecast city/speeds.csv --out forecast.png"""
)
@click.option("--out", type=PATH, default="simulated", help="The folder for the files. Default: simulated.")
@click.option("--days", type=click.IntRange(1, 366), default=14, help="Days of readings. Default: 14.")
def simulate(out: Path, days: int) -> None:
    """Write a simulated city's data, to try things on.

    The files are speeds in km/h every five minutes, the road graph, and the sensors' names and locations.
    """
    from stforecast.data.simulation.example import write_example

    paths = write_example(out, days)
    click.echo(f"Wrote {', '.join(map(str, paths))}. This is simulated data, not real traffic.")


@click.command(epilog="\b\nExample:\n  stforecast fetch metr-la")
@click.argument("name")
def fetch(name: str) -> None:
    """Download a public data set into datasets/.

    NAME is metr-la, pems-bay, pems03, pems04, pems07, pems08 or m-dense.
    """
    from stforecast.data import catalogue

    for path in catalogue.fetch(name):
        click.echo(path)


@click.command(epilog="\b\nExamples:\n  stforecast cache\n  stforecast cache --clear")
@click.option("--clear", is_flag=True, help="Remove it all. The next command reads its data anew.")
def cache(clear: bool) -> None:
    """Show where large data is kept on disk, and how much.

    STFORECAST_CACHE names another folder for it.
    """
    from stforecast.io.cache import entries, folder

    lines = [f"{entry.size() / 1e9:7.2f} GB  {entry.describe()}{'  removed' * clear}" for entry in entries()]
    if clear and (kept := [entry for entry in entries() if not entry.remove()]):
        raise InputError(f"{kept[0].path}: it is in use, or not yours to remove. Try again later.")
    click.echo("\n".join([str(folder()), *(lines or ["It is empty."])]))
