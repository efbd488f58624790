"""`probe`."""

from pathlib import Path
from typing import Any

import click

import stforecast
from stforecast.cli.flags import PATH, as_json
from stforecast.cli.printing import print_json
from stforecast.config import parse_assignments


def _lengths(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    return None if text is None else [click.INT(part, parameter, ctx) for part in text.split(",")]


@click.command(
    epilog="""\b
Examples:
  stforecast probe runs/city --figure sinks.png
  stforecast probe runs/city --lengths 12,24,48,96
  stforecast probe --model my_model.py:build --weights best.pt --inputs windows.npy --targets next.npy"""
)
@click.argument("run", type=PATH, required=False)
@click.option("--model", metavar="MODULE:FACTORY", help="What builds your own model.")
@click.option("--config", type=PATH, help="A YAML recipe, of which its model.args are taken.")
@click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="An argument, as model.args.NAME=VALUE."
)
@click.option("--weights", type=PATH, help="Its state dict, as .safetensors or from torch.save.")
@click.option("--inputs", type=PATH, help="Real windows for it, as .npy, .npz, .pt or .safetensors.")
@click.option("--targets", type=PATH, help="What it should return for them, to measure effects on the error.")
@click.option("--time-axis", type=int, help="The axis of the steps in --inputs. Default: 1.")
@click.option("--sensor-axis", type=int, help="The axis of the sensors in --inputs, if it cannot be told.")
@click.option("--horizon-axis", type=int, help="The axis of the steps in its output, if it cannot be told.")
@click.option("--horizon", type=click.IntRange(1), help="For a factory that names it. Default: the window.")
@click.option("--graph", type=PATH, help="Roads, matched by position: for hops, and a factory's `adjacency`.")
@click.option("--layers", multiple=True, help="A module name or glob to probe. Repeat the flag for each.")
@click.option("--windows", type=click.IntRange(1), help="For a run: read this many validation windows anew.")
@click.option("--exact", is_flag=True, help="Compute the sensitivity instead of estimating it.")
@click.option("--effort", type=float, default=1.0, help="A factor on the work of estimating it. Default: 1.")
@click.option("--lengths", metavar="N,N,...", callback=_lengths, help="Fit the decay over these windows.")
@click.option("--figure", type=PATH, help="Save the heat maps, as .png, .svg or .pdf.")
@as_json
def probe(run: Path | None, model: str | None, figure: Path | None, as_json: bool, **flags: Any) -> None:
    """Diagnose attention sinks in a run, or in your own model."""
    options = {name: flags.pop(name) for name in ("exact", "lengths", "effort")}
    options["layers"] = flags.pop("layers") or None
    windows = flags.pop("windows")
    flags["settings"] = parse_assignments(flags.pop("assignments")) or None
    given = {name: value for name, value in flags.items() if value is not None}
    if figure:
        from stforecast.runs.store.outputs import check_output

        if figure.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.UsageError(f"{figure}: its ending names no format. End it in .png, .svg or .pdf.")
        check_output(
            figure, [path for path in given.values() if isinstance(path, Path)], [run] if run else []
        )
    if run is not None and given:
        raise click.UsageError(
            "A run has its own arguments, weights, inputs, targets and graph. Give RUN or --inputs, not both."
        )
    if run is not None:
        diagnosis = stforecast.load(run, model).probe(**options, windows=windows)
    elif windows:
        raise click.UsageError("--windows is for a RUN. For your own model, put more windows in --inputs.")
    elif model is None or "inputs" not in given:
        raise click.UsageError("Give a RUN, or both --model and --inputs.")
    else:
        from stforecast.runs.use.model_files import probe_files

        diagnosis = probe_files(model, **given, **options)
    if as_json:
        print_json(diagnosis.to_dict())
    else:
        click.echo(diagnosis)
    if figure:
        from stforecast.io.pictures import write_picture

        write_picture(diagnosis.figure(), figure, dpi=150)
