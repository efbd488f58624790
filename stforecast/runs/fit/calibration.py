"""Giving a trained forecaster its odds. Only validation windows decide how wide they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stforecast.data.batch import LEVELS, Batch, QuantileForecast
from stforecast.data.split import Split
from stforecast.data.windows import Windows, row_chunks, validation_stride
from stforecast.evaluation.breakdown import window_errors
from stforecast.evaluation.calibration import FEWEST, MOST_CELLS, Calibration
from stforecast.evaluation.metrics import Errors
from stforecast.evaluation.scores import ErrorScores
from stforecast.models.forecaster import Forecaster
from stforecast.models.odds import (
    FRESH,
    SITUATIONS,
    UNTRAINED,
    Calibrator,
    Features,
    QuantileHead,
)
from stforecast.models.tts_inputs import ProfiledModel
from stforecast.nn.hedge import lapse_of
from stforecast.nn.quantiles import pinball
from stforecast.nn.randomness import seeded
from stforecast.progress import tracked
from stforecast.runs.use.scorer import forecast, on_device
from stforecast.runs.use.totals import pool
from stforecast.training.ranks import ALONE, Ranks

TROUBLED = 0.2  # of the sensors in a rehearsal: half are late, and half silent
REHEARSAL_CELLS, FEWEST_WINDOWS = 20_000, 32  # of window by sensor
EARLIER_SHARE = 0.75  # in an update's factors
UNFAMILIAR_FACTOR = 1.2  # what hours that training lacked typically need
SPREAD_CELLS, SPREAD_STEPS, SPREAD_BATCH, SPREAD_RATE = 60_000, 400, 256, 0.01


@dataclass(frozen=True, eq=False)
class Validated:
    scores: list[ErrorScores]  # of each target
    by_window: np.ndarray  # of the first


class Trial(NamedTuple):
    """The forecasts of some validation windows."""

    predicted: QuantileForecast[np.ndarray]
    actual: np.ndarray  # [window, step, sensor, target]
    situations: np.ndarray  # [window, sensor, target]
    unfamiliar: np.ndarray  # [window, step]


class ValidationErrors:
    """What validation showed of one target, at the hours that training had and at those that it lacked."""

    RUNNING = ("familiar", "unfamiliar")

    def __init__(self, target: int, skipped: int, lacks_hours: bool) -> None:
        self.target, self.lacks_hours = target, lacks_hours
        self.familiar, self.unfamiliar = Calibration(skipped), Calibration(skipped)

    def add(self, trial: Trial, share: float) -> None:
        predicted, actual = trial.predicted.of_target(self.target), trial.actual[..., self.target]
        situations = trial.situations[..., self.target]
        if self.lacks_hours:
            unfamiliar = trial.unfamiliar[..., None]
            self.unfamiliar.add(predicted, np.where(unfamiliar, actual, np.nan), situations, share)
            actual = np.where(unfamiliar, np.nan, actual)
        self.familiar.add(predicted, actual, situations, share)

    def factors(self) -> np.ndarray:
        """`[situation, level]` of familiar hours, and then of the others.

        A few hours of an unfamiliar day say little of the next ones, so they count for half.
        """
        familiar = _by_situation(self.familiar, otherwise=1)
        if self.familiar.observed(FRESH) < FEWEST <= self.unfamiliar.observed(FRESH):
            familiar[:] = 1  # the last minutes of a Friday, say, are too few to go by
        unfamiliar = np.sqrt(UNFAMILIAR_FACTOR * _by_situation(self.unfamiliar, otherwise=UNFAMILIAR_FACTOR))
        return np.concatenate([familiar, unfamiliar])


def _by_situation(calibration: Calibration, otherwise: float) -> np.ndarray:
    """`[situation, level]`. One that was too seldom seen takes the factors of the next milder one."""
    factors = np.full((SITUATIONS, len(LEVELS)), otherwise, float)
    for situation in range(SITUATIONS):
        found = calibration.factors(situation, LEVELS)
        if found is not None:
            factors[situation] = found
        elif situation != FRESH:
            factors[situation] = factors[FRESH if situation == UNTRAINED else situation - 1]
    return factors


def calibrate(forecaster: Forecaster, windows: Windows, split: Split, ranks: Ranks = ALONE) -> Validated:
    """Set `forecaster.odds`, and score the median on the way."""
    task, device = forecaster.model.task, forecaster.mean.device
    with seeded(0, foreign=False):
        odds = Calibrator(forecaster.model).to(device)
    if odds.spread is not None:
        _fit_spread(odds.spread, forecaster, windows, split)
        odds.load_state_dict(ranks.from_first({name: each.cpu() for name, each in odds.state_dict().items()}))
    forecaster.odds = odds.eval()

    targets = range(task.targets)
    val = split.val[:: validation_stride(len(split.val), task.sensors)]
    share = MOST_CELLS / (len(val) * task.sensors)
    batches = ranks.share(windows.in_order(val))
    skipped = val.index(batches[0][0]) * task.sensors if batches else 0
    lacks_hours = odds.familiarity is not None and not odds.familiarity.table().all()
    if lacks_hours:
        odds.lapse = _lapse(forecaster, windows, val)
    odds.tell_hedges()
    errors = [Errors(task.horizon) for _ in targets]
    evidence = [ValidationErrors(target, skipped, lacks_hours) for target in targets]
    by_window: list[np.ndarray] = []
    for starts in tracked(batches, "calibrating"):
        trial = _tried(forecaster, odds, windows[starts])
        median = trial.predicted.median
        for target in targets:
            errors[target].add(median[..., target], trial.actual[..., target])
            evidence[target].add(trial, share)
        by_window.append(window_errors(median[..., 0], trial.actual[..., 0]))
    pool([*errors, *evidence], ranks)
    by_window = [each for part in ranks.gathered(by_window) for each in part]
    _rehearse(forecaster, odds, windows, split.val, evidence)
    factors = np.stack([each.factors() for each in evidence], 1)
    odds.factors.copy_(torch.tensor(factors[: len(odds.factors)]))
    return Validated([each.scores() for each in errors], np.concatenate(by_window, 1))


def steady(odds: Calibrator, factors: np.ndarray) -> None:
    """Draw the factors towards an earlier run's. An update validates on a few days, which may be odd ones."""
    odds.factors[:UNTRAINED].lerp_(torch.tensor(factors[:UNTRAINED]).to(odds.factors), EARLIER_SHARE)


def _lapse(forecaster: Forecaster, windows: Windows, starts: range) -> Tensor:
    """`[target]`: how the usual pattern fared at the unfamiliar hours of these windows."""
    model = next(module for module in forecaster.model.modules() if isinstance(module, ProfiledModel))
    totals = []
    with torch.no_grad():
        for chosen in windows.in_order(starts):
            given = on_device(windows[chosen], forecaster)
            actual = forecaster.scale_targets(given.targets)
            assert actual is not None
            totals.append(model.pattern_errors(forecaster.scale(given), actual))
    return lapse_of(*torch.stack(totals).sum(0))


def _tried(forecaster: Forecaster, odds: Calibrator, batch: Batch[np.ndarray]) -> Trial:
    assert batch.targets is not None
    given = on_device(Batch(batch.readings, batch.time_of_day, batch.weekday, date=batch.date), forecaster)
    situations, unfamiliar = odds.situations(given.readings), odds.unfamiliar(given)
    return Trial(
        forecast(forecaster, batch), batch.targets, situations.cpu().numpy(), unfamiliar.cpu().numpy()
    )


def _rehearse(
    forecaster: Forecaster,
    odds: Calibrator,
    windows: Windows,
    starts: range,
    evidence: list[ValidationErrors],
) -> None:
    """Late, silent and untrained sensors are too rare to calibrate on, so some are made so on purpose."""
    for batch in _troubled(windows, starts, REHEARSAL_CELLS, forecaster.model.task.untrained):
        trial = _tried(forecaster, odds, batch)
        trial.situations[trial.situations == FRESH] = -1
        for each in evidence:
            each.add(trial, share=1)


def _troubled(
    windows: Windows, starts: range, cells: int, untrained: tuple[int, ...]
) -> Iterator[Batch[np.ndarray]]:
    """A sample of windows, with some sensors blanked. The `untrained` ones are lent others' readings."""
    rng, sensors = np.random.default_rng(0), len(windows.series.sensors)
    chosen = rng.permutation(starts)[: max(cells // sensors, FEWEST_WINDOWS)]
    trained = np.setdiff1d(np.arange(sensors), untrained)
    for places in windows.in_order(range(len(chosen))):
        batch = windows[chosen[places]]
        for window in range(len(places)) if untrained and len(trained) else ():
            lenders = rng.choice(trained, len(untrained))
            for field in batch.readings, batch.targets, batch.history:
                if field is not None:
                    field[window][..., untrained, :] = field[window][..., lenders, :]
        draw = rng.random((len(places), 1, sensors))
        draw[..., untrained] *= 1.5 * TROUBLED  # they are few, and each of their situations needs cases
        batch.readings[
            (2 * draw / TROUBLED - 1) * windows.window < np.arange(1, windows.window + 1)[:, None]
        ] = np.nan
        yield batch


def _fit_spread(spread: QuantileHead, forecaster: Forecaster, windows: Windows, split: Split) -> None:
    """On the model's errors in training. They are a little too small, which the factors then make good."""
    if spread.scale is not None:
        seen = windows.series.values[split.training_rows, :, : windows.series.targets]
        stretches = (torch.tensor(seen[part], device=forecaster.mean.device) for part in row_chunks(seen))
        spread.scale.fit((each - forecaster.target_mean) / forecaster.target_std for each in stretches)
    rows: list[list[Tensor]] = []
    with torch.no_grad():
        for batch in _troubled(windows, split.train, SPREAD_CELLS, ()):
            given = on_device(batch, forecaster)
            median = forecaster.model(scaled := forecaster.scale(given)).median.float()
            features = spread.features(median, scaled)
            errors = (forecaster.scale_targets(given.targets) - median).transpose(1, 2) / features.unit
            rows.append([each.flatten(0, 1) for each in (errors, *features)])
    errors, *columns = map(torch.cat, zip(*rows, strict=True))
    levels = torch.tensor(LEVELS, device=errors.device)
    optimizer = torch.optim.AdamW(spread.parameters(), SPREAD_RATE, weight_decay=0.1)
    steps = min(SPREAD_STEPS, 1 + 10 * len(errors) // SPREAD_BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for chosen in torch.tensor(np.random.default_rng(0).integers(len(errors), size=(steps, SPREAD_BATCH))):
        with torch.enable_grad():
            offsets = spread(Features(*(each[chosen] for each in columns)))
            losses = pinball(offsets, levels, errors[chosen].nan_to_num())
            (losses * errors[chosen, ..., None].isfinite()).mean().backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
