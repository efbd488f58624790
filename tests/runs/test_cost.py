import pytest
import torch

from stforecast import InputWarning

HIDDEN, BATCH, WINDOW, HORIZON, SENSORS = 101, 13, 7, 3, 11


class TwoLayers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(WINDOW, HIDDEN, bias=False)
        self.second = torch.nn.Linear(HIDDEN, HORIZON, bias=False)

    def forward(self, x):
        return self.second(self.first(x[..., 0].mT.contiguous()).relu()).mT[..., None]


@pytest.mark.slow
def test_memory_is_the_weights_their_gradients_and_each_activation_once(train_quickly):
    training = train_quickly(model=TwoLayers, batch_size=BATCH, epochs=1).loaded.folder.training
    weights = HIDDEN * (WINDOW + HORIZON)
    activations = BATCH * SENSORS * (WINDOW + HIDDEN)  # the ReLU's output is the second layer's input too
    assert training.step_bytes == 4 * (2 * weights + activations)
    assert training.forecast_seconds > 0


@pytest.mark.slow
def test_a_model_that_cannot_be_measured_keeps_its_run(train_quickly, monkeypatch):
    monkeypatch.setattr("stforecast.runs.fit.cost.step_bytes", lambda *_: 1 / 0)
    with pytest.warns(InputWarning, match="cost could not be measured"):
        run = train_quickly(model=TwoLayers, epochs=1)
    assert run.loaded.folder.training.step_bytes is None
