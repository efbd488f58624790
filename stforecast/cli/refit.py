"""`update` and `backtest`: keeping a run fresh, and how that would have gone."""

from pathlib import Path
from typing import Any

import click

import stforecast
from stforecast.cli.flags import (
    GRAPH,
    PATH,
    READING,
    TRAINING,
    figures_flag,
    given,
    graph_file,
    own_model,
    settings_flags,
)
from stforecast.cli.train import assignments_flag, coordinates_file, recipe_file, resumable
from stforecast.cli.use import known_table
from stforecast.config import parse_assignments
from stforecast.training.launch import is_first

resume_flag = click.option("--resume", is_flag=True, help="Go on with the work in --out after a stop.")
overwrite_flag = click.option("--overwrite", is_flag=True, help="Replace what is in --out.")
probe_flag = click.option(
    "--probe/--no-probe", default=None, help="Probe the model's attention too. Default: --no-probe."
)


@click.command(epilog="\b\nExample:\n  stforecast update runs/city speeds.csv --out runs/city-april")
@click.argument("run", type=PATH)
@click.argument("data")
@click.option("--out", type=PATH, required=True, help="The new run's folder.")
@graph_file
@coordinates_file
@known_table
@resume_flag
@overwrite_flag
@own_model
@click.option("--epochs", type=int, help="Of the further training, which are short. Default: 2.")
@settings_flags(["seed", "batch_size"])
@probe_flag
@assignments_flag
@settings_flags(READING + GRAPH)
def update(
    run: Path, data: str, out: Path, model: str | None, assignments: tuple[str, ...], **flags: Any
) -> None:
    """Go on from a run with newer readings, into a new folder.

    DATA holds the new readings, best with all the earlier ones. The new run has its sensors.
    """
    from stforecast.reporting.changes import update_lines
    from stforecast.reporting.terminal import run_text
    from stforecast.runs.store.folder import RunFolder

    with resumable():
        stforecast.load(run, model).update(data, out, **given(flags) | parse_assignments(assignments))
    if is_first():
        new = RunFolder.open(out)
        click.echo("\n".join([run_text(new), "", *update_lines(new)]))


@click.command(
    epilog="\b\nExample:\n  stforecast backtest counts.csv --first 2024-01-01 --every 30d --out replay"
)
@click.argument("data")
@click.option("--first", metavar="DATE", required=True, help="When the first fold starts, as 2024-01-01.")
@click.option("--every", metavar="LENGTH", help="The length of a fold. Default: 30d.")
@click.option("--until", metavar="DATE", help="When the last fold ends. Default: with the data.")
@click.option(
    "--refit",
    type=click.Choice(["update", "scratch", "never"], case_sensitive=False),
    help="What happens to the model between folds. Default: update.",
)
@click.option("--out", type=PATH, required=True, help="The folder for the result and each fold's run.")
@graph_file
@coordinates_file
@recipe_file
@resume_flag
@overwrite_flag
@figures_flag
@settings_flags(name for name in TRAINING if name != "probe")
@probe_flag
@assignments_flag
@settings_flags(READING + GRAPH)
def backtest(data: str, out: Path, assignments: tuple[str, ...], **flags: Any) -> None:
    """Replay history in folds, to show how a model would have done."""
    with resumable():
        from stforecast.backtesting.page import result_text
        from stforecast.backtesting.result_json import read_result

        result = stforecast.backtest(data, out=out, **given(flags) | parse_assignments(assignments))
    click.echo(f"{result_text(read_result(result))}\nThe backtest is in {out}; open report.html there.")
