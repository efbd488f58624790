"""`pretrain`, as the package offers it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from stforecast.config import SHORTHANDS, resolve_data
from stforecast.errors import InputError
from stforecast.host import left_as_found
from stforecast.io.writing import writable, write_whole
from stforecast.keywords import PretrainingKeywords
from stforecast.models.pretrained.network import PretrainedNetwork
from stforecast.models.pretrained.weights import (
    load_weights_into,
    network_bytes,
    read_architecture,
    weights_file,
)
from stforecast.nn.randomness import seeded
from stforecast.progress import showing_progress, tell
from stforecast.runs.store.outputs import check_output
from stforecast.runs.store.weights import read_tensors
from stforecast.signatures import with_keywords
from stforecast.training.launch import refuse_launch
from stforecast.training.pretraining.corpus import load_corpus
from stforecast.training.pretraining.loop import Pretrainer
from stforecast.training.pretraining.recipe import NetworkSource, PretrainingRecipe, resolve_pretraining

CHECKPOINT_ENDING = ".checkpoint"


@with_keywords
@left_as_found()
def pretrain(
    *data: str | Path,
    out: str | Path,
    graph: str | Path | None = None,
    holidays: str | Path | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    **options: Unpack[PretrainingKeywords],
) -> Path:
    """Pretrain a model on several networks, and write its weights to `out`.

    Args:
        data: A file or a folder for each network. `config` may list more, each with its own options.
        out: A `.safetensors` file, for `forecast(weights=...)` and the setting `model.weights`.
        graph: The roads of all the `data`, or `chain` if the sensors of each are in driving order.
        holidays: The holidays of all the `data`: a code such as `DE-NW`, or a file of dates.
        config: A YAML file or a mapping, with the keys that the reference lists for `pretrain`.
        resume: Go on from the checkpoint beside `out`, or begin if there is none.
        overwrite: Replace `out`, and any checkpoint.
        progress: Show progress on standard error.
        options: Any key of `config`, such as `steps=2000`, and the reading options of all the `data`.
    """
    refuse_launch("pretrain")
    out = Path(out)
    checkpoint = out.with_name(out.name + CHECKPOINT_ENDING)
    recipe = _recipe(data, graph, holidays, config, dict(options))
    inputs = [place for each in recipe.networks for place in (each.data, each.graph)]
    _check_vacant(out, checkpoint, [*inputs, recipe.weights], resume, overwrite)
    with showing_progress(progress):
        network = _first_network(recipe)
        trainer = Pretrainer(network, recipe)
        corpus = load_corpus(recipe, trainer.workers)
        settings = recipe.model_dump_json(exclude={"device", "compile", "workers"})
        begun_as = hashlib.sha256("".join([settings, *corpus.hashes]).encode()).hexdigest()
        if resume and checkpoint.exists():
            _restore(trainer, checkpoint, begun_as)
            tell(f"Going on from step {trainer.done:,}.")
        trainer.train(corpus, checkpoint, begun_as)
    write_whole(out, network_bytes(network))
    with writable(checkpoint):
        checkpoint.unlink()
    return out


def _recipe(
    data: tuple[Any, ...], graph: Any, holidays: Any, config: Any, options: dict[str, Any]
) -> PretrainingRecipe:
    reading = {
        key: value
        for key, value in options.items()
        if SHORTHANDS.get(key, "").startswith(("data.", "graph."))
    }
    recipe = resolve_pretraining(config, {key: value for key, value in options.items() if key not in reading})
    if not data and (reading or graph or holidays):
        raise InputError(
            "--graph, --holidays and the reading flags apply to DATA. In --config, each network has its own."
        )
    if not all(isinstance(each, str | Path) for each in data):
        raise InputError("pretrain takes the paths of files or folders, one for each network.")
    read = resolve_data(reading)
    shared = {
        "read": read.data,
        "read_graph": read.graph,
        "graph": graph,
        "holidays": holidays,
    }
    given = [NetworkSource.parse({"data": each, **shared}) for each in data]
    networks = (*given, *recipe.networks)
    if all(each.held_out and recipe.hold_out for each in networks):
        raise InputError("There is no network to pretrain on. Give DATA, or list `networks` in --config.")
    return recipe.model_copy(update={"networks": networks})


def _check_vacant(
    out: Path, checkpoint: Path, inputs: list[str | None], resume: bool, overwrite: bool
) -> None:
    if out.suffix.lower() != ".safetensors":
        raise InputError(f"{out}: pretrain writes safetensors. End the name in .safetensors.")
    if resume and overwrite:
        raise InputError("--resume keeps the work so far and --overwrite replaces it. Choose one.")
    check_output(out, inputs)
    if overwrite or (resume and checkpoint.exists()):
        return
    if checkpoint.exists():
        raise InputError(
            f"{out}: its pretraining is unfinished. Go on with --resume, or start again with --overwrite."
        )
    if out.exists():
        raise InputError(
            f"{out}: it exists, and is finished. Replace it with --overwrite or, to go on from it, give it "
            "as --weights with another --out."
        )


def _first_network(recipe: PretrainingRecipe) -> PretrainedNetwork:
    path = None if recipe.weights is None else weights_file(recipe.weights)
    sizes = recipe.model if path is None else read_architecture(path)
    for key in recipe.model.model_fields_set:
        if getattr(recipe.model, key) != getattr(sizes, key):
            raise InputError(
                f"model.{key} is {getattr(sizes, key)} in {path}, and cannot change. Leave it out."
            )
    with seeded(recipe.seed, foreign=False):
        network = PretrainedNetwork(sizes)
    if path is not None:
        load_weights_into(network, path)
    return network


def _restore(trainer: Pretrainer, checkpoint: Path, begun_as: str) -> None:
    saved = read_tensors(checkpoint)
    if not isinstance(saved, dict) or saved.get("begun_as") != begun_as:
        raise InputError(
            f"{checkpoint}: it was begun with other settings or readings. "
            "Repeat the first command with --resume, or start again with --overwrite."
        )
    trainer.restore(saved)
