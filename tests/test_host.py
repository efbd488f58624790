"""A program that calls us finds its random state, warning filters and environment as it left them."""

import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import stforecast

pytestmark = pytest.mark.slow

ENCODER = f"{Path(__file__).parent}/runs/foreign_models.py:Encoder"
FIRST_CALL = """
import os, signal, sys, warnings, stforecast
def state():
    return list(warnings.filters), warnings.showwarning, dict(os.environ), signal.getsignal(signal.SIGTERM)
before = state()
stforecast.train(sys.argv[1], out=sys.argv[2], epochs=1, config={"train.steps_per_epoch": 1}, progress=False)
stforecast.load(sys.argv[2]).predict(sys.argv[1])
assert state() == before, [(now, was) for now, was in zip(state(), before) if now != was]
"""


def generators():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_not_even_the_first_call_with_its_imports_leaves_a_trace(roads, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", FIRST_CALL, roads.csv, tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_trainings_in_threads_give_what_they_give_alone(train_quickly, tmp_path):
    def train(model, name):
        return train_quickly(out=tmp_path / name, model=model, probe=True, page=True).metrics

    models = "tts", ENCODER, "stid", ENCODER
    alone = {model: train(model, f"alone-{place}") for place, model in enumerate(models[:3])}
    before = generators(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, models, "abcd")) == [alone[model] for model in models]
    assert (generators(), warnings.filters) == before


@pytest.mark.parametrize(
    "options",
    [{"diagonal": "dropout", "config": {"model.space": "gat"}}, {"model": "stid"}],
    ids=["tts", "stid"],
)
def test_another_threads_random_numbers_are_undisturbed(train_quickly, options):
    def draw():
        return random.random(), np.random.random(), torch.rand(()).item()

    def seed():
        random.seed(5), np.random.seed(5), torch.manual_seed(5)

    drawn, done = [], threading.Event()

    def keep_drawing():
        while not done.wait(0.001):
            drawn.append(draw())

    seed()
    (thread := threading.Thread(target=keep_drawing)).start()
    try:
        stforecast.load(train_quickly(probe=True, page=True, **options).path).evaluate()
    finally:
        done.set()
        thread.join()
    seed()
    assert len(drawn) > 10 and drawn == [draw() for _ in drawn]
