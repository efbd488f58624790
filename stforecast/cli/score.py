"""`score`."""

from pathlib import Path

import click

from stforecast.cli.flags import PATH, as_json
from stforecast.cli.printing import print_json


@click.command(
    epilog="""\b
Examples:
  stforecast score predictions.npz --freq 5min
  stforecast score counts.npz --zeros real --out table.tex"""
)
@click.argument("predictions", type=PATH)
@as_json
@click.option(
    "--zeros",
    type=click.Choice(["missing", "real"], case_sensitive=False),
    default="missing",
    help="Whether a zero target is an outage or a reading. Default: missing.",
)
@click.option("--freq", help="Interval between steps, such as 5min, to say how far ahead each is.")
@click.option("--out", type=PATH, help="Also write the table, as .html, .md, .tex or .csv.")
def score(predictions: Path, as_json: bool, zeros: str, freq: str | None, out: Path | None) -> None:
    """Score anyone's saved predictions.

    PREDICTIONS is an .npz file that holds `prediction` and `target`, each [window, step, sensor].
    """
    from stforecast.data.time.timing import parse_interval
    from stforecast.evaluation.saved import score_saved
    from stforecast.reporting.document import write_document
    from stforecast.reporting.saved import saved_document, saved_text
    from stforecast.runs.outputs import check_output

    interval = parse_interval("--freq", freq)
    freq_seconds = None if interval is None else interval.total_seconds()
    if out:
        check_output(out, [predictions])
    scored = score_saved(predictions, zeros)
    if out:
        write_document(saved_document(scored, freq_seconds), out)
    if as_json:
        click.echo("\n".join(f"Note: {note}" for note in scored.notes), err=True)
        print_json(scored.scores)
    else:
        click.echo(saved_text(scored, freq_seconds))
