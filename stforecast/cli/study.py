"""`study`."""

import shlex
import sys
from pathlib import Path

import click

from stforecast.cli.flags import PATH, figures_flag
from stforecast.cli.shell import keep_freed_memory
from stforecast.errors import Terminated
from stforecast.training.launch import refuse_launch


@click.command(
    epilog="""\b
Example:
  stforecast study diagonal.yaml --workers 2

\b
where diagonal.yaml holds:
  data: speeds.csv
  graph: roads.csv
  seeds: [0, 1, 2, 3, 4]
  variants:
    plain: {}
    mask: {diagonal: mask}
    penalty: {diagonal: penalty, grid: {model.strength: [0.5, 2]}}"""
)
@click.argument("config", type=PATH)
@click.option("--out", type=PATH, help="The study's folder. Default: runs/ and the name of CONFIG.")
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=2,
    help="Runs to train at once, each on one thread. Default: 2.",
)
@click.option(
    "--model",
    "models",
    metavar="MODULE:FACTORY",
    multiple=True,
    help="A model of your own that CONFIG may name. Repeat the flag for each.",
)
@figures_flag
def study(config: Path, out: Path | None, workers: int, models: tuple[str, ...], figures: str | None) -> None:
    """Train variants over seeds and data sets, and test their differences.

    The same command takes up a study where it stopped, and tries failed runs again.
    """
    from stforecast.studies.design import read_design
    from stforecast.studies.scheduler import run_study
    from stforecast.studies.summary import write_results

    refuse_launch("study")
    design = read_design(config, out, models)
    try:
        progress = run_study(design, workers, lambda line: click.echo(line, err=True), keep_freed_memory)
    except (KeyboardInterrupt, Terminated):
        command = shlex.join(["stforecast", *sys.argv[1:]])
        click.echo(f"\nStopped. Every finished epoch is saved. To go on:\n  {command}", err=True)
        raise
    click.echo(write_results(progress, figures))
    if progress.failures:
        raise click.ClickException(
            f"{config}: {len(progress.failures)} of its runs failed, and the results leave them out. "
            "Mend the causes above, and repeat the command to try them again."
        )
