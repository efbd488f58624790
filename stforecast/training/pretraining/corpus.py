"""All the networks of a recipe, ready to draw batches from."""

from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from stforecast.data.fingerprint import series_hash
from stforecast.progress import tracked
from stforecast.training.pretraining.batches import Sampler
from stforecast.training.pretraining.networks import read_networks, simulated_network
from stforecast.training.pretraining.recipe import NetworkSource, PretrainingRecipe


class Corpus(NamedTuple):
    trained: list[Sampler]
    held_out: list[Sampler]
    hashes: list[str]  # of the files. A simulation follows from its seed, but for a processor's rounding


def load_corpus(recipe: PretrainingRecipe, workers: int) -> Corpus:
    """The `workers` simulate while this process reads the files."""
    pool = ProcessPoolExecutor(workers) if workers else ThreadPoolExecutor(1)
    try:
        return _load(recipe, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _load(recipe: PretrainingRecipe, pool: Executor) -> Corpus:
    corpus = Corpus([], [], [])
    simulations = [pool.map(partial(_simulated, each), range(each.simulations)) for each in recipe.networks]
    for source, simulated in zip(tracked(recipe.networks, "reading the networks"), simulations, strict=True):
        samplers = corpus.held_out if source.held_out and recipe.hold_out else corpus.trained
        samplers.extend(simulated)
        for network in read_networks(source) if source.data else ():
            samplers.append(Sampler(network))
            corpus.hashes.append(series_hash(network.series))
    return corpus


def _simulated(source: NetworkSource, number: int) -> Sampler:
    return Sampler(simulated_network(source, number))
