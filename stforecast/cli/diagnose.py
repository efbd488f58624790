"""`probe`."""

from pathlib import Path

import click

import stforecast
from stforecast.cli.flags import PATH, as_json
from stforecast.cli.printing import print_json


def _lengths(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    return None if text is None else [click.INT(part, parameter, ctx) for part in text.split(",")]


@click.command(
    epilog="""\b
Examples:
  stforecast probe runs/city --figure sinks.png
  stforecast probe runs/city --lengths 12,24,48,96
  stforecast probe --model my_model.py:build --weights best.pt --inputs windows.npy"""
)
@click.argument("run", type=PATH, required=False)
@click.option("--model", metavar="MODULE:FACTORY", help="What builds your own model.")
@click.option("--weights", type=PATH, help="Its state dict, as .safetensors or from torch.save.")
@click.option("--inputs", type=PATH, help="Real windows for it, as .npy, .npz, .pt or .safetensors.")
@click.option("--time-axis", type=int, help="The axis of the steps in --inputs. Default: 1.")
@click.option("--horizon", type=click.IntRange(1), help="For a factory that names it. Default: the window.")
@click.option("--graph", type=PATH, help="For a factory that names `adjacency`; matched by position.")
@click.option("--layers", multiple=True, help="A module name or glob to probe. Repeat the flag for each.")
@click.option("--exact", is_flag=True, help="Compute the sensitivity instead of estimating it.")
@click.option("--lengths", metavar="N,N,...", callback=_lengths, help="Fit the decay over these windows.")
@click.option("--figure", type=PATH, help="Save the heat maps, as .png, .svg or .pdf.")
@as_json
def probe(
    run: Path | None,
    model: str | None,
    weights: Path | None,
    inputs: Path | None,
    time_axis: int | None,
    horizon: int | None,
    graph: Path | None,
    layers: tuple[str, ...],
    exact: bool,
    lengths: list[int] | None,
    figure: Path | None,
    as_json: bool,
) -> None:
    """Diagnose attention sinks in a run, or in your own model."""
    if figure and figure.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError(f"{figure}: its ending names no format. End it in .png, .svg or .pdf.")
    if figure:
        from stforecast.runs.outputs import check_output

        check_output(figure, [weights, inputs, graph], [run] if run else [])
    if run is not None:
        if any(flag is not None for flag in (weights, inputs, time_axis, horizon, graph)):
            raise click.UsageError(
                "A run has its own weights, inputs and graph. Give RUN or --inputs, not both."
            )
        diagnosis = stforecast.load(run, model).probe(layers or None, exact, lengths=lengths)
    elif model is None or inputs is None:
        raise click.UsageError("Give a RUN, or both --model and --inputs.")
    else:
        from stforecast.runs.standalone import model_and_inputs

        axis = 1 if time_axis is None else time_axis
        built, arguments = model_and_inputs(model, weights, inputs, axis, horizon, graph)
        diagnosis = stforecast.probe(built, arguments, axis, layers or None, exact, lengths=lengths)
    if as_json:
        print_json(diagnosis.to_dict())
    else:
        click.echo(diagnosis)
    if figure:
        import io

        from stforecast.io.writing import write_whole

        diagnosis.figure().savefig(image := io.BytesIO(), format=figure.suffix[1:].lower(), dpi=150)
        write_whole(figure, image.getvalue())
