"""Arguments in, library call, result out. Commands import their library late, for a quick `--help`."""

import atexit
import gc

import click

import stforecast
from stforecast.cli import (
    data,
    diagnose,
    forecasts,
    health,
    pretrained,
    refit,
    report,
    score,
    serve,
    study,
    use,
)
from stforecast.cli import train as training
from stforecast.cli.shell import Program

EXAMPLES = """\b
Examples:
  stforecast forecast speeds.csv --out forecast.png
  stforecast demo
  stforecast inspect speeds.csv --graph roads.csv
  stforecast train speeds.csv --graph roads.csv --out runs/city
  stforecast predict runs/city recent.csv --out forecast.csv
  stforecast probe --model my_model.py:build --inputs windows.npy

\b
Shell completion (for zsh or fish, put its name for bash):
  eval "$(_STFORECAST_COMPLETE=bash_source stforecast)"
"""


@click.group(cls=Program, epilog=EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(stforecast.__version__, message="stforecast %(version)s")
def cli() -> None:
    """Forecast traffic on a road network, and diagnose attention sinks."""


for command in (
    forecasts.forecast,
    training.demo,
    data.inspect,
    health.health,
    training.train,
    pretrained.pretrain,
    use.evaluate,
    forecasts.predict,
    use.export,
    refit.update,
    refit.backtest,
    serve.serve,
    diagnose.probe,
    report.report,
    score.score,
    study.study,
    data.simulate,
    data.fetch,
    data.cache,
):
    cli.add_command(command)


def main() -> None:
    # Importing torch and Lightning makes many lasting objects, and searching them for garbage takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    cli(prog_name="stforecast")
