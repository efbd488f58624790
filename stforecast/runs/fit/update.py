"""What an update is trained on: an older run's model and settings, with newer readings and their sensors."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from stforecast.config import SHORTHANDS, Config, TrainConfig, flatten, nest
from stforecast.data.fingerprint import series_hash
from stforecast.data.sensor_index import SensorIndex
from stforecast.data.series import Series
from stforecast.data.split import Split, require_targets
from stforecast.data.windows import row_chunks
from stforecast.errors import InputError, warn
from stforecast.faults.training import screen_training
from stforecast.io.spelling import listed
from stforecast.models.lookup import check_size
from stforecast.reading.graphs.locations import Locations
from stforecast.reading.graphs.read import read_graph, read_locations
from stforecast.runs.fit.problem import Problem
from stforecast.runs.fit.transfer import Carried, carry_scale, roads_among, weights_for
from stforecast.runs.fit.update_screen import widened_screen, with_old_knowledge
from stforecast.runs.fit.update_split import (
    lessons,
    reaches_back,
    rows_trained_on,
    split_fractions,
    split_update,
)
from stforecast.runs.store.begun_settings import as_begun
from stforecast.runs.store.provenance import graph_source, known_hash, location, versions
from stforecast.runs.store.record import Record, Source, Update
from stforecast.runs.use.context import known_like, like_days_rows, warn_of_gaps
from stforecast.runs.use.forecaster import task_of
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.new_readings import read_network
from stforecast.training.plan import Plan, make_plan
from stforecast.training.ranks import ALONE, Ranks

EPOCHS, EFFORT = 2, 1 / 16  # the second is a share of the steps that training anew would take
FEWEST_STEPS = 32  # in an epoch
BATCH = 0.4  # of the recipe's batch: in so short a training, many small steps do better than few large ones
RATE = 0.08  # of the recipe's learning rates
OTHER_UNIT = 1.4  # times the run's speeds, up or down; km/h are 1.6 times mph


def prepare_update(
    old: LoadedRun,
    data: Any,
    graph: Any,
    coordinates: Any,
    known: Any,
    options: Mapping[str, Any],
    series: Series | None = None,
    ranks: Ranks = ALONE,
    begun: Mapping[str, Any] | None = None,
) -> Problem:
    """`options` are flags and settings. A `series` stands for `data` as already read.

    `begun` holds the `stored_settings` of the update that is being resumed.
    """
    was, given = old.record, {SHORTHANDS.get(key, key): value for key, value in flatten(options).items()}
    recipe = was.update.recipe if was.update else old.config.train
    protocol = old.config.protocol
    if "protocol.purge" not in was.chosen:  # the update makes a split of its own
        protocol = protocol.model_copy(update={"purge": "auto"})
    config = _with(old.config.model_copy(update={"train": recipe, "protocol": protocol}), given)
    config = as_begun(config, begun or {})
    table = config.context.model_copy(update={"known": location(known)})
    config = config.model_copy(update={"context": table})
    if series is None:
        reading = {key.removeprefix("data."): each for key, each in given.items() if key.startswith("data.")}
        series = read_network(data, was, old.config.data, reading)
    check_size(config.model.name, len(series.sensors))
    places = SensorIndex(was.sensors).pair(series.sensors)
    ids = (was.sensors[at] if at >= 0 else own for at, own in zip(places, series.sensors, strict=True))
    series = replace(series, sensors=tuple(ids))  # as the run spells them
    newcomers = (places < 0) | np.isin(np.array(was.sensors)[places], was.untrained)
    split, recent = split_update(series, was, config, newcomers)
    adjacency, source, located = _roads(old, graph, coordinates, series.sensors, places, config)
    points, names = located or (None, None)

    _check_unit(series, was, split)
    content, began = series_hash(series), was.update.since if was.update else was.start
    rows, old_places = split.training_rows, np.where(newcomers, -1, places)
    screen = widened_screen(series, rows, old.screen, old_places)
    series, health = screen_training(series, rows, screen, config.data.screen, was.context.weekend)
    for note in series.notes:
        warn(note)
    health = with_old_knowledge(health, series, rows, recent, was, newcomers)
    for name, starts in split.parts().items():
        require_targets(series, starts, config.protocol.window, config.protocol.horizon, name)
    whole = reaches_back(series, began)
    inputs = {"graph": graph, "coordinates": coordinates}
    record = was.model_copy(
        update={
            **health,
            "data": Source(name=series.source, location=location(data), hash=content, notes=series.notes),
            "graph": source,
            "coordinates": was.coordinates if coordinates is None else location(coordinates),
            "names": names,
            "sensors": series.sensors,
            "steps": len(series.index),
            "start": series.index[0].isoformat(),
            "end": series.index[-1].isoformat(),
            "fractions": split_fractions(len(split.test), split.test.stop),
            "non_negative": was.non_negative and not _any_negative(series, split),
            "versions": versions(),
            "directory": str(Path.cwd()),
            "legacy": was.legacy.after_update(),
            "update": Update(
                run=str(old.path.resolve() if old.path.is_symlink() else old.path),  # a link will move on
                weights=old.weights_hash(),
                since=series.index[0].isoformat() if whole else began,
                recipe=recipe,
                added=tuple(np.array(series.sensors)[places < 0].tolist()),
                retired=tuple(np.delete(was.sensors, places[places >= 0]).tolist()),
                given=(*given, *(name for name, each in inputs.items() if each is not None)),
            ),
        }
    )
    if was.pretrained:  # with more readings at hand, it may read further back
        rows_back = max(
            was.context.like_days, like_days_rows(config.context.history, series, protocol.window)
        )
        record = record.model_copy(
            update={"context": was.context.model_copy(update={"like_days": rows_back})}
        )
    record, known_values = _with_known(record, config, series, data, known)
    anew = make_plan(config, task_of(config, record, adjacency), len(split.train), ranks)
    # Fine-tuning a pretrained model is brief and gentle already.
    further = recipe.model_copy(update={"probe": False}) if was.pretrained else _brief(recipe, anew)
    config = _with(config.model_copy(update={"train": further}), given)
    record = record.model_copy(update={"chosen": config.chosen()})
    problem = Problem(config, record, series, split, adjacency, points, known_values, screen)

    weights = weights_for(old, record, adjacency, problem.sample(), old_places, totals=not whole)
    carried = Carried(
        weights,
        counted=0 if whole else rows_trained_on(series, was, old.config),
        newcomers=newcomers,
        lessons=lessons(split.train, recent),
        factors=old.tables.odds.get("factors"),
        steps=old.folder.training.steps,
        sensor_scale=None if whole else carry_scale(old.forecaster.model.outer_scale, old_places),
    )
    return replace(problem, carried=carried)


def _with(config: Config, given: Mapping[str, Any]) -> Config:
    changed = Config.parse(nest({**config.flat(), **given}), "settings")
    before, after = flatten(config.flat()), flatten(changed.flat())
    for key in given:
        is_fixed = key.partition(".")[0] not in ("data", "graph", "train") or key == "train.members"
        if is_fixed and before.get(key) != after.get(key):
            raise InputError(f"An update keeps the run's {key}. Leave it out, or train anew.")
    return changed


def _brief(recipe: TrainConfig, anew: Plan) -> TrainConfig:
    steps = max(round(EFFORT * recipe.epochs * anew.steps_per_epoch / EPOCHS), FEWEST_STEPS)
    return recipe.model_copy(
        update={
            "epochs": EPOCHS,
            "probe": False,
            "batch_size": max(round(BATCH * anew.batch_size), 1),
            "steps_per_epoch": min(steps, recipe.steps_per_epoch or steps),
            "learning_rate": RATE * recipe.learning_rate,
            "muon_rate": RATE * recipe.muon_rate,
            # These count the epochs of a whole training.
            "schedule": "linear" if recipe.schedule == "milestones" else recipe.schedule,
            "milestones": (),
            "curriculum": None,
        }
    )


def _check_unit(series: Series, was: Record, split: Split) -> None:
    """Counts follow the seasons, but a network's mean speed does not move far."""
    for target in filter(was.is_speed, range(was.targets)):
        latest = series.values[split.test.start :: max(len(split.test) // 97, 1), :, target]
        if (
            len(read := latest[latest > 0])
            and not 1 / OTHER_UNIT < np.median(read) / was.mean[target] < OTHER_UNIT
        ):
            warn(
                f"{series.source}: its latest speeds are about {np.median(read):.3g}, and the run's were "
                f"{was.mean[target]:.3g}. Check that they have the same unit."
            )


def _any_negative(series: Series, split: Split) -> bool:
    seen = series.values[split.training_rows, :, : series.targets]
    return any((seen[rows] < 0).any() for rows in row_chunks(seen))


def _roads(
    old: LoadedRun, graph: Any, coordinates: Any, sensors: tuple[str, ...], places: np.ndarray, config: Config
) -> tuple[sparse.csr_array | None, Source | None, Locations | None]:
    """The adjacency, its source and the locations: those given, or else the old run's."""
    adjacency, source, located = old.tables.adjacency, old.record.graph, None
    if old.tables.coordinates is not None:
        located = Locations(old.tables.coordinates, old.record.names).take(places)
    if graph is not None:
        roads = read_graph(graph, sensors, config.graph)
        for note in roads.notes:
            warn(note)
        adjacency, source = roads.adjacency, graph_source(graph, roads.adjacency, roads.notes)
        located = roads.locations or located
    elif adjacency is not None and source is not None:
        adjacency = roads_among(adjacency, places)
        source = source.model_copy(update={"hash": graph_source(None, adjacency, ()).hash})
        if added := np.array(sensors)[places < 0].tolist():
            warn(f"The run's graph has no road to {listed(added)}. Give --graph to link the new sensors.")
    if coordinates is not None:
        located = read_locations(coordinates, sensors, config.graph)
    return adjacency, source, located


def _with_known(
    record: Record, config: Config, series: Series, data: Any, known: Any
) -> tuple[Record, np.ndarray | None]:
    if (inputs := record.context.known) is None:
        return record, known_like(record, config.data, series.index, data, known)

    def changed(**fields: Any) -> Record:
        context = record.context.model_copy(update={"known": inputs.model_copy(update=fields)})
        return record.model_copy(update={"context": context})

    sensors = 1 if inputs.sensors == 1 else len(series.sensors)
    values = known_like(changed(sensors=sensors), config.data, series.index, data, known)
    assert values is not None
    warn_of_gaps("The known inputs", values, series)
    return changed(sensors=sensors, hash=known_hash(values)), values
