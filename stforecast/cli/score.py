"""`score`."""

from pathlib import Path
from typing import Any

import click

from stforecast.cli.flags import PATH, READING, as_json, figures_flag, given, settings_flags
from stforecast.cli.printing import print_json

OF_DATA = [name for name in READING if name not in ("freq", "input_columns")]


@click.command(
    epilog="""\b
Examples:
  stforecast score predictions.npz --freq 5min
  stforecast score counts.npz --out table.tex
  stforecast score forecast.csv --data speeds.csv --below 35 --unit mph --out scores.html"""
)
@click.argument("predictions", type=PATH)
@click.option("--data", help="The readings that followed, for a table without a column `target`.")
@as_json
@click.option("--freq", help="Interval between steps, such as 5min, to say how far ahead each is.")
@click.option(
    "--below", type=float, help="A speed under this is a jam. Adds coverage by regime, and jam scores."
)
@click.option("--channel", help="Score only this one, where several are forecast.")
@click.option("--unit", help="Of the readings: mph, say. For several channels, join theirs with +.")
@click.option("--out", type=PATH, help="Also write the tables, as .html, .md, .tex or .csv.")
@figures_flag
@settings_flags(OF_DATA)
def score(
    predictions: Path,
    data: str | None,
    as_json: bool,
    below: float | None,
    channel: str | None,
    unit: str | None,
    out: Path | None,
    figures: str | None,
    **flags: Any,
) -> None:
    """Score anyone's saved predictions.

    PREDICTIONS is an .npz file that holds `prediction` and `target`, each [window, step, sensor]. Or it is a
    table as `predict` writes it, or a folder of those, with a column `target` or the readings in --data.
    Intervals are scored where there are `lower` and `upper`, or quantiles named like `q0.1`.
    LibCity's .npz and the table of Nixtla's cross_validation are read as they are.
    """
    from stforecast.api.scoring import saved_report

    report = saved_report(predictions, data, below, channel, unit, out, figures, given(flags))
    if as_json:
        click.echo("\n".join(f"Note: {note}" for note in report.notes()), err=True)
        print_json(report.json())
    else:
        click.echo(report.text())
