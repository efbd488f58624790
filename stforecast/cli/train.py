"""`train` and `demo`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import stforecast
from stforecast.cli.flags import GRAPH, PATH, READING, TRAINING, given, graph_file, settings_flags
from stforecast.cli.shell import keep_freed_memory
from stforecast.config import parse_assignments
from stforecast.errors import Terminated
from stforecast.training.launch import find_launch, is_first

out_folder = click.option("--out", type=PATH, help="The run folder. Default: a new one under runs/.")
coordinates_file = click.option(
    "--coordinates", type=PATH, help="The sensors' locations and any names, for the maps."
)
recipe_file = click.option("--config", type=PATH, help="A YAML recipe. Flags override it.")
assignments_flag = click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any key of the config."
)
resume_flag = click.option("--resume", is_flag=True, help="Go on with the run in --out after a stop.")
overwrite_flag = click.option("--overwrite", is_flag=True, help="Replace the run in --out.")


@click.command(
    epilog="""\b
Examples:
  stforecast train metr-la
  stforecast train speeds.csv --graph roads.csv --out runs/city
  stforecast train counts.h5 --attention clock --set model.width=32
  stforecast train speeds.csv --model my_model.py:build --diagonal penalty"""
)
@click.argument("data")
@graph_file
@coordinates_file
@recipe_file
@out_folder
@resume_flag
@overwrite_flag
@settings_flags(TRAINING)
@assignments_flag
@settings_flags(READING + GRAPH)
def train(data: str, out: Path | None, resume: bool, assignments: tuple[str, ...], **flags: Any) -> None:
    """Train a model and score it beside simple baselines.

    DATA is a file, a folder of files, or a catalogue name such as metr-la.
    """
    options = parse_assignments(assignments)
    _train(data, data, out, resume, **given(flags) | options)


@click.command(epilog="\b\nExample:\n  stforecast demo --out runs/demo")
@out_folder
@resume_flag
@overwrite_flag
@click.option("--city", is_flag=True, help="Use named motorways and the pretrained model, for the dashboard.")
def demo(out: Path | None, resume: bool, overwrite: bool, city: bool) -> None:
    """Train on a simulated road network, offline."""
    if city:
        _city_demo(out, resume, overwrite)
        return
    from stforecast.data.simulate import lay_out, simulate

    series, graph = simulate()
    click.echo(
        f"Simulated data, not real traffic: {len(series.sensors)} sensors, {len(series.index):,} steps.",
        err=True,
    )
    _train("demo", series, out, resume, graph=graph, coordinates=lay_out(graph), overwrite=overwrite)


def _city_demo(out: Path | None, resume: bool, overwrite: bool) -> None:
    from stforecast.data.simulation import city

    click.echo(
        f"Simulated data, not real traffic: {len(city.SENSORS)} sensors on a city's motorways.", err=True
    )
    network = {"graph": city.city_roads(), "coordinates": city.city_locations()}
    _train("city-demo", city.city_speeds(), out, resume, overwrite=overwrite, **network, **city.RECIPE)


@contextmanager
def resumable(*implied: str, saved: str = "Every finished epoch is saved.") -> Iterator[None]:
    """Around any training. After a stop, it says how to go on, with the `implied` arguments written out."""
    keep_freed_memory()
    try:
        yield
    except (KeyboardInterrupt, Terminated):
        arguments = [argument for argument in sys.argv[1:] if argument not in ("--resume", "--overwrite")]
        command = shlex.join(["stforecast", *arguments, *implied, "--resume"])
        how = f", have {launch.launcher} start" if (launch := find_launch()) else ""
        if is_first():
            click.echo(f"\nStopped. {saved} To go on{how}:\n  {command}", err=True)
        raise


def _train(name: str, data: Any, out: Path | None, resume: bool, **options: Any) -> None:
    from stforecast.reporting.terminal import run_text
    from stforecast.runs.store.destination import default_folder
    from stforecast.runs.store.folder import RunFolder

    folder = out or default_folder(name, resume)
    with resumable(*([] if out else ["--out", str(folder)])):
        stforecast.train(data, out=folder, resume=resume, **options)
    if is_first():
        click.echo(run_text(RunFolder.open(folder)))
