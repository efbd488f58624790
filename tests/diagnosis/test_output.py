import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from stforecast.diagnosis import draw, probe
from stforecast.diagnosis.callback import ProbeCallback
from stforecast.errors import InputError

from .planted import STEPS, WIDTH, Around, Model, encoder, windows


def test_the_table_gives_each_figure_beside_uniform_attentions():
    diagnosis = probe(Model(bias=8 * torch.eye(STEPS)), windows())
    (layer,), text = diagnosis.layers, " ".join(str(diagnosis).split())
    assert f"time diagonal-sink {layer.diagonal_mass:.3f} (0.143) {layer.entropy:.2f} (1.95)" in text
    assert layer.advice in text
    assert "Attention over sensors layer verdict diagonal mass entropy top sensor sink rate space" in text


def test_json_is_strict_and_enough_to_draw_from():
    x = windows()
    x[0, 0, 0] = math.nan
    saved = json.loads(json.dumps(probe(Model(), x).to_dict(), allow_nan=False))
    assert list(saved) == [
        "format",
        "model",
        "exact",
        "layers",
        "skipped",
        "forecast",
        "note",
        "spatial",
        "effect",
        "effect_interval",
        "median_effect",
    ]
    assert saved["layers"][0]["entropy"] is None
    assert draw(saved).subfigs[0].get_suptitle() == "time: undetermined"


def test_module_names_stay_text():
    model, name = nn.Sequential(), r"<script>$\nope{$"
    model.add_module(name, encoder(1))
    diagnosis = probe(model, torch.randn(2, STEPS, WIDTH), jacobians=False)
    html = diagnosis._repr_html_()
    assert "<script>" not in html
    assert "<td>&lt;script&gt;" in html
    assert diagnosis.figure().subfigs[0].get_suptitle().startswith(name)


def test_a_name_that_looks_like_a_number_stays_as_it_is():
    model = nn.Sequential()
    model.add_module("1e3", encoder(1).layers[0])
    text = str(probe(model, torch.randn(2, STEPS, WIDTH), jacobians=False))
    assert text.splitlines()[2].startswith("1e3 ")


@pytest.mark.slow
def test_the_import_leaves_out_lightning_and_matplotlib():
    code = "import sys; from stforecast.diagnosis import probe, regularize; "
    code += "print({'pytorch_lightning', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


lightning_advice = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


class Learner(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def forward(self, x):
        return self.model(x)

    def training_step(self, x):
        return self.model(nn.functional.dropout(x)).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)


def fit(callbacks, logger=False, epochs=4, checkpoint=None):
    torch.manual_seed(0)
    learner = Learner()
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(max_epochs=epochs, accelerator="cpu", callbacks=callbacks, logger=logger, **quiet)
    trainer.fit(learner, torch.utils.data.DataLoader(windows(), batch_size=3), ckpt_path=checkpoint)
    return trainer


@pytest.mark.slow
@lightning_advice
def test_the_callback_follows_training_without_changing_it(tmp_path):
    x, logger = windows(), TensorBoardLogger(tmp_path)
    callback = ProbeCallback(x, module="model", every=4)
    watched = fit([callback], logger).model.model
    torch.testing.assert_close(watched.state_dict(), fit([]).model.model.state_dict(), rtol=0, atol=0)
    assert list(callback.history) == [0, 4]
    assert callback.history[4] == probe(watched, x, jacobians=False).to_dict() != callback.history[0]
    events = EventAccumulator(logger.log_dir).Reload()
    logged = [event.value for event in events.Scalars("probe/time/diagonal_mass")]
    assert logged == pytest.approx([each["layers"][0]["diagonal_mass"] for each in callback.history.values()])
    assert len(events.Images("probe")) == 2
    with pytest.raises(InputError, match="Choose from: model"):
        fit([ProbeCallback(x, module="net")])


@lightning_advice
def test_the_history_of_a_whole_lightning_module_loads_as_weights_and_goes_on(tmp_path):
    x, checkpoint = windows(), tmp_path / "last.ckpt"
    first, resumed = ProbeCallback(x, jacobians=True), ProbeCallback(x)
    fit([first], epochs=1).save_checkpoint(checkpoint)
    assert first.history[1]["layers"][0]["name"] == "model.time"
    assert torch.load(checkpoint, weights_only=True)["callbacks"]["ProbeCallback"]["history"] == first.history
    fit([resumed], epochs=2, checkpoint=checkpoint)
    assert resumed.history == first.history | {2: resumed.history[2]}


def test_the_figure_draws_every_head_with_its_effect_and_the_hops():
    attention, x = nn.MultiheadAttention(12, 12, batch_first=True), torch.randn(3, STEPS, 12)
    model = Around(lambda m, x: m.attention(x, x, x)[0], attention=attention)
    diagnosis = probe(model, x, targets=x, adjacency=torch.eye(12).roll(1, 1))
    panels = {axes.get_title(): axes for axes in diagnosis.figure().axes}
    assert {f"head {head}" for head in range(12)} <= set(panels)
    drawn = panels["made uniform"].collections[-1].get_offsets()[1:, 1]
    assert drawn.tolist() == pytest.approx(100 * diagnosis.layers[0].head_effect)
    upstream = panels["sensitivity to another sensor"].lines[0]
    assert upstream.get_label() == "upstream"
    assert upstream.get_ydata().tolist() == pytest.approx(diagnosis.forecast.hops.upstream)


def test_a_diagnosis_stored_by_the_first_release_is_drawn():
    saved = json.loads((Path(__file__).parents[1] / "format-1/run/probe.json").read_text())
    assert draw(saved).subfigs[0].get_suptitle() == "temporal.0: " + saved["layers"][0]["verdict"]
