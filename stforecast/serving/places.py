"""Where a served run's sensors are, and what they are called."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stforecast.errors import InputError, warnings_held
from stforecast.reading.graphs.locations import Locations
from stforecast.reading.graphs.read import read_locations
from stforecast.runs.use.loaded import LoadedRun


def locations_of(run: LoadedRun, given: Path | None) -> Locations | None:
    """Those in the `given` table, or else the run's own."""
    if given is not None:
        return read_locations(given, run.record.sensors, run.config.graph)
    if run.tables.coordinates is None:
        return None
    return Locations(run.tables.coordinates, run.record.names or _names_in_its_file(run))


def _names_in_its_file(run: LoadedRun) -> tuple[str, ...] | None:
    """A run that holds no names may still know where its table of locations lies."""
    record = run.record
    place = record.coordinates or (record.graph and record.graph.location)
    if place and Path(place).is_file():
        with suppress(InputError), warnings_held():  # the file may be a matrix, or hold other things by now
            return read_locations(place, record.sensors, run.config.graph).names
    return None


def distinct_names(sensors: Sequence[str], names: Sequence[str] | None) -> tuple[str, ...]:
    """A sensor without a name goes by its id, and those that share a name have their ids added."""
    if names is None:
        return tuple(sensors)
    named = [name or sensor for name, sensor in zip(names, sensors, strict=True)]
    uses = Counter(named)
    return tuple(
        name if uses[name] == 1 or name == sensor else f"{name} ({sensor})"
        for name, sensor in zip(named, sensors, strict=True)
    )
