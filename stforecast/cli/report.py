"""`report`."""

from pathlib import Path

import click

import stforecast
from stforecast.cli.flags import PATH, figures_flag


@click.command(
    epilog="""\b
Examples:
  stforecast report runs/plain runs/penalty --out comparison.html
  stforecast report runs/city --out tables.tex --figures pdf"""
)
@click.argument("runs", metavar="RUN...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    help="An .html, .md, .tex or .csv file. Default: report.html, in the run's folder or, for several, here.",
)
@figures_flag
def report(runs: tuple[Path, ...], out: Path | None, figures: str | None) -> None:
    """Write a report of one run, or compare several.

    The first run is the reference. Runs that differ only in their seed are pooled as one model.
    """
    from stforecast.reporting.document import figures_folder

    page = stforecast.report(runs, out, figures=figures)
    click.echo(f"Wrote {page}, and its figures in {figures_folder(page)}." if figures else f"Wrote {page}.")
