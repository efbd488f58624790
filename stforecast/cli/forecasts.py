"""`forecast` and `predict`: the steps after some readings, with the pretrained model or with a run."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stforecast.cli.flags import GRAPH, PATH, READING, given, graph_file, own_model, settings_flags
from stforecast.cli.use import known_table

if TYPE_CHECKING:
    from stforecast.runs.use.predictor import Predictor

ASKING = ("quantiles", "below", "above", "sensor", "status", "at")
ASKING_FLAGS = [
    click.option(
        "--out",
        type=PATH,
        required=True,
        help="A table (.csv, .tsv, .parquet, .xlsx, .json) or fan charts (.png, .svg, .pdf).",
    ),
    click.option(
        "--sensor",
        metavar="ID",
        multiple=True,
        help="Write or draw only this one. Repeat the flag for each. Default: all, but 6 in a picture.",
    ),
    click.option("--quantiles", metavar="LEVELS", help="Add a column for each, as in 0.1,0.9."),
    click.option("--below", type=float, help="Add p_below, the probability of a reading under this."),
    click.option("--above", type=float, help="Add p_above, the probability of a reading over this."),
    click.option(
        "--status", is_flag=True, help="Add each sensor's status: ok, late, silent, suspect or untrained."
    ),
    click.option("--at", metavar="TIME", help="Time of the last reading to use. Later ones are ignored."),
]


def asking_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in reversed(ASKING_FLAGS):
        command = flag(command)
    return command


@click.command(
    epilog="""\b
Examples:
  stforecast forecast speeds.csv --out forecast.png
  stforecast forecast counts.csv --horizon 24 --holidays DE-NW --out tomorrow.csv"""
)
@click.argument("data")
@asking_flags
@settings_flags(["horizon", "holidays", "unit"])
@click.option("--history", help="Read no further back than this, such as 7d. Default: as far as helps.")
@graph_file
@click.option("--weights", type=PATH, help="A file from `pretrain`. Default: the weights in the package.")
@settings_flags(READING + GRAPH)
def forecast(data: str, out: Path, graph: Path | None, weights: Path | None, **flags: Any) -> None:
    """Forecast the steps after DATA, with no training.

    DATA is a file, a folder of files, or a catalogue name such as metr-la.
    """
    from stforecast.api.zero_shot import zero_shot_config
    from stforecast.runs.fit.zero_shot import prepare_zero_shot
    from stforecast.runs.store.outputs import check_output
    from stforecast.runs.use.predictor import Predictor

    answer = _answering(out)
    check_output(out, [data, graph, flags["holidays"], weights])
    asked = given({key: flags.pop(key) for key in ASKING})
    model, series = prepare_zero_shot(data, graph, zero_shot_config(weights, given(flags)), asked.get("at"))
    answer(Predictor(model), series, asked)


@click.command(
    epilog="""\b
Examples:
  stforecast predict runs/city recent.csv --out forecast.csv
  stforecast predict runs/city recent.csv --sensor bridge --below 35 --out bridge.png"""
)
@click.argument("run", type=PATH)
@click.argument("recent")
@asking_flags
@known_table
@own_model
@settings_flags(READING)
def predict(run: Path, recent: str, out: Path, model: str | None, **flags: Any) -> None:
    """Forecast the steps after RECENT with a run, with 90% intervals."""
    from stforecast.runs.store.outputs import check_output
    from stforecast.runs.use.loaded import LoadedRun
    from stforecast.runs.use.predictor import Predictor

    answer = _answering(out)
    check_output(out, [recent, flags["known"]], [run])
    answer(Predictor(LoadedRun.open(run, model)), recent, given(flags))


def _answering(out: Path) -> Callable[["Predictor", Any, dict[str, Any]], None]:
    """What writes the forecast to `out`. An ending that names no format is refused before any work."""
    from stforecast.io.writing import PICTURES
    from stforecast.reporting.forecasts import forecast_writer

    write = None if out.suffix.lower() in PICTURES else forecast_writer(out)

    def answer(predictor: "Predictor", readings: Any, flags: dict[str, Any]) -> None:
        asked = predictor.questions(*(flags.pop(key, None) for key in ("quantiles", "below", "above")))
        if write is None:
            click.echo(f"Drew {_draw(predictor, readings, asked, flags, out)} to {out}.")
            return
        table = predictor.predict(readings, asked, **flags).table
        write(table)
        first, last = table["timestamp"].iloc[[0, -1]]
        click.echo(f"Wrote {len(table):,} forecasts, from {first} to {last}, to {out}.")

    return answer


def _draw(predictor: "Predictor", readings: Any, asked: Any, flags: dict[str, Any], out: Path) -> str:
    from stforecast.reporting.fan_charts import BANDS, FanCharts
    from stforecast.runs.use.new_readings import find_sensors

    chosen = find_sensors(flags.pop("sensor", ()), predictor.record.sensors)
    inner = [] if predictor.run.fixed_width else [level for pair in BANDS.values() for level in pair]
    with_inner = asked._replace(levels=(*asked.levels, *inner))
    table, series = predictor.predict(readings, with_inner, **flags | {"status": True})
    return FanCharts(table, series, predictor.record, asked).write(chosen, out)
