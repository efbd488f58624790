"""Giving a trained forecaster its odds. Only validation windows decide how wide they are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stforecast.data.batch import LEVELS, Batch
from stforecast.data.split import Split
from stforecast.data.windows import Windows, validation_stride
from stforecast.evaluation.breakdown import window_errors
from stforecast.evaluation.calibration import MOST_CELLS, Calibration
from stforecast.evaluation.metrics import Errors, Scores
from stforecast.models.forecaster import Forecaster
from stforecast.models.odds import FRESH, SITUATIONS, UNTRAINED, FixedWidth, Odds, Spread
from stforecast.models.randomness import seeded
from stforecast.nn.quantiles import pinball
from stforecast.progress import tracked
from stforecast.runs.pooling import pool
from stforecast.runs.scoring import forecast, on_device
from stforecast.training.ranks import ALONE, Ranks

TROUBLED = 0.2  # of the sensors in a rehearsal: half are late, and half silent
REHEARSAL_CELLS, FEWEST_WINDOWS = 20_000, 32  # of window by sensor
EARLIER_SHARE = 0.75  # in an update's factors
SPREAD_CELLS, SPREAD_STEPS, SPREAD_BATCH, SPREAD_RATE = 60_000, 400, 256, 0.01


@dataclass(frozen=True, eq=False)
class Validated:
    scores: list[Scores]  # of each target
    by_window: np.ndarray  # of the first


def calibrate(
    forecaster: Forecaster, windows: Windows, split: Split, quantiles: bool, ranks: Ranks = ALONE
) -> Validated:
    """Set `forecaster.odds`, and score the median on the way."""
    task, device = forecaster.model.task, forecaster.mean.device
    with seeded(0, foreign=False):
        odds = Odds(task, quantiles and not forecaster.model.forecasts_quantiles).to(device)
    if odds.spread is not None:
        _fit_spread(odds.spread, forecaster, windows, split.train)
        odds.load_state_dict(ranks.from_first({name: each.cpu() for name, each in odds.state_dict().items()}))
    forecaster.odds = odds.eval() if quantiles else None

    targets = range(task.targets)
    val = split.val[:: validation_stride(len(split.val), task.sensors)]
    share = MOST_CELLS / (len(val) * task.sensors)
    batches = ranks.share(windows.in_order(val))
    skipped = val.index(batches[0][0]) * task.sensors if batches else 0
    errors, calibrations = [Errors(task.horizon) for _ in targets], [Calibration(skipped) for _ in targets]
    by_window: list[np.ndarray] = []
    for starts in tracked(batches, "calibrating"):
        predicted, actual, situations = _tried(forecaster, odds, windows[starts])
        for target in targets:
            one = predicted.of_target(target)
            errors[target].add(one.median, actual[..., target])
            calibrations[target].add(one, actual[..., target], situations[..., target], share)
        by_window.append(window_errors(predicted.median[..., 0], actual[..., 0]))
    pool([*errors, *calibrations], ranks)
    by_window = [each for part in ranks.gathered(by_window) for each in part]
    if quantiles:
        _rehearse(forecaster, odds, windows, split.val, calibrations)
    else:
        half_width = torch.tensor(np.stack([each.half_widths() for each in calibrations], 1), device=device)
        forecaster.odds = FixedWidth(half_width.float() / forecaster.target_std)
    return Validated([each.scores() for each in errors], np.concatenate(by_window, 1))


def steady(odds: Odds, factors: np.ndarray) -> None:
    """Draw the factors towards an earlier run's. An update validates on a few days, which may be odd ones."""
    odds.factors[:UNTRAINED].lerp_(torch.tensor(factors[:UNTRAINED]).to(odds.factors), EARLIER_SHARE)


def _tried(forecaster: Forecaster, odds: Odds, batch: Batch[np.ndarray]) -> tuple:
    situations = odds.situations(torch.tensor(batch.readings, device=odds.factors.device))
    return forecast(forecaster, batch), batch.targets, situations.cpu().numpy()


def _rehearse(
    forecaster: Forecaster, odds: Odds, windows: Windows, starts: range, calibrations: list[Calibration]
) -> None:
    """Set the factors. A sound feed shows few late, silent and untrained sensors, so they are staged."""
    for batch in _troubled(windows, starts, REHEARSAL_CELLS, forecaster.model.task.untrained):
        predicted, actual, situations = _tried(forecaster, odds, batch)
        situations[situations == FRESH] = -1
        for target, each in enumerate(calibrations):
            each.add(predicted.of_target(target), actual[..., target], situations[..., target], 1)
    for target, each in enumerate(calibrations):
        for situation in range(SITUATIONS):
            if (factors := each.factors(situation, LEVELS)) is not None:
                odds.factors[situation, target] = torch.tensor(factors)
            elif situation:  # that of the next milder situation
                odds.factors[situation, target] = odds.factors[
                    situation - 1 if situation != UNTRAINED else FRESH, target
                ]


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


def _fit_spread(spread: Spread, forecaster: Forecaster, windows: Windows, starts: range) -> None:
    """On the model's errors in training. They are a little too small, which the factors then make good."""
    rows: list[list[Tensor]] = []
    with torch.no_grad():
        for batch in _troubled(windows, starts, SPREAD_CELLS, ()):
            given = on_device(batch, forecaster)
            median = forecaster.model(scaled := forecaster.scale(given)).median.float()
            errors = (forecaster.scale_targets(given.targets) - median).transpose(1, 2)
            rows.append([each.flatten(0, 1) for each in (errors, *spread.features(median, scaled))])
    errors, *features = map(torch.cat, zip(*rows, strict=True))
    levels = torch.tensor(LEVELS, device=errors.device)
    optimizer = torch.optim.AdamW(spread.parameters(), SPREAD_RATE, weight_decay=0.1)
    steps = min(SPREAD_STEPS, 1 + 10 * len(errors) // SPREAD_BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for chosen in torch.tensor(np.random.default_rng(0).integers(len(errors), size=(steps, SPREAD_BATCH))):
        with torch.enable_grad():
            losses = pinball(
                spread(*(each[chosen] for each in features)), levels, errors[chosen].nan_to_num()
            )
            (losses * errors[chosen, ..., None].isfinite()).mean().backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
