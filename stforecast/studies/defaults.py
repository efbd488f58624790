"""A study that outlives an upgrade keeps its first defaults, so that its runs stay comparable."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from stforecast.errors import InputError, warn
from stforecast.runs.store.begun_settings import as_begun, former_defaults
from stforecast.runs.store.folder import RunFolder
from stforecast.studies.design import Candidate, Design, describe_point

OF_ONE_MODEL = ("model.", "train.")  # each model has its own defaults for these


def with_former_defaults(design: Design) -> Design:
    """Where a stored run has a default that has changed since, further runs take the old value too."""
    by_model: dict[str, dict[str, Any]] = {}
    for candidate in design.candidates:
        by_model.setdefault(candidate.config.model.name, {}).update(_in_its_runs(candidate, design))
    former = {key: value for settings in by_model.values() for key, value in settings.items()}
    if not former:
        return design
    warn(
        f"{design.out}: it keeps the defaults that it was begun with: {describe_point(former)}. "
        "For today's, choose another --out."
    )
    shared = {key: value for key, value in former.items() if not key.startswith(OF_ONE_MODEL)}

    def kept(candidate: Candidate) -> Candidate:
        defaults = shared | by_model[candidate.config.model.name]
        return replace(candidate, config=as_begun(candidate.config, defaults, candidate.given))

    variants = [replace(each, candidates=tuple(map(kept, each.candidates))) for each in design.variants]
    return replace(design, variants=tuple(variants))


def _in_its_runs(candidate: Candidate, design: Design) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for job in map(candidate.job, design.all_seeds):
        with suppress(InputError):  # it is yet to be trained, or it is damaged and fails alone in its turn
            found |= former_defaults(RunFolder(job.folder), job.config)
    return {key: value for key, value in found.items() if key not in (*candidate.given, "train.seed")}
