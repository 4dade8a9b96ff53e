"""Each layer against a plain transcription of its formula."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from longcast.layers.attention import TimeAttention, time_mask
from longcast.layers.dropout import Dropout
from longcast.layers.history import carried_forward, seasonal_mean, trailing_means
from longcast.layers.quantiles import ordered
from longcast.training.losses import step_loss

series = arrays(float, st.integers(1, 30), elements=st.integers(-50, 50).map(float) | st.just(math.nan))


def plain_time_attention(layer, x, dependency):
    """Equations 6 to 8 of the Timer-XL paper, one pair of tokens at a time."""
    variables, tokens, width = x.shape
    size = width // layer.heads
    q, k, v = layer.project(x).view(variables, tokens, 3, layer.heads, size).unbind(2)

    def rotary(distance):
        matrix = torch.eye(size)
        for r in range(size // 4):
            angle = distance * 10_000 ** (-2 * r / (size / 2))
            turn = [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
            matrix[2 * r : 2 * r + 2, 2 * r : 2 * r + 2] = torch.tensor(turn)
        return matrix

    outputs = []
    for m, i, head in itertools.product(range(variables), range(tokens), range(layer.heads)):
        keys = [(n, j) for n in range(variables) for j in range(i + 1) if dependency[m][n]]
        other = 0.7  # the paper's v; its u is this much above the learnt difference
        bias = [other + layer.same_variable[head, 0, 0] * (m == n) for n, _ in keys]
        scores = [q[m, i, head] @ rotary(i - j) @ k[n, j, head] + b for (n, j), b in zip(keys, bias, strict=True)]
        outputs.append((torch.stack(scores) / size**0.5).softmax(0) @ torch.stack([v[n, j, head] for n, j in keys]))
    return layer.merge(torch.stack(outputs).view(x.shape))


@pytest.mark.parametrize("dependency", [[[1]], [[1, 1, 1]] * 3, [[1, 1, 1], [0, 1, 0], [0, 0, 1]]])
def test_time_attention_in_values_and_gradients(dependency):
    torch.manual_seed(0)
    layer, x = TimeAttention(32, 2), torch.randn(len(dependency), 5, 32, requires_grad=True)
    mask = time_mask(torch.tensor(dependency).bool(), 5) if len(dependency) > 1 else None
    fused, plain = (
        layer(x[None], mask, torch.zeros(1, len(x), 5, dtype=torch.bool))[0],
        plain_time_attention(layer, x, dependency),
    )
    torch.testing.assert_close(fused, plain)
    inputs = [x, *layer.parameters()]
    ours, theirs = (torch.autograd.grad(y.square().sum(), inputs, materialize_grads=True) for y in (fused, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@given(series, st.integers(1, 9))
def test_history_summaries_match_pandas(values, width):
    x, column, steps = torch.tensor(values), pd.Series(values), np.arange(len(values))
    np.testing.assert_allclose(carried_forward(x), column.ffill())
    np.testing.assert_allclose(trailing_means(x, (width,), torch.tensor(steps))[0], column.rolling(width, 1).mean())
    expected = column.groupby(steps % width).transform(lambda phase: phase.expanding().mean())
    np.testing.assert_allclose(seasonal_mean(x, width), expected)


@given(arrays(np.float32, (4, 5), elements=st.floats(-1e6, 1e6, width=32)), st.integers(0, 4))
def test_ordered_quantiles_never_cross_and_keep_the_median(raw, median):
    levels = [0.5 + (slot - median) / 10 for slot in range(5)]
    quantiles = ordered(torch.tensor(raw), levels)
    assert (quantiles.diff() >= 0).all()
    assert quantiles[:, median].tolist() == raw[:, median].tolist()


@pytest.mark.parametrize(("kind", "best"), [("mse", 1.0), ("mae", math.log(2)), ("quantile", math.log(2))])
def test_each_loss_finds_its_statistic_of_an_exponential(kind, best):
    sample, levels = -torch.log(1 - (torch.arange(2000) + 0.5) / 2000), [0.1, 0.5, 0.9]
    raw = torch.zeros(3, requires_grad=True)
    optimiser = torch.optim.Rprop([raw])
    for _ in range(200):
        optimiser.zero_grad()
        step_loss(raw.expand(2000, 3), sample, torch.ones(1), levels, kind).mean().backward()
        optimiser.step()
    assert ordered(raw, levels).tolist() == pytest.approx([-math.log(0.9), best, math.log(10)], abs=0.02)


def test_dropout_keeps_the_mean_and_rests_in_evaluation():
    layer, x = Dropout(0.3), torch.ones(100_000)
    layer.generator = torch.Generator().manual_seed(0)
    dropped = layer(x)
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.3, 1), abs=0.01)
    assert layer.eval()(x) is x
