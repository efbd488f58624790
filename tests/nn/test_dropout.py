import pytest
import torch
from torch.utils.checkpoint import checkpoint

from stforecast.nn.dropout import Dropout
from stforecast.nn.randomness import seeded


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_each_element_is_dropped_on_its_own_and_the_mean_stays(p):
    torch.manual_seed(0)
    x = torch.ones(50_001, 7, requires_grad=True)  # not a multiple of four
    out = Dropout(p)(x)
    assert out.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)
    dropped = (out == 0).flatten()[:-3].view(-1, 4).float()  # a row comes from one random number
    together = torch.full((4, 4), p * p).fill_diagonal_(p)
    torch.testing.assert_close(dropped.T @ dropped / len(dropped), together, atol=0.006, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], out)


def test_nothing_is_dropped_outside_training():
    x = torch.randn(100)
    assert torch.equal(Dropout(0.5).eval()(x), x)


def test_a_run_s_seed_decides_the_draws_and_the_global_generator_is_left_alone():
    def drawn(seed):
        with seeded(seed, foreign=False):
            return Dropout(0.5)(torch.ones(100))

    before = torch.get_rng_state()
    assert torch.equal(drawn(0), drawn(0))
    assert not torch.equal(drawn(0), drawn(1))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_user_s_compiled_checkpoint_drops_the_same_elements_on_the_way_back():
    x, dropout = torch.ones(100, requires_grad=True), Dropout(0.5)
    compiled = torch.compile(lambda x: checkpoint(dropout, x, use_reentrant=False), backend="aot_eager")
    out = compiled(x)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)
