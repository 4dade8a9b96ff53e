"""Each layer against a plain transcription of its formula."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from longcast.layers.dropout import Dropout
from longcast.layers.history import Trailing, carried_forward, seasonal_mean
from longcast.layers.quantiles import ordered
from longcast.training.losses import step_loss

series = arrays(float, st.integers(1, 30), elements=st.integers(-50, 50).map(float) | st.just(math.nan))


@given(series, st.integers(1, 9))
def test_history_summaries_match_pandas(values, width):
    x, column, steps = torch.tensor(values), pd.Series(values), np.arange(len(values))
    np.testing.assert_allclose(carried_forward(x), column.ffill())
    np.testing.assert_allclose(Trailing(x).means((width,), torch.tensor(steps))[0], column.rolling(width, 1).mean())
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
