import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from stforecast.nn import TimeThenSpace

pytest.importorskip("tsl")
from tsl.data import BatchMapItem, SpatioTemporalDataModule, SpatioTemporalDataset, TemporalSplitter
from tsl.data.preprocessing import StandardScaler
from tsl.datasets.prototypes import DatetimeDataset
from tsl.engines import Predictor
from tsl.metrics.torch import MaskedMAE


@pytest.fixture
def dataset(roads):
    observed = roads.frame.notna().to_numpy()
    return DatetimeDataset(roads.frame.ffill().bfill(), mask=observed, similarity_score="correntropy")


def test_a_tsl_dataset_trains_as_its_table_does(dataset, train_quickly, trained, roads):
    assert train_quickly(dataset, graph=roads.adjacency).metrics["test"] == trained.metrics["test"]


def test_a_dataset_that_computes_no_similarity_trains_without_a_graph(dataset, train_quickly, roads):
    assert train_quickly(dataset).metrics["test"] == train_quickly(roads.frame).metrics["test"]


@pytest.mark.parametrize("channels", [1, 3])
def test_our_model_learns_in_tsls_predictor(dataset, roads, channels):
    torch.manual_seed(0)
    windows = SpatioTemporalDataset(dataset.dataframe(), mask=dataset.mask, window=7, horizon=3)
    if channels == 3:
        times = dataset.index
        calendar = np.stack([(times.hour + times.minute / 60) / 24, times.day_of_week], -1)
        windows.add_covariate("calendar", calendar.astype("float32"), "t f", add_to_input_map=False)
        windows.update_input_map(x=BatchMapItem(["target", "calendar"], pattern="t n f", preprocess=True))
    data = SpatioTemporalDataModule(
        windows, scalers={"target": StandardScaler(axis=(0, 1))}, splitter=TemporalSplitter(0.1, 0.2)
    )
    predictor = Predictor(
        TimeThenSpace(11, 7, 3, channels, roads.adjacency.toarray(), {"attention": "clock"}),
        loss_fn=MaskedMAE(),
        metrics={"mae": MaskedMAE()},
        optim_class=torch.optim.Adam,
        optim_kwargs={"lr": 3e-3},
    )
    trainer = pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    before = trainer.test(predictor, data, verbose=False)[0]["test_mae"]
    trainer.fit(predictor, data)
    assert trainer.test(predictor, data, verbose=False)[0]["test_mae"] < 0.7 * before
