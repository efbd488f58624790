"""Whether two runs are of the same model and, if not, what changed."""

from collections.abc import Mapping
from typing import Protocol

from stforecast.config import Config, flatten
from stforecast.formatting import joined
from stforecast.models.custom.code import code_of
from stforecast.models.custom.code_record import ModelCode
from stforecast.models.factories import Factory
from stforecast.runs.store.record import Record

MOST_NAMED = 4  # definitions that have changed


class Described(Protocol):
    """A `RunFolder`, a `LoadedRun`, or the `Problem` of a run that is yet to be made."""

    @property
    def config(self) -> Config: ...

    @property
    def record(self) -> Record: ...


def model_changes(before: Described, after: Described) -> list[str]:
    """Phrases such as `model.args.skip was 0 and is now 1`. There are none if it is the same model.

    A model is its `model.*` settings, its code, and any pretrained weights that it began with. Its data and
    its training are no part of it.
    """
    was, now = (flatten({"model": run.config.model.model_dump(mode="json")}) for run in (before, after))
    if was["model.name"] != now["model.name"]:
        return [f"model.name was {was['model.name']} and is now {now['model.name']}"]
    found = changed_values(was, now) + code_changes(before.record.code, after.record.code)
    if before.record.pretrained != after.record.pretrained:
        found.append("the pretrained weights differ")
    return found


def code_changes(before: ModelCode | None, after: ModelCode | None) -> list[str]:
    """A built-in model has no code on record, nor has a run of an earlier release. They show no change."""
    if before is None or after is None:
        return []
    # By digest and not by label, since a file may be renamed.
    labels = [
        label
        for one, other in ((after, before), (before, after))
        for label, digest in one.definitions.items()
        if digest not in other.definitions.values()
    ]
    shared = [label for label in labels if label in before.definitions and label in after.definitions]
    named = list(dict.fromkeys(shared or labels))  # the rest came or went with the edit of a shared one
    if len(named) > MOST_NAMED:
        named[MOST_NAMED:] = [f"{len(named) - MOST_NAMED} more"]
    found = [f"the model's code has changed ({joined(named)})"] if named else []
    return found + changed_values(before.values, after.values)


def changed_values(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    was, now = (
        {key: values.get(key, "not given") for key in {**before, **after}} for values in (before, after)
    )
    return [f"{key} was {was[key]} and is now {now[key]}" for key in was if was[key] != now[key]]


def with_code(record: Record, factory: str | Factory | None) -> Record:
    """With the code that `factory` has now. A name is imported, so the user must have given it."""
    return record if factory is None else record.model_copy(update={"code": code_of(factory)})
