"""`evaluate` and `export`: what a finished run is used for."""

from pathlib import Path
from typing import Any

import click

import stforecast
from stforecast.cli.flags import PATH, READING, as_json, given, own_model, settings_flags
from stforecast.cli.printing import print_json
from stforecast.cli.shell import keep_freed_memory

known_table = click.option("--known", type=PATH, help="The table of covariates, if the run has any.")


@click.command(
    epilog="""\b
Examples:
  stforecast evaluate runs/city
  stforecast evaluate runs/city next-month.csv --whole
  stforecast evaluate runs/city --out test.npz"""
)
@click.argument("run", type=PATH)
@click.argument("data", required=False)
@click.option("--whole", is_flag=True, help="Score every window of DATA, not only its test split.")
@click.option(
    "--out", type=PATH, help="Write every forecast beside its target, as .npz, .parquet, .csv or .tsv."
)
@known_table
@as_json
@own_model
@settings_flags(READING)
def evaluate(
    run: Path, data: str | None, whole: bool, out: Path | None, as_json: bool, model: str | None, **flags: Any
) -> None:
    """Score a run again, on its own data or on DATA.

    With DATA, it also names the sensors that have drifted since the run's own test.
    """
    from stforecast.evaluation.score_json import write_scores
    from stforecast.reporting.changes import drift_text
    from stforecast.reporting.losses import run_losses
    from stforecast.reporting.table_formats import wrapped
    from stforecast.reporting.terminal import scores_text
    from stforecast.runs.use import evaluation

    keep_freed_memory()
    loaded = stforecast.load(run, model).loaded
    options = given(flags)
    known = options.pop("known", None)
    scores = evaluation.evaluate(loaded, data, whole, known, options, out)
    for loss in run_losses(loaded.folder, scores):
        click.echo(f"{wrapped(loss)}\n", err=as_json)
    if as_json:
        print_json(write_scores(scores))
        return
    click.echo(scores_text(scores, loaded.folder, data or loaded.record.data.name))
    if data is not None:
        click.echo(f"\n{drift_text(scores)}")
    if out is not None:
        click.echo(f"Wrote {out}.")


@click.command(epilog="\b\nExample:\n  stforecast export runs/city --out city.onnx")
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, required=True, help="The .onnx file.")
@click.option("--quantiles", metavar="LEVELS", help="Add an output that holds these, as in 0.1,0.5,0.9.")
@own_model
def export(run: Path, out: Path, quantiles: str | None, model: str | None) -> None:
    """Write a run as ONNX, from raw readings to real units."""
    from stforecast.runs.use.export import export_onnx
    from stforecast.runs.use.loaded import LoadedRun
    from stforecast.runs.use.predictor import Predictor

    loaded = LoadedRun.open(run, model)
    inputs, outputs = export_onnx(loaded, out, Predictor(loaded).questions(quantiles).levels)
    click.echo(f"Wrote {out}. Inputs: {', '.join(inputs)}. Outputs: {', '.join(outputs)}.")
