"""Pretrain the model. Run it again with the same arguments to resume.

python -m experiments.pretraining.training runs/pretrained steps=4000 model.width=256 shares.freeways=0.3
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import yaml
from pydantic import BaseModel, ConfigDict
from safetensors.torch import load_file, save_file
from torch import Tensor

from experiments.pretraining.batches import Batch, Prepared, Sampling, draw_batches
from experiments.pretraining.corpus import FAMILIES, Source
from experiments.pretraining.model import Architecture, Pretrained
from stforecast.data.batch import LEVELS, MEDIAN
from stforecast.errors import InputError
from stforecast.nn.attention import put_batch_last
from stforecast.nn.quantiles import pinball

ROUND = 50  # steps whose batches are drawn together; a checkpoint follows each round
WARM_UP = 50
LARGEST_SCALE = 40  # in typical errors; a row with a larger scale counts no more
SHARES = {"speeds": 0.3, "flows": 0.26, "towns": 0.2, "freeways": 0.16, "streets": 0.08, "held_out": 0}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Architecture = Architecture()
    sampling: Sampling = Sampling()
    shares: dict[str, float] = {}  # of the corpus's families, where they differ from `SHARES`
    steps: int = 12_000
    seed: int = 0
    rate: float = 3e-3
    weight_decay: float = 0.05
    median_weight: float = 0.5  # the share of the loss that is the median's alone
    bfloat16: bool = True


def read_settings(assignments: list[str]) -> Settings:
    """From words such as `model.width=256`."""
    tree: dict[str, object] = {}
    for assignment in assignments:
        path, _, text = assignment.partition("=")
        section, _, name = path.rpartition(".")
        branch = tree.setdefault(section, {}) if section else tree
        assert isinstance(branch, dict)
        branch[name] = yaml.safe_load(text)
    return Settings.model_validate(tree)


def loss_of(quantiles: Tensor, batch: Batch, median_weight: float) -> Tensor:
    usable = ~batch.targets.isnan() & (batch.inputs.scale > 0)[:, None]
    levels = torch.tensor(LEVELS)
    weights = (1 - median_weight) / len(LEVELS) + median_weight * (levels == MEDIAN)
    losses = pinball(quantiles.nan_to_num(), levels, batch.targets.nan_to_num()) @ weights
    # A gradient grows with the row's scale, which a faulty detector can make huge.
    unit = torch.maximum(batch.unit, batch.inputs.scale / LARGEST_SCALE)
    return (losses * usable / unit[:, None]).sum() / usable.sum()


def make_optimisers(model: Pretrained, settings: Settings) -> list[torch.optim.Optimizer]:
    """Muon for the matrices before the head, and Adam for the rest."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in model.named_parameters():
        is_matrix = parameter.ndim == 2 and name.endswith("weight") and not name.startswith("head")
        (matrices if is_matrix else others).append(parameter)
    muon = torch.optim.Muon(
        matrices, settings.rate, settings.weight_decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"
    )
    return [muon, torch.optim.AdamW(others, settings.rate, betas=(0.9, 0.98), weight_decay=0, fused=True)]


def mix_corpus(settings: Settings, prepare: Callable[[Source], Prepared]) -> list[tuple[Prepared, float]]:
    shares = SHARES | settings.shares
    corpus = []
    for family, share in shares.items():
        sources = FAMILIES[family] if share else []
        total = sum(source.share for source in sources) * sum(shares.values())
        corpus += [(prepare(source), share * source.share / total) for source in sources]
    return corpus


def pretrain(settings: Settings, out: Path, corpus: list[tuple[Prepared, float]]) -> Pretrained:
    """Each round has a seed of its own, so a resumed run ends with the same weights as an unbroken one."""
    _claim(out, settings)
    torch.manual_seed(settings.seed)
    model = Pretrained(settings.model)
    put_batch_last(model)
    optimisers = make_optimisers(model, settings)
    parts: list[torch.nn.Module | torch.optim.Optimizer] = [model, *optimisers]
    checkpoint = out / "checkpoint.pt"
    done, seconds = 0, 0.0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        done, seconds = saved["steps"], saved["seconds"]
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)

    for start in range(done, settings.steps, ROUND):
        began = time.process_time()
        random = np.random.default_rng([settings.seed, start])
        torch.manual_seed(int(random.integers(2**62)))
        batches = draw_batches(random, corpus, ROUND, settings.sampling, settings.model.days)
        steps = range(start, min(start + ROUND, settings.steps))
        losses = [_step(model, optimisers, batches[step - start], step, settings) for step in steps]
        seconds += time.process_time() - began
        states = [part.state_dict() for part in parts]
        torch.save({"steps": steps.stop, "seconds": seconds, "states": states}, out / "partial.pt")
        (out / "partial.pt").replace(checkpoint)
        print(f"step {steps.stop}  loss {np.mean(losses):.4f}  {seconds:.0f} CPU s", flush=True)
    save_file(model.state_dict(), out / "weights.safetensors")
    return model


def load_model(out: Path) -> Pretrained:
    settings = Settings.model_validate_json((out / "settings.json").read_text())
    model = Pretrained(settings.model)
    model.load_state_dict(load_file(out / "weights.safetensors"))
    return model


def _claim(out: Path, settings: Settings) -> None:
    record = out / "settings.json"
    if record.exists() and Settings.model_validate_json(record.read_text()) != settings:
        raise InputError(f"{out} holds a run with other settings. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    record.write_text(settings.model_dump_json(indent=2))


def _step(
    model: Pretrained, optimisers: list[torch.optim.Optimizer], batch: Batch, step: int, settings: Settings
) -> float:
    with torch.autocast("cpu", torch.bfloat16, enabled=settings.bfloat16):
        quantiles = model(batch.inputs)
    loss = loss_of(quantiles, batch, settings.median_weight)
    model.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True, foreach=True)
    for optimiser in optimisers:
        rate = settings.rate * min(1, (step + 1) / WARM_UP) * (1 - step / settings.steps)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    arguments = parser.parse_args()
    settings = read_settings(arguments.settings)
    torch.set_flush_denormal(True)
    pretrain(settings, arguments.out, mix_corpus(settings, Prepared))


if __name__ == "__main__":
    main()
