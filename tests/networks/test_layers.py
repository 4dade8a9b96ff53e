"""Each layer against a plain transcription of its formula."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from longcast.data.problem import Problem
from longcast.layers import linear
from longcast.layers.dropout import Dropout
from longcast.layers.history import Trailing, carried_forward, seasonal_mean
from longcast.layers.linear import FastLinear
from longcast.layers.quantiles import ordered
from longcast.networks.family.effects import Effects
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


@pytest.mark.parametrize(("kind", "mean"), [("mse", [1.0]), ("mae", []), ("quantile", [])])
def test_each_loss_finds_its_statistics_of_an_exponential(kind, mean):
    sample, levels = -torch.log(1 - (torch.arange(2000) + 0.5) / 2000), [0.1, 0.5, 0.9]
    raw = torch.zeros(3 + len(mean), requires_grad=True)
    optimiser = torch.optim.Rprop([raw])
    for _ in range(200):
        optimiser.zero_grad()
        step_loss(raw.expand(2000, -1), sample, torch.ones(1), levels, kind).mean().backward()
        optimiser.step()
    quantiles = [-math.log(1 - level) for level in levels]
    assert ordered(raw, levels).tolist() == pytest.approx(quantiles + mean, abs=0.02)


def test_dropout_keeps_the_mean_and_rests_in_evaluation():
    layer, x = Dropout(0.3), torch.ones(100_000)
    layer.generator = torch.Generator().manual_seed(0)
    dropped = layer(x)
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.3, 1), abs=0.01)
    assert layer.eval()(x) is x


@pytest.fixture(params=["present", "absent", "changed"])
def onednn(request, monkeypatch):
    """torch's private operator as it is now, and as a later release may leave it."""
    others = {"absent": SimpleNamespace(), "changed": SimpleNamespace(_linear_pointwise=lambda x, w, *_: x @ w.T)}
    if request.param in others:
        monkeypatch.setattr(torch.ops, "mkldnn", others[request.param])
    linear._has_onednn.cache_clear()
    yield
    linear._has_onednn.cache_clear()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_the_probe_finds_onednn_where_torch_has_it():
    assert linear._has_onednn()


@pytest.mark.usefixtures("onednn")
@pytest.mark.parametrize("shape", [(3, 8), (32, 7, 128), (9, 200, 64)], ids=["small", "wide", "tall"])
@pytest.mark.parametrize("bias", [True, False])
def test_each_route_of_a_linear_layer_is_the_product(shape, bias):
    torch.manual_seed(0)
    layer, x = FastLinear(shape[-1], 160, bias=bias), torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])
    given, pull = [x.requires_grad_(), *layer.parameters()], torch.randn(*shape[:-1], 160)
    expected = x.double() @ layer.weight.double().T + (layer.bias if bias else 0)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), expected.float())
    gradients = (torch.autograd.grad(y, given, pull) for y in (layer(x), expected.float()))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("targets", [1, 3, 40])
@pytest.mark.parametrize("alike", [True, False], ids=["same dates", "other dates"])
def test_the_calendar_s_effect_is_each_target_s_own(targets, alike):
    torch.manual_seed(0)
    sizes = {"horizon": 2, "lookback": 6, "levels": [0.5], "values": 9, "longest": 9, "seasons": (), "cycles": ["week"]}
    nothing = dict.fromkeys(["known", "observed", "static"], ())
    layer = Effects(Problem(deviation=[1] * targets, variation=[1] * targets, **sizes, **nothing), 4)
    torch.nn.init.normal_(layer.weights)
    calendar, target = torch.rand(1 if alike else 5, 8, 1).expand(5, -1, -1), torch.randint(targets, (5, 1))
    angles = 2 * math.pi * calendar * torch.arange(1, 4)
    hidden = torch.nn.functional.silu(layer.hidden(torch.cat([angles.sin(), angles.cos()], -1)))
    plain = (hidden * (layer.weights[0] + layer.weights[1 + target[:, 0]])).sum(-1)[:, None]
    with torch.no_grad():
        found = layer(SimpleNamespace(past=torch.ones(5, 1, 6), target=target, calendar=calendar), None)
    torch.testing.assert_close(found, plain - plain[..., :6].mean(-1, keepdim=True))
