"""What an update is trained on: an older run's model and settings, with newer readings and their sensors."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from stforecast.config import SHORTHANDS, Config, TrainConfig, flatten, nest
from stforecast.data.batch import Batch
from stforecast.data.derived import by_sensor
from stforecast.data.fingerprint import series_hash
from stforecast.data.scaling import steps_per_day
from stforecast.data.sensor_index import SensorIndex
from stforecast.data.series import Series
from stforecast.data.split import Split, cut, fewest_windows, require_targets
from stforecast.data.windows import row_chunks
from stforecast.errors import InputError, warn
from stforecast.faults.coverage import untrained_sensors
from stforecast.faults.flat_runs import FlatRule
from stforecast.faults.screen import Screen
from stforecast.faults.training import Remembered, screen_training, untrained_note
from stforecast.io.spelling import counted, listed
from stforecast.models.forecaster import Forecaster
from stforecast.models.lookup import check_size
from stforecast.reading.graphs.locations import Locations
from stforecast.reading.graphs.read import read_graph, read_locations
from stforecast.runs.fit.problem import Problem
from stforecast.runs.fit.transfer import Carried, carry_scale, carry_weights
from stforecast.runs.store.begun_settings import as_begun
from stforecast.runs.store.provenance import graph_source, known_hash, location, versions
from stforecast.runs.store.record import Record, Source, Update
from stforecast.runs.use.context import known_like, like_days_rows, warn_of_gaps
from stforecast.runs.use.forecaster import build_forecaster, task_of
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.new_readings import read_network
from stforecast.training.plan import Plan, make_plan
from stforecast.training.ranks import ALONE, Ranks

HELD_OUT = 0.15  # of the new readings validate, and as many test
FEWEST_DAYS, MOST_DAYS = 3, 7  # that do either
EPOCHS, EFFORT = 2, 1 / 16  # the second is a share of the steps that training anew would take
FEWEST_STEPS = 32  # in an epoch
BATCH = 0.4  # of the recipe's batch: in so short a training, many small steps do better than few large ones
RATE = 0.08  # of the recipe's learning rates
OTHER_UNIT = 1.4  # times the run's speeds, up or down; km/h are 1.6 times mph
RECENT_SHARE = 0.15  # of the training windows are from the new readings; with more, it forgets the seasons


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
    split, recent = _split(series, was, config, newcomers)
    adjacency, source, located = _roads(old, graph, coordinates, series.sensors, places, config)
    points, names = located or (None, None)

    _check_unit(series, was, split)
    content, began = series_hash(series), was.update.since if was.update else was.start
    rows, old_places = split.training_rows, np.where(newcomers, -1, places)
    screen = _screen(series, rows, old.screen, old_places)
    series, health = screen_training(series, rows, screen, config.data.screen, was.context.weekend)
    for note in series.notes:
        warn(note)
    health = _with_old_knowledge(health, series, rows, recent, was, newcomers)
    for name, starts in split.parts().items():
        require_targets(series, starts, config.protocol.window, config.protocol.horizon, name)
    whole = _rows_before(series, began) > 0 or _wall(series.index[0]) == _wall(began)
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
            "fractions": _fractions(len(split.test), split.test.stop),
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

    trained_until = _rows_before(series, _time_of(was, _split_of(was, old.config).training_rows.stop))
    weights = _weights(old, problem, old_places, totals=not whole)
    carried = Carried(
        weights,
        counted=0 if whole else trained_until,
        newcomers=newcomers,
        lessons=_lessons(split.train, recent),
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


def _split(series: Series, was: Record, config: Config, newcomers: np.ndarray) -> tuple[Split, int]:
    """The latest windows test and validate. Also returns how many training windows count as recent."""
    window, horizon, purge = config.protocol.window, config.protocol.horizon, config.protocol.purge
    steps = len(series.index)
    count = steps - window - horizon + 1
    # The old run was fitted or calibrated on all before its own test, so no fair comparison can lie there.
    tested_from = _time_of(was, _split_of(was, config).test.start + window)
    unseen = count - max(_rows_before(series, tested_from) - window, 0)
    least = fewest_windows(horizon) + (horizon - 1) * (purge is True)
    if unseen < 3 * least:
        lacking = 3 * least - unseen + max((tested_from - _wall(series.index[-1])) // series.freq - 1, 0)
        raise InputError(
            f"{series.source}: too few of its readings are new to the run, which has learned from those "
            f"before {tested_from}. It ends at {_wall(series.index[-1])}, and needs "
            f"{counted(lacking, 'more row')}."
        )
    new = steps - _rows_before(series, _time_of(was, was.steps))
    day = max(steps_per_day(series.freq), 24)
    # A new sensor's readings must not all be held out, unless they are too few to learn from anyway.
    read = (~np.isnan(some) for some in by_sensor(series.values[..., 0], np.flatnonzero(newcomers)))
    ages = steps - np.array([first for some in read for first in some.argmax(1)[some.any(1)]], int)
    new = int(ages[ages >= 3 * FEWEST_DAYS * day].min(initial=new))
    held = max(min(round(np.clip(HELD_OUT * new, FEWEST_DAYS * day, MOST_DAYS * day)), unseen // 3), least)
    split = cut(steps, window, horizon, _fractions(held, count), purge)
    if (lacking := fewest_windows(horizon) - split.train.stop) > 0:
        raise InputError(
            f"{series.source}: too short to split, by {counted(lacking, 'row')} or more. "
            "Give the earlier readings too."
        )
    return split, max(new, round(MOST_DAYS * day))


def _fractions(held: int, windows: int) -> tuple[float, float]:
    """The shares that train and that test, where `held` windows test and as many validate."""
    return 1 - 2 * held / windows, held / windows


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


def _split_of(record: Record, config: Config) -> Split:
    protocol = config.protocol
    return cut(record.steps, protocol.window, protocol.horizon, record.fractions, protocol.purge)


def _time_of(record: Record, row: int) -> pd.Timestamp:
    return _wall(record.end) + (row - record.steps + 1) * record.freq


def _wall(time: Any) -> pd.Timestamp:
    return pd.Timestamp(time).tz_localize(None)


def _rows_before(series: Series, time: Any) -> int:
    return int((series.index.tz_localize(None) < _wall(time)).sum())


def _lessons(train: range, recent: int) -> np.ndarray:
    latest = np.array(train[-recent:])
    repeats = max(round((RECENT_SHARE * len(train) / len(latest) - 1) / (1 - RECENT_SHARE)), 0)
    return np.concatenate([np.array(train), np.tile(latest, repeats)])


def _screen(series: Series, rows: slice, old: Screen, places: np.ndarray) -> Screen:
    """The new readings may be one quiet month, so what the old run knew to be sound stays so.

    `places` holds each sensor's among the old run's, or -1 for one of which that run learned nothing.
    """
    new = Screen.fit(replace(series, zeros_given=old.flat.zero_evidence is None), rows)
    limits = tuple(before.widened(now) for before, now in zip(old.limits, new.limits, strict=True))
    evidence = new.flat.zero_evidence
    if evidence is not None and old.flat.zero_evidence is not None:
        known = places >= 0
        evidence[known] = np.minimum(evidence[known], old.flat.zero_evidence[places[known]])
    stuck_steps = max(new.flat.stuck_steps or 0, old.flat.stuck_steps or 0)
    return Screen(limits, FlatRule(stuck_steps, evidence))


def _with_old_knowledge(
    health: Remembered, series: Series, rows: slice, recent: int, was: Record, newcomers: np.ndarray
) -> Remembered:
    """A sensor or an hour is unknown only if the old run did not learn it either."""
    lately = untrained_sensors(series, slice(max(rows.stop - recent, 0), rows.stop))
    few = {*health["untrained"]} & {*lately} & {*np.array(series.sensors)[newcomers].tolist()}
    untrained = tuple(sensor for sensor in series.sensors if sensor in few)
    earlier = {*was.untrained}
    if fresh := [sensor for sensor in untrained if sensor not in earlier]:
        warn(untrained_note(fresh, "new sensor", series.index[rows][-1]))
    unseen_hours = tuple(hour for hour in health["unseen_hours"] if hour in was.unseen_hours)
    return {**health, "untrained": untrained, "unseen_hours": unseen_hours}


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
        adjacency = _among(adjacency, places)
        source = source.model_copy(update={"hash": graph_source(None, adjacency, ()).hash})
        if added := np.array(sensors)[places < 0].tolist():
            warn(f"The run's graph has no road to {listed(added)}. Give --graph to link the new sensors.")
    if coordinates is not None:
        located = read_locations(coordinates, sensors, config.graph)
    return adjacency, source, located


def _among(adjacency: sparse.csr_array, places: np.ndarray) -> sparse.csr_array:
    """A place of -1 has no roads."""
    padded = sparse.csr_array(sparse.block_diag([adjacency, sparse.csr_array((1, 1), dtype=adjacency.dtype)]))
    return padded[places][:, places]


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


def _with_one_more_sensor(old: LoadedRun) -> Forecaster:
    was, roads, sample = old.record, old.tables.adjacency, old.tables.sample.map(torch.tensor)
    again = np.array([*range(len(was.sensors)), 0])
    return build_forecaster(
        old.config.model_copy(update={"model": old.config.model.as_built()}),  # no cure has weights by sensor
        was.model_copy(update={"sensors": (*was.sensors, "")}),
        None if roads is None else _among(roads, again),
        old.factory,
        Batch(sample.readings[:, :, again], sample.time_of_day, sample.weekday, date=sample.date),
    )


def _weights(old: LoadedRun, problem: Problem, places: np.ndarray, totals: bool) -> dict[str, torch.Tensor]:
    config = old.config
    try:
        larger = _with_one_more_sensor(old)
    except InputError as error:  # a custom model may be written for one network alone
        if problem.record.sensors != old.record.sensors:
            raise InputError(
                f"{config.model.name} cannot be built for other sensors, so it must be updated on the same "
                f"ones in the same order. In model.args, write $sensors for their number. {error}"
            ) from None
        larger = old.forecaster
    new = build_forecaster(
        config, problem.record, problem.adjacency, old.factory, problem.sample().map(torch.tensor)
    )
    return carry_weights(
        old.forecaster.model.module,
        larger.model.module,
        new.model.module,
        places,
        foreign=config.model.foreign,
        totals=totals,
    )
