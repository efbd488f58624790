"""The batches of a whole pretraining, in rounds that other processes can draw ahead."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch.utils.data import DataLoader, Dataset

from stforecast.data.arrays import Integers
from stforecast.training.pretraining.batches import Groups, Sampler
from stforecast.training.pretraining.recipe import PretrainingRecipe, Sampling

ROUND = 25  # steps whose batches are drawn together, which is far cheaper
TURNS = 100  # among which a round is shared out. Each network that has one costs a few milliseconds


class Round(NamedTuple):
    seed: int  # for dropout
    batches: Groups  # with an axis of steps before each field's own


class Rounds(Dataset[Round]):
    """By their first step. Each has a seed of its own, so it does not matter who draws it, or when."""

    def __init__(self, corpus: Sequence[Sampler], recipe: PretrainingRecipe) -> None:
        self.corpus = corpus
        self.recipe = recipe

    def __getitem__(self, first: int) -> Round:
        random = np.random.default_rng([self.recipe.seed, first])
        steps = min(ROUND, self.recipe.steps - first)
        batches = draw_batches(random, self.corpus, steps, self.recipe.sampling)
        return Round(int(random.integers(2**32)), batches)

    def after(self, done: int, workers: int, device: str) -> Iterable[Round]:
        return DataLoader(
            self,
            batch_size=None,
            sampler=range(done, self.recipe.steps, ROUND),
            num_workers=workers,
            prefetch_factor=1 if workers else None,
            pin_memory=device == "cuda",
            generator=torch.Generator(),  # or it would draw from the program's own
        )


def draw_batches(random: Generator, corpus: Sequence[Sampler], steps: int, sampling: Sampling) -> Groups:
    """Each field is `[step, group, ...]`. All batches have one shape, so compiled code is reused."""
    counts = share_out(random, [sampler.share for sampler in corpus], steps * sampling.groups)
    drawn = [
        sampler.draw(random, int(count), sampling)
        for sampler, count in zip(corpus, counts, strict=True)
        if count
    ]
    fields = [torch.cat(each) for each in zip(*drawn, strict=True)]
    # The groups are dealt to the batches in turn, so that each batch has its share of each network.
    return Groups._make(field.unflatten(0, (-1, steps)).transpose(0, 1) for field in fields)


def share_out(random: Generator, shares: Sequence[float], groups: int) -> Integers:
    """How many groups each network gives, by systematic sampling: on average, its share of them."""
    turns = min(TURNS, groups)
    bounds = np.cumsum(shares)
    marks = (random.random() + np.arange(turns)) / turns * bounds[-1]
    networks = np.searchsorted(bounds[:-1], marks, side="right")
    return np.bincount(np.resize(random.permutation(networks), groups), minlength=len(shares))
