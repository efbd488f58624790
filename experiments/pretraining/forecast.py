"""From a table of readings to the quantiles of the steps after its last row."""

import math

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from experiments.pretraining.days import MINUTES_A_DAY
from experiments.pretraining.features import BLOCK, Inputs, Queries, make_inputs
from experiments.pretraining.model import Pretrained
from experiments.pretraining.neighbours import Neighbours, find_neighbours, road_neighbours
from experiments.pretraining.network import LONGEST_HORIZON_DAYS, Floats, Network, history_rows, step_minutes
from stforecast.errors import InputError


def forecast(
    model: Pretrained,
    frame: pd.DataFrame,
    horizon: int = 12,
    roads: sparse.csr_array | None = None,
    holidays: str | None = None,
) -> Floats:
    """`[step, sensor, level]`. It is NaN for a sensor with no reading in the last two weeks."""
    on_road = road_neighbours(roads, frame.shape[1])
    inputs = inputs_after(frame, horizon, on_road, holidays, model.sizes.days)
    return predict(model, inputs, frame.shape[1])[:horizon]


def inputs_after(
    frame: pd.DataFrame, horizon: int, on_road: Neighbours, holidays: str | None, days: int
) -> Inputs:
    """A row for each block of the horizon and each sensor, in that order."""
    minutes = step_minutes(frame.index)
    longest = int(LONGEST_HORIZON_DAYS * MINUTES_A_DAY / minutes)
    if not 1 <= horizon <= longest:
        raise InputError(f"The pretrained model forecasts 1 to {longest} steps, not {horizon}. Use `train`.")
    network = Network(frame.iloc[-history_rows(minutes) :], holidays)
    origin = network.rows - 1
    blocks = math.ceil(horizon / BLOCK)
    neighbours = find_neighbours(network, on_road, origin)
    queries = Queries(
        sensors=np.tile(np.arange(network.sensors), (blocks, 1)),
        origin=np.full(blocks, origin),
        first=np.zeros(blocks, np.int64),
        lead=BLOCK * np.arange(blocks),
        neighbours=Neighbours._make(np.broadcast_to(each, (blocks, *each.shape)) for each in neighbours),
    )
    return make_inputs(network, queries, days)


@torch.no_grad()
def predict(model: Pretrained, inputs: Inputs, sensors: int) -> Floats:
    """`[step, sensor, level]`, with the blocks one after another. Traffic is never negative."""
    quantiles = model.eval()(inputs).clamp(min=0)
    return quantiles.unflatten(0, (-1, sensors)).transpose(1, 2).flatten(0, 1).numpy()
