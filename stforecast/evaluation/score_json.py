"""The one reader and the one writer of scores as JSON. docs/reference/runs.md shows the layout.

A field is a key of the same name, but for two things:

- A measure's figures by step stand under its name, and its figure for all steps under `overall` beside it.
- The first target's keys stand at the top. With several targets, each also has its own under `targets`.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stforecast.evaluation.scores import (
    ByTarget,
    ErrorScores,
    ForecasterScores,
    RunScores,
    ScoredProtocol,
    StepScores,
    TargetScores,
    UpdateComparison,
    UpdateVerdict,
)

FORMAT = 1  # metrics.json has its own, since programs read it apart from the run

Json = dict[str, Any]
T = TypeVar("T")


def write_scores(scores: RunScores) -> Json:
    document = {
        "format": FORMAT,
        "protocol": to_json(scores.protocol),
        **write_targets(scores.targets, _write_target),
    }
    if scores.borrows_quantiles is not None:
        document["borrows_quantiles"] = scores.borrows_quantiles
    if scores.update is not None:
        document["update"] = _write_update(scores.update)
    return document


def read_scores(document: Json, sensors: int, targets: int) -> RunScores:
    """Of a finished run with so many `sensors` and `targets`. Keys that are not known are passed over."""
    protocol = from_json(ScoredProtocol, document["protocol"])
    if protocol.windows.train is None or protocol.windows.val is None:
        raise ValueError("it does not count the training and validation windows")
    by_target = read_targets(document, _read_target)
    if len(by_target.values) != targets:
        raise ValueError("it does not have the scores of each target")
    for target in by_target:
        _check_errors(target, protocol.horizon)
        _check_sensors(target, sensors)
    update = _read_update(document["update"]) if "update" in document else None
    return RunScores(protocol, by_target, update, document.get("borrows_quantiles"))


def write_forecaster(scores: ForecasterScores) -> Json:
    """The errors stand at the top, beside whatever else it has."""
    document = to_json(scores)
    return document.pop("errors") | document


def write_targets(targets: ByTarget[T], write: Callable[[T], Json]) -> Json:
    parts = [write(value) for value in targets]
    if not targets.names:
        return parts[0]
    return parts[0] | {"targets": dict(zip(targets.names, parts, strict=True))}


def read_targets(document: Json, read: Callable[[Json], T]) -> ByTarget[T]:
    if "targets" not in document:
        return ByTarget((read(document),), names=())
    by_name = document["targets"]
    return ByTarget.of(list(by_name), [read(part) for part in by_name.values()])


def to_json(value: Any) -> Any:
    """Any of the scores, or a dict or a tuple of them, as plain dicts and lists."""
    if isinstance(value, ErrorScores):
        return _write_object(value.by_metric)
    if is_dataclass(value):
        return _write_object(_present_fields(value))
    if isinstance(value, dict):
        return _write_object(value)
    if isinstance(value, tuple):
        # A tuple holds one kind of thing, and most hold a number for each of many sensors.
        is_nested = len(value) > 0 and (is_dataclass(value[0]) or isinstance(value[0], dict | tuple))
        return [to_json(each) for each in value] if is_nested else list(value)
    return value


def from_json(kind: type[T], document: Json) -> T:
    """The inverse of `to_json`. It raises a ValueError that names the first key that is wrong."""
    content = _with_step_scores(document)
    if kind is ErrorScores:
        content = {"by_metric": content}
    try:
        return _adapter(kind).validate_python(content)  # type: ignore[arg-type]  # classes are hashable
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(key) for key in problem["loc"])
        raise ValueError(f"{place}: {problem['msg'].lower()}") from None


@cache
def _adapter(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind)


def _present_fields(scores: Any) -> dict[str, Any]:
    present = {}
    for field in fields(scores):
        value = getattr(scores, field.name)
        is_optional = field.default is None
        if value is not None or not is_optional:
            present[field.name] = value
    return present


def _write_object(members: Mapping[str, Any]) -> Json:
    """`overall` follows the last measure."""
    overall = {name: value.overall for name, value in members.items() if isinstance(value, StepScores)}
    last_measure = next(reversed(overall), None)
    document = {}
    for name, value in members.items():
        document[name] = list(value.by_step) if name in overall else to_json(value)
        if name == last_measure:
            document["overall"] = overall
    return document


def _with_step_scores(value: Any) -> Any:
    """At any depth, each measure's figures by step and its `overall` together, as `StepScores` has them."""
    if not isinstance(value, dict):
        return value
    members = {name: _with_step_scores(each) for name, each in value.items()}
    if isinstance(members.get("overall"), dict):
        for name, overall in members.pop("overall").items():
            members[name] = {"by_step": members[name], "overall": overall}
    return members


def _write_target(scores: TargetScores) -> Json:
    document = to_json(scores)
    if scores.val is not None:
        document["val"] = {"model": document["val"]}
    return document


def _read_target(document: Json) -> TargetScores:
    # An only target shares its object with the keys of the whole run.
    own = {field.name: document[field.name] for field in fields(TargetScores) if field.name in document}
    own["val"] = from_json(ErrorScores, document["val"]["model"])
    own["test"] = {name: from_json(ErrorScores, errors) for name, errors in document["test"].items()}
    return from_json(TargetScores, own)


def _write_update(update: UpdateComparison) -> Json:
    return {
        "run": update.run,
        "start": update.start,
        "end": update.end,
        "added": list(update.added),
        "retired": list(update.retired),
        **write_targets(update.targets, to_json),
    }


def _read_update(document: Json) -> UpdateComparison:
    verdicts = read_targets(document, lambda part: from_json(UpdateVerdict, part))
    return from_json(UpdateComparison, document | {"targets": verdicts})


def _check_errors(target: TargetScores, horizon: int) -> None:
    """What every table relies on, so that damage shows here, where the file can be named."""
    lacking = {"model", "last_value", "historical_average"} - target.test_maes.keys()
    if lacking:
        raise ValueError(f"it has no test errors of {min(lacking)}")
    sections = [*target.test.values(), target.val, target.intervals, target.jams]
    for section in filter(None, sections):
        members = section.by_metric if isinstance(section, ErrorScores) else _present_fields(section)
        for name, value in members.items():
            if isinstance(value, StepScores) and len(value.by_step) != horizon:
                raise ValueError(f"its {name} does not have a figure for each step")
    if target.val is None or "mae" not in target.val.by_metric:
        raise ValueError("it has no validation MAE")


def _check_sensors(target: TargetScores, sensors: int) -> None:
    columns: list[tuple] = [target.breakdown.sensor]
    if target.sensors is not None:
        columns += [target.sensors.mae[forecaster] for forecaster in target.test]
        columns += [target.sensors.count, target.sensors.level]
    if any(len(column) != sensors for column in columns):
        raise ValueError("it does not have a figure for each sensor")
