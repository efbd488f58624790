from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import stforecast
from stforecast import InputError
from stforecast.data.series import Series
from stforecast.data.windows import Windows
from stforecast.models.base import Task
from stforecast.models.pretrained.almanac import HOLIDAY, rows_back
from stforecast.models.pretrained.model import Pretrained
from stforecast.training.pretraining import loop, rounds
from stforecast.training.pretraining.batches import Sampler
from stforecast.training.pretraining.corpus import load_corpus
from stforecast.training.pretraining.networks import CorpusNetwork
from stforecast.training.pretraining.recipe import Sampling, resolve_pretraining

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
SMALL = {"model": {"width": 16, "token_width": 8, "last_layers": 1}, "sampling": {"groups": 6}, "steps": 6}
CHANCES = "short_history", "later_block", "outage", "warp", "merge", "noise", "lost_days"
PLAIN = dict.fromkeys(CHANCES, 0) | {"holidays": 1}


@pytest.fixture
def file(counts, tmp_path):
    counts.to_csv(tmp_path / "counts.csv")
    return tmp_path / "counts.csv"


def pretrain(*data, config=SMALL, **options):
    return stforecast.pretrain(*data, config=config, progress=False, **options)


def test_pretraining_sees_what_a_forecast_sees():
    """Each reading names its row, so a drawn group shows where it was cut."""
    index = np.datetime64("2024-01-01") + np.arange(2000) * np.timedelta64(1, "h")
    values = (np.arange(2000)[:, None, None] + 10_000 * np.arange(3)[:, None]).astype(np.float32)
    series = Series(values, pd.DatetimeIndex(index), ("a", "b", "c"), pd.Timedelta("1h"))
    sampler = Sampler(CorpusNetwork(series, None, [], (5, 6), is_speed=False, share=1))
    groups = sampler.draw(np.random.default_rng(0), 20, Sampling(**PLAIN))
    plan = Pretrained.history_plan(Task(3, 12, 12, steps_per_day=24, like_days=rows_back(24)))
    alike = []
    for history, targets in zip(groups.history[:, 0].numpy(), groups.targets[:, 0].numpy(), strict=True):
        sensor, row = divmod(int(history[0, -1]), 10_000)
        assert np.nanmax(history) == history[0, -1] == targets[0] - 1
        expected = Windows(series, 12, 12, plan).inputs(np.array([row - 11])).history[0, :, :, sensor, 0]
        alike.append(np.array_equal(history, expected, equal_nan=True))
    assert np.mean(alike) > 0.8  # near midnight, the shifted clock of pretraining chooses other days


def test_it_learns_and_its_weights_forecast(file, counts, tmp_path, command):
    errors = []
    for steps in 1, 50:
        out = tmp_path / f"{steps}.safetensors"
        sizes = [f"--set={key}" for key in ("model.width=16", "model.last_layers=1", "sampling.groups=6")]
        result = command("pretrain", file, "--holidays", "DE", "--steps", steps, *sizes, "--out", out)
        assert f"Step {steps} of {steps}" in result.stderr
        found = stforecast.forecast(counts[:-120], weights=out)["forecast"]
        errors.append(np.abs(found - counts[-120:-108].to_numpy().ravel()).mean())
    assert errors[1] < 0.7 * errors[0]
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".csv", ".safetensors", ".safetensors"]


def test_a_killed_run_goes_on_to_the_same_weights(file, counts, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND", 2)
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    config = SMALL | {"model": SMALL["model"] | {"diagonal": "dropout", "attention": "clock"}}
    whole, out = (
        pretrain(file, config=config, out=tmp_path / "whole.safetensors"),
        tmp_path / "killed.safetensors",
    )
    steps, step = [], loop.Pretrainer._step

    def killed_once(trainer, batch):
        steps.append(trainer.done)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(loop.Pretrainer, "_step", killed_once)
    with pytest.raises(KeyboardInterrupt):
        pretrain(file, config=config, out=out)
    with pytest.raises(InputError, match="unfinished"):
        pretrain(file, config=config, out=out)
    with pytest.raises(InputError, match="other settings or readings"):
        pretrain(file, config=config, out=out, resume=True, seed=1)
    (2 * counts).to_csv(file)
    with pytest.raises(InputError, match="other settings or readings"):
        pretrain(file, config=config, out=out, resume=True)
    counts.to_csv(file)
    assert pretrain(file, config=config, out=out, resume=True).read_bytes() == whole.read_bytes()
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]


def test_other_processes_simulate_and_draw_what_this_one_would(file, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND", 2)
    config = SMALL | {"networks": [{"simulate": "transit", "minutes": [60], "copies": 2}]}
    alone, helped = (
        pretrain(file, config=config, workers=workers, out=tmp_path / f"{workers}.safetensors")
        for workers in (0, 2)
    )
    assert alone.read_bytes() == helped.read_bytes()


def test_copies_of_a_simulation_differ_and_divide_its_share():
    source = {"simulate": "transit", "minutes": [30, 60], "copies": 2, "share": 6}
    samplers = load_corpus(resolve_pretraining({"networks": [source]}, {}), workers=0).trained
    assert [(each.steps_per_day, each.share) for each in samplers] == [(48, 1.5), (24, 1.5)] * 2
    assert len({np.nansum(each.readings) for each in samplers}) == 4


@pytest.mark.parametrize("groups", [7, 6400])
def test_each_network_gives_its_share_of_the_groups(groups):
    random = np.random.default_rng(0)
    shares = random.exponential(size=300) ** 3
    counts = np.array([rounds.share_out(random, shares, groups) for _ in range(2000)])
    assert (counts.sum(1) == groups).all() and (counts > 0).sum(1).max() <= rounds.TURNS
    np.testing.assert_allclose(counts.mean(0) / groups, shares / shares.sum(), atol=0.006)
    assert counts[:, shares < np.median(shares)].any()


def test_a_held_out_network_is_scored_and_never_learned(file, roads, tmp_path, capsys):
    alone = pretrain(file, out=tmp_path / "alone.safetensors")
    config = SMALL | {"networks": [{"data": str(roads.csv), "graph": "chain", "held_out": True}]}
    beside = stforecast.pretrain(file, config=config, out=tmp_path / "beside.safetensors")
    assert beside.read_bytes() == alone.read_bytes() and "held out" in capsys.readouterr().err
    assert (
        pretrain(file, config=config, out=beside, overwrite=True, hold_out=False).read_bytes()
        != alone.read_bytes()
    )


def test_it_goes_on_from_given_weights_on_a_simulation(tiny, tmp_path):
    config = {"networks": [{"simulate": "transit", "minutes": [60]}], "sampling": {"groups": 4}}
    out = pretrain(config=config, weights=tiny, steps=2, out=tmp_path / "further.safetensors")
    before, after = (load_file(each)["present.linear.weight"].float() for each in (tiny, out))
    assert 0 < (after - before).norm() < 0.1 * before.norm()
    with pytest.raises(InputError, match=r"model\.width is 16"):
        pretrain(config=config | {"model": {"width": 32}}, weights=tiny, out=tmp_path / "wider.safetensors")


def test_mistakes_are_named_and_no_file_is_lost(file, counts, tiny, tmp_path):
    out, before = tmp_path / "new.safetensors", tiny.read_bytes()
    counts[::3].to_csv(tmp_path / "coarse.csv")
    for data, options, message in [
        ([file], {"out": tiny}, "it exists"),
        ([file], {"out": tiny, "resume": True}, "is finished"),
        ([file], {"out": out, "learning_rate": 1e6, "steps": 1, "overwrite": True}, "without bound"),
        ([file], {"out": tiny, "weights": tiny, "overwrite": True}, "an input of this command"),
        ([file], {"out": file}, "End the name in .safetensors"),
        ([], {"out": out}, "no network"),
        ([counts], {"out": out}, "takes the paths"),
        ([tmp_path / "coarse.csv"], {"out": out, "overwrite": True}, "from 1 minute to 1 hour"),
        ([file], {"out": out, "stepz": 3}, "Did you mean 'steps'"),
        ([file], {"out": out, "learning_rate": 1e30, "overwrite": True}, "NaN or infinite"),
    ]:
        with pytest.raises(InputError, match=message):
            pretrain(*data, **options)
    assert tiny.read_bytes() == before and not out.exists()


def test_it_leaves_the_programs_random_numbers_alone(file, tmp_path):
    before = torch.get_rng_state()
    pretrain(file, out=tmp_path / "new.safetensors")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "recipe", sorted(Path(__file__).parents[2].glob("configs/pretraining/*.yaml")), ids=lambda path: path.name
)
def test_the_shipped_recipes_hold_no_test_network(recipe):
    files = {each.data for each in resolve_pretraining(recipe, {}).networks if each.data}
    assert {each.rpartition("/")[0] for each in files} == {
        "datasets/samples/corpus",
        "datasets/samples/aarhus",
    }


def test_noise_and_lost_days_and_holidays_come_as_often_as_asked():
    index = pd.date_range("2024-01-01", periods=9500, freq="h")
    values = np.resize(np.float32([50, 60]), (9500, 1, 1))
    series = Series(values, index, ("a",), pd.Timedelta("1h"))
    holidays = np.unique(series.dates())[::20].astype(int).tolist()
    sampler = Sampler(CorpusNetwork(series, None, holidays, (5, 6), is_speed=True, share=1))
    sampler.origins = sampler.origins[-500:]
    usual, changed = (
        sampler.draw(np.random.default_rng(0), 400, Sampling(**PLAIN | more))
        for more in ({}, {"noise": 0.3, "lost_days": 0.5, "holidays": 5})
    )
    assert (changed.history[:, 0, 0, -1] % 10 != 0).float().mean() == pytest.approx(0.3, abs=0.07)
    lost = changed.history[:, 0, 1:].isnan().all(-1).float().mean()
    assert lost == pytest.approx(0.5 * 0.4, abs=0.04) and not usual.history.isnan().any()
    assert changed.clock[:, HOLIDAY].sum() > 2 * usual.clock[:, HOLIDAY].sum() > 0
