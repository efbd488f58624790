"""Pretraining on a device that is not the host."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import stforecast
from stforecast.models.pretrained.network import PretrainedNetwork
from stforecast.training import cuda_graph
from stforecast.training.pretraining.corpus import load_corpus
from stforecast.training.pretraining.loop import Pretrainer
from stforecast.training.pretraining.recipe import resolve_pretraining
from stforecast.training.pretraining.rounds import Rounds

pytestmark = pytest.mark.slow

SMALL = {
    "networks": [{"simulate": "transit", "minutes": [60]}],
    "model": {"width": 16, "token_width": 8, "last_layers": 1},
    "sampling": {"groups": 6},
    "dropout": 0,
}


def test_no_step_waits_for_the_device(gpu):
    """One that did could not be recorded as a CUDA graph."""
    recipe = resolve_pretraining(SMALL, {"steps": 2, "device": "cpu"})
    trainer = Pretrainer(PretrainedNetwork(recipe.model), recipe)
    trainer.loss.to(gpu.device)
    trainer.rate_factor = trainer.rate_factor.to(gpu.device)
    for batch in Rounds(load_corpus(recipe, 0).trained, recipe)[0].batches.to(gpu.device).unbind():
        gpu.waits.clear()
        loss = trainer._step(batch)
    assert gpu.waits == {} and loss.device == gpu.device and np.isfinite(loss.item())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only `make gpu` has CUDA graphs")
def test_replayed_steps_end_where_eager_ones_do(tmp_path, monkeypatch):
    def weights(name, steps=30):
        out = tmp_path / f"{name}.safetensors"
        stforecast.pretrain(config=SMALL, steps=steps, device="cuda", workers=2, out=out, progress=False)
        return load_file(out)["present.linear.weight"].float()

    replayed = weights("replayed")
    monkeypatch.setattr(cuda_graph, "EAGER_STEPS", 100)
    eager = weights("eager")
    assert (replayed - eager).norm() < 0.05 * (eager - weights("first", steps=1)).norm()
