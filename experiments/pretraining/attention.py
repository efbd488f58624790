"""Do a clock or diagonal control help the pretrained model? Short pretrainings, scored on held-out networks.

    python -m experiments.pretraining.attention [--steps 800] [--seeds 3]

Each variant has self-attention over the window and over earlier days. Two controls show what the
experiment can detect: one has neither, and in the other the search of earlier days has no query. A seed gives
all variants the same batches. Scores are added to attention.csv, and those that it holds are not repeated.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import torch
import yaml
from scipy import stats

from benchmarks.common import DATA
from experiments.pretraining.scoring import NEXT_STEPS, cut_windows, score
from stforecast.cli.shell import keep_freed_memory
from stforecast.models.pretrained.network import PretrainedNetwork
from stforecast.models.pretrained.weights import network_bytes
from stforecast.progress import showing_progress
from stforecast.training.pretraining.corpus import Corpus, load_corpus
from stforecast.training.pretraining.loop import Pretrainer
from stforecast.training.pretraining.recipe import PretrainingRecipe, resolve_pretraining

CORPUS = Path(__file__).parents[2] / "configs/pretraining/corpus.yaml"
SCORES = Path(__file__).with_name("attention.csv")
SMALL = {"model.width": 128, "model.day_layers": 1, "sampling.groups": 96}
NO_SEARCH = "no search"
VARIANTS = {
    "sdpa": {},
    "clock": {"model.attention": "clock"},
    **{kind: {"model.diagonal": kind} for kind in ("mask", "dropout", "penalty")},
    "no self-attention": {"model.window_layers": 0, "model.day_layers": 0},
    NO_SEARCH: {},
}


def local_recipe() -> PretrainingRecipe:
    """The corpus's recipe with its files under DATA, which need not be the folder that it names."""
    settings = yaml.safe_load(CORPUS.read_text(encoding="utf-8"))
    for network in settings["networks"]:
        for key in network.keys() & {"data", "graph"}:
            network[key] = network[key].replace("datasets/samples", str(DATA))
    return resolve_pretraining(settings, {})


def pretrained(recipe: PretrainingRecipe, corpus: Corpus, folder: Path, searches: bool) -> Path:
    torch.manual_seed(recipe.seed)
    network = PretrainedNetwork(recipe.model)
    if not searches:  # the days then keep the weights that the calendar gives them
        for parameter in network.earlier_days.query.requires_grad_(False).parameters():
            parameter.zero_()
    with showing_progress(False):
        Pretrainer(network, recipe).train(corpus, folder / "checkpoint", "")
    (folder / "weights.safetensors").write_bytes(network_bytes(network))
    return folder / "weights.safetensors"


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """The mean over networks, and its change from SDPA's with a 95% t interval over the paired seeds."""
    by_seed = scores.pivot_table("mae", "seed", "variant", sort=False)
    changes = 100 * (by_seed.div(by_seed["sdpa"], axis=0) - 1)
    margin = changes.sem() * stats.t.ppf(0.975, changes.count() - 1)
    columns = {
        "mae": by_seed.mean(),
        "change %": changes.mean(),
        "low": changes.mean() - margin,
        "high": changes.mean() + margin,
    }
    return pd.DataFrame(columns).round(4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    keep_freed_memory()
    torch.set_flush_denormal(True)
    corpus = load_corpus(local_recipe(), workers=0)._replace(held_out=[])
    cases = {case.name: cut_windows(case) for case in NEXT_STEPS}
    rows = pd.read_csv(SCORES).to_dict("records") if SCORES.exists() else []
    for seed in range(arguments.seeds):
        for variant, changes in VARIANTS.items():
            labels = {"variant": variant, "steps": arguments.steps, "seed": seed}
            if any(labels.items() <= row.items() for row in rows):
                continue
            recipe = resolve_pretraining(CORPUS, SMALL | changes | {"steps": arguments.steps, "seed": seed})
            with tempfile.TemporaryDirectory() as folder:
                weights = pretrained(recipe, corpus, Path(folder), searches=variant != NO_SEARCH)
                rows += [
                    labels | {"network": name} | score(weights, windows) for name, windows in cases.items()
                ]
            pd.DataFrame(rows).to_csv(SCORES, index=False, float_format="%.5f")
    print(summary(pd.DataFrame(rows).query("steps == @arguments.steps")))


if __name__ == "__main__":
    main()
