"""A study that outlives an upgrade keeps its first defaults, so that its runs stay comparable."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from stforecast.config import resolve
from stforecast.errors import InputError, warn
from stforecast.runs.store.destination import FREE_TO_CHANGE
from stforecast.runs.store.folder import RunFolder
from stforecast.studies.design import Candidate, Design, describe_point

OF_ONE_MODEL = ("model.", "train.")  # each model has its own defaults for these


def with_former_defaults(design: Design) -> Design:
    """Where a stored run has a default that has changed since, further runs take the old value too."""
    by_model: dict[str, dict[str, Any]] = {}
    for variant in design.variants:
        for candidate in variant.candidates:
            by_model.setdefault(candidate.config.model.name, {}).update(_former_defaults(candidate, design))
    former = {key: value for settings in by_model.values() for key, value in settings.items()}
    if not former:
        return design
    warn(
        f"{design.out}: it keeps the defaults that it was begun with: {describe_point(former)}. "
        "For today's, choose another --out."
    )
    shared = {key: value for key, value in former.items() if not key.startswith(OF_ONE_MODEL)}

    def as_begun(candidate: Candidate) -> Candidate:
        defaults = shared | by_model[candidate.config.model.name]
        kept = {key: value for key, value in defaults.items() if key not in candidate.given}
        return replace(candidate, config=resolve(candidate.config.flat(), kept))

    variants = [replace(each, candidates=tuple(map(as_begun, each.candidates))) for each in design.variants]
    return replace(design, variants=tuple(variants))


def _former_defaults(candidate: Candidate, design: Design) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for seed in sorted({*design.seeds, *design.grid_seeds}):
        job = candidate.job(seed)
        folder, wanted = RunFolder(job.folder), job.config.flat()
        with suppress(InputError):  # it is yet to be trained, or it is damaged and fails alone in its turn
            if folder.config.model.name != job.config.model.name:
                continue
            no_default = {
                *folder.record.chosen,
                *candidate.given,
                *FREE_TO_CHANGE,
                "train.seed",
                "model.args",
            }
            stored = folder.config.flat()
            found |= {
                key: stored[key] for key in wanted if key not in no_default and stored[key] != wanted[key]
            }
    return found
