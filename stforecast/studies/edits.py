"""A custom model may be edited between a study's runs, which are then no seeds of one model."""

from contextlib import suppress
from pathlib import Path

from stforecast.errors import InputError
from stforecast.formatting import joined
from stforecast.models.custom.code import code_of
from stforecast.models.custom.code_record import ModelCode
from stforecast.models.factories import Factory
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.identity import code_changes
from stforecast.studies.design import Design


def check_code(design: Design, against_files: bool) -> None:
    """Refuse runs of one model that differ in their code, from each other or else from what it is now."""
    for (name, factory), stored in _stored_code(design).items():
        (first, code), *others = stored.items()
        for folder, other in others:
            if changes := code_changes(code, other):
                raise InputError(
                    f"{folder}: it is not of the same model as {first}: {'; '.join(changes)}. "
                    "Delete the runs of the code that you do not want, and repeat the command."
                )
        if against_files and (changes := code_changes(code, _code_now(factory or name))):
            folders = joined(list(dict.fromkeys(str(folder.parent) for folder in stored)))
            raise InputError(
                f"{first}: it is not the run that the study now asks for: {'; '.join(changes)}. "
                f"Undo the change, delete {folders}, or choose another --out."
            )


def _stored_code(design: Design) -> dict[tuple[str, Factory | None], dict[Path, ModelCode]]:
    """By the model as the study gives it, and then by run. Two objects may have one name, as partials do."""
    found: dict[tuple[str, Factory | None], dict[Path, ModelCode]] = {}
    for candidate in design.candidates:
        model = candidate.config.model
        for seed in design.all_seeds:
            folder = candidate.job(seed).folder
            with suppress(InputError):  # it is yet to be trained, or is damaged and fails in its turn
                code = RunFolder(folder).record.code
                if code is not None and model.foreign:
                    found.setdefault((model.name, candidate.factory), {})[folder] = code
    return found


def _code_now(factory: str | Factory) -> ModelCode | None:
    try:
        return code_of(factory)
    except InputError:  # it cannot be imported, so no further run is made with it
        return None
