"""`health`. It imports no torch."""

import json
from pathlib import Path
from typing import Any

import click

from stforecast.cli.flags import PATH, READING, as_json, given, settings_flags

SHOWN = 40  # periods in a terminal


@click.command(
    epilog="""\b
Examples:
  stforecast health speeds.csv
  stforecast health counts.csv --out health.png"""
)
@click.argument("data")
@as_json
@click.option(
    "--out", type=PATH, help="A calendar (.png, .svg, .pdf), a page (.html) or every period (.csv)."
)
@settings_flags([name for name in READING if name != "screen"])
def health(data: str, as_json: bool, out: Path | None, **flags: Any) -> None:
    """List when each detector in DATA was faulty."""
    from tabulate import tabulate

    from stforecast.errors import warn
    from stforecast.faults.finder import find_faults
    from stforecast.faults.findings import FaultSummary, periods, spell_time
    from stforecast.io.spelling import counted
    from stforecast.reading.health import read_for_health
    from stforecast.reporting.detectors import NOTHING
    from stforecast.reporting.health import check_ending, write_health
    from stforecast.runs.store.outputs import check_output

    if out:
        check_ending(out)
        check_output(out, [data])
    series = read_for_health(data, given(flags))
    for note in series.notes:
        warn(note)
    faults = find_faults(series)
    if out:
        write_health(series, faults, out)
    named = periods(series, faults)
    if as_json:
        times = {end: [time.isoformat() for time in named[end]] for end in ("start", "end")}
        click.echo(json.dumps(named.assign(**times).to_dict("records"), indent=1))
        return
    click.echo(f"{series.source}: {counted(len(series.sensors), 'sensor')}")
    click.echo("\n".join(map(str, FaultSummary.of_each(series, faults))) or NOTHING)
    if len(named):
        shown = named.loc[(faults["last"] - faults["first"]).nlargest(SHOWN).index.sort_values()]
        shown = shown.assign(start=shown["start"].map(spell_time), end=shown["end"].map(spell_time))
        click.echo("\n" + tabulate(shown.to_numpy().tolist(), list(shown), disable_numparse=True))
    if len(named) > SHOWN:
        click.echo(f"These are the {SHOWN} longest of {len(named):,}. --json or --out FILE.csv gives all.")
    if out:
        click.echo(f"Wrote {out}.")
