import itertools
import math

import pytest
import torch

from stforecast import InputError
from stforecast.nn import TemporalAttention, attention

KINDS = ["sdpa", "clock", "clock-causal"]
DIAGONALS = ["none", "mask", "dropout", "penalty"]
BATCH, TIME, MEMORY, HEADS, WIDTH = 2, 5, 7, 3, 4
DIM = HEADS * WIDTH


def build(*arguments, **options):
    torch.manual_seed(0)
    layer = TemporalAttention(DIM, HEADS, *arguments, **options).double()
    if hasattr(layer.scores, "log_scale"):
        torch.nn.init.normal_(layer.scores.log_scale)
    return layer


def normal(*shape):
    return torch.randn(*shape, dtype=torch.double, generator=torch.Generator().manual_seed(sum(shape)))


def clocks_by_hand(rows, valid, causal, constant):
    """One head's projections, as lists, to each valid step's clocks and variance."""
    steps = [i for i, ok in enumerate(valid) if ok]
    clocks, variances, total = {}, {}, [0.0] * WIDTH
    for rank, i in enumerate(steps):
        for c in range(WIDTH):
            pool = [rows[j][c] for j in steps if j <= i or not causal]
            mean = sum(pool) / len(pool)
            variance = sum((value - mean) ** 2 for value in pool) / len(pool)
            total[c] += math.log1p(math.exp((rows[i][c] - mean) / math.sqrt(variance + 1e-5))) + 1e-5
        clocks[i] = list(total)
        p = (rank + 0.5) / len(steps)
        variances[i] = (1 if constant else rank + 1) if causal else (1 / 6 if constant else p * (1 - p))
    if not causal:
        clocks = {
            i: [value / end for value, end in zip(clock, total, strict=True)] for i, clock in clocks.items()
        }
    return clocks, variances


@torch.no_grad()
def by_hand(layer, kind, x, memory, valid, on_diagonal, constant=False):
    """The formula for one sequence, for its valid queries."""
    source = x if memory is None else memory
    asking = valid if memory is None else [True] * len(x)
    mixed = torch.zeros_like(x)
    for head in range(HEADS):
        part = slice(head * WIDTH, (head + 1) * WIDTH)
        query, key = (x @ layer.query.weight.T)[:, part], (source @ layer.key.weight.T)[:, part]
        value = (source @ layer.value.weight.T)[:, part]
        causal = kind == "clock-causal"
        query_clock, query_variance = clocks_by_hand(query.tolist(), asking, causal, constant)
        key_clock, key_variance = clocks_by_hand(key.tolist(), valid, causal, constant)
        for i in query_clock:
            scores = {}
            for j in key_clock:
                if causal and memory is None and j > i:
                    continue
                if kind == "sdpa":
                    scores[j] = float(query[i] @ key[j]) / math.sqrt(WIDTH)
                else:
                    distance = math.dist(query_clock[i], key_clock[j]) ** 2
                    scale = math.exp(layer.scores.log_scale[head])
                    scores[j] = (
                        -scale * distance / (2 * math.sqrt(WIDTH) * (query_variance[i] + key_variance[j]))
                    )
            if i in scores and len(scores) > 1:
                scores[i] += on_diagonal
            weights = {j: math.exp(score - max(scores.values())) for j, score in scores.items()}
            mixed[i, part] = sum(weight * value[j] for j, weight in weights.items()) / sum(weights.values())
    return (mixed @ layer.out.weight.T + layer.out.bias)[torch.tensor(asking)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("diagonal", "added"), [("none", 0), ("mask", -math.inf), ("penalty", -0.7)])
@pytest.mark.parametrize(("cross", "padded"), list(itertools.product([False, True], repeat=2)))
def test_equals_its_formula(kind, diagonal, added, cross, padded):
    layer, x = build(kind, diagonal, 0.7), normal(BATCH, TIME, DIM)
    memory = normal(BATCH, MEMORY, DIM) if cross else None
    mask = torch.ones(BATCH, MEMORY if cross else TIME, dtype=torch.bool)
    if padded:
        mask[0, -2:] = mask[1, 0] = mask[1, 2] = False
    out = layer(x, memory, mask if padded else None)
    for b in range(BATCH):
        expected = by_hand(layer, kind, x[b], memory[b] if cross else None, mask[b].tolist(), added)
        torch.testing.assert_close(out[b] if cross else out[b, mask[b]], expected)


@pytest.mark.parametrize("kind", ["clock", "clock-causal"])
def test_constant_variance_equals_its_formula(kind):
    layer, x = build(kind, constant_variance=True), normal(1, TIME, DIM)
    torch.testing.assert_close(layer(x)[0], by_hand(layer, kind, x[0], None, [True] * TIME, 0, constant=True))


@pytest.mark.parametrize(("diagonal", "added"), [("none", 0), ("mask", -math.inf), ("penalty", -2)])
def test_a_long_window_takes_the_fused_kernel_to_the_same_result(diagonal, added):
    layer, x = build("sdpa", diagonal), normal(1, 37, DIM)
    mask = torch.arange(37)[None] % 5 > 0
    torch.testing.assert_close(
        layer(x, mask=mask)[mask], by_hand(layer, "sdpa", x[0], None, mask[0].tolist(), added)
    )


def test_sdpa_equals_torch():
    ours, theirs = build(), torch.nn.MultiheadAttention(DIM, HEADS, batch_first=True).double()
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    x, memory = normal(BATCH, TIME, DIM), normal(BATCH, MEMORY, DIM)
    torch.testing.assert_close(ours(x, memory), theirs(x, memory, memory)[0])


@pytest.mark.parametrize("diagonal", DIAGONALS)
def test_the_causal_clock_never_sees_the_future(diagonal):
    jacobian = torch.autograd.functional.jacobian(build("clock-causal", diagonal), normal(1, TIME, DIM))
    reach = jacobian.abs().sum((0, 2, 3, 5))
    assert not reach.triu(1).any() and reach[-1, 0] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_huge_penalty_and_certain_dropout_equal_the_mask(kind):
    x = normal(BATCH, TIME, DIM)
    masked = build(kind, "mask")(x)
    torch.testing.assert_close(build(kind, "penalty", 1e9)(x), masked)
    torch.testing.assert_close(build(kind, "dropout", 1)(x), masked)
    assert not torch.allclose(build(kind)(x), masked)


def test_dropout_acts_at_its_rate_and_only_in_training():
    torch.manual_seed(0)
    layer, x = TemporalAttention(4, 1, diagonal="dropout", strength=0.3), torch.randn(2000, TIME, 4)
    dropped, kept = layer(x), layer.eval()(x)
    assert torch.equal(kept, layer(x))
    assert (dropped != kept).any(-1).float().mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("diagonal", DIAGONALS)
@pytest.mark.parametrize("case", ["one step", "constant", "masked row", "long masked row"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_outputs_and_gradients_stay_finite(kind, diagonal, case, dtype):
    layer = build(kind, diagonal).to(dtype)
    steps = {"one step": 1, "long masked row": 37}.get(case, TIME)
    x = (torch.ones(BATCH, steps, DIM) if case == "constant" else normal(BATCH, steps, DIM)).to(dtype)
    mask = torch.tensor([[False], [True]]).expand(-1, steps) if "masked" in case else None
    out = layer(x.requires_grad_(), mask=mask)
    out.square().sum().backward()
    assert all(each.isfinite().all() for each in (out, x.grad, *(p.grad for p in layer.parameters())))
    if mask is not None:
        assert torch.equal(out[0], layer.out.bias.expand(steps, -1))


@pytest.mark.parametrize("kind", KINDS)
def test_padding_changes_nothing_even_if_it_is_nan(kind):
    layer, x = build(kind), normal(BATCH, TIME, DIM)
    padded = torch.cat([x, torch.full((BATCH, 2, DIM), torch.nan)], 1)
    torch.testing.assert_close(layer(padded, mask=~padded[..., 0].isnan())[:, :TIME], layer(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TemporalAttention(10, 3), "multiple of heads"),
        (lambda: TemporalAttention(4, 2, "clocks"), "sdpa, clock, clock-causal"),
        (lambda: TemporalAttention(4, 2, diagonal="off"), "none, mask, dropout, penalty"),
        (lambda: TemporalAttention(4, 2, diagonal="dropout", strength=2), "probability"),
        (lambda: TemporalAttention(4, 2)(torch.ones(3, 4)), "batch, time, dim"),
        (lambda: TemporalAttention(4, 2)(torch.ones(1, 3, 4), mask=torch.ones(1, 3)), "boolean"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("batch_last", [False, True])
def test_with_biases_it_is_torchs_own_attention(batch_last):
    layer, x = build(bias=True), normal(130, TIME, DIM)
    layer.batch_last, projections = batch_last, (layer.query, layer.key, layer.value)
    theirs = torch.nn.MultiheadAttention(DIM, HEADS, batch_first=True).double()
    theirs.in_proj_weight.data = torch.cat([each.weight for each in projections])
    theirs.in_proj_bias.data, theirs.out_proj = torch.cat([each.bias for each in projections]), layer.out
    torch.testing.assert_close(layer(x), theirs(x, x, x)[0])


@pytest.mark.parametrize("steps", [TIME, 40])
def test_dropout_on_the_weights_acts_in_training_alone_and_keeps_their_mean(steps):
    layer, x = build(dropout=0.3), normal(1, steps, DIM)
    plain, dropped = build()(x), layer(x.expand(1000, -1, -1))
    torch.testing.assert_close(layer.eval()(x), plain)
    assert (dropped.mean(0) - plain).abs().mean() < 0.1 * (dropped - plain).abs().mean() > 1e-4
    with pytest.raises(InputError, match="under 1"):
        build(dropout=1)


def test_a_long_window_in_bf16_is_attended_in_float32_and_keeps_its_mask(monkeypatch):
    fused, seen = attention.scaled_dot_product_attention, []

    def watched(*arguments, **options):
        out = fused(*arguments, **options)
        seen.append(out.dtype)
        return out

    layer, x = build("sdpa", "mask").float(), normal(3, 40, DIM).float()
    mask = torch.arange(40) < torch.tensor([40, 5, 0])[:, None]
    expected = layer(x, mask=mask)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", watched)
    with torch.autocast("cpu", torch.bfloat16):
        out = layer(x, mask=mask)
    assert seen == [torch.float32]
    torch.testing.assert_close(out.float(), expected, atol=0.02, rtol=0)
