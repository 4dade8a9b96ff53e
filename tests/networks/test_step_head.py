"""The step head and its lag features against their formulas, one number at a time."""

import math
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from longcast.data.problem import Problem
from longcast.networks.timer_xl.head import StepHead
from longcast.networks.timer_xl.lags import LagFeatures

L, H, D = 60, 9, 8
ENDS = torch.tensor([2, 31, 59])  # the first token has less history than a season
LEADS = torch.tensor([[1, 5, 9], [2, 4, 8], [1, 7, 9]])
PLACES = [(b, n, token, step) for b in range(2) for n in range(2) for token in range(3) for step in range(3)]
# The seasons; how many earlier ones of each are read; and the short and the long stretch.
CASES = {"no season": ({}, (3, 12)), "two seasons": ({4: 7, 12: 4}, (3, 6)), "a long season": ({24: 3}, (4, 24))}


def problem(seasons):
    sizes = {"horizon": H, "lookback": L, "levels": (0.1, 0.5, 0.9), "values": 99, "longest": 99}
    inputs = {"known": (0, 0), "observed": (0,), "static": (), "cycles": ("week",)}
    return Problem(seasons=tuple(seasons)[::-1], deviation=(1, 1), variation=(1, 1), **sizes, **inputs)


@pytest.fixture
def batch():
    torch.manual_seed(0)

    def with_gaps(*shape):
        return torch.randn(shape).masked_fill(torch.rand(shape) < 0.2, torch.nan)

    return SimpleNamespace(
        past=with_gaps(2, 2, L),
        level=torch.randn(2, 2, 3),
        spread=torch.rand(2, 2, 3) + 0.2,
        known=with_gaps(2, L + H, 2),
        observed=with_gaps(2, L, 1),
        calendar=torch.rand(2, L + H, 1),
    )


def series(values):
    values = values.tolist()
    return lambda step: values[step] if step >= 0 else math.nan


def mean_at(x, steps):
    readings = [x(step) for step in steps if not math.isnan(x(step))]
    return fmean(readings) if readings else math.nan


def mean(x, t, width):
    return mean_at(x, range(t - width + 1, t + 1))


def usual(x, a, season):
    return mean_at(x, range(a, -1, -season))


def change(x, lag):
    return lambda step: abs(x(step) - x(step - lag))


def surprise(x, season):
    return lambda step: x(step) - usual(x, step - season, season)


def latest(x, t):
    return next((x(step) for step in range(t, -1, -1) if not math.isnan(x(step))), math.nan)


def plain(batch, place, repeats, stretches):
    """The lags, the flags of missing readings and the volatilities of one step ahead."""
    b, n, token, step = place
    t, h, long = int(ENDS[token]), int(LEADS[token, step]), stretches[1]
    y, level, spread = series(batch.past[b, n]), float(batch.level[b, n, token]), float(batch.spread[b, n, token])
    s = t + h
    matches = {p: next(a for a in range(s, -99, -p) if a <= t) for p in repeats}

    lags = [latest(y, t) - level, *(mean(y, t, w) - level for w in stretches)]
    lags += [latest(y, t) - latest(y, t - back) for back in (1, 2, h)]
    lags += [mean(y, t, long) - mean(y, t - h, long)]
    for p, a in matches.items():
        k, like_s = s - a, [*range(a, a - repeats[p] * p, -p), a - 1, min(a + 1, t)]
        lags += [usual(y, a, p) - level, *(y(other) - usual(y, a, p) for other in like_s)]
        lags += [y(t) - y(t - k), *(mean(y, t, w) - mean(y, t - k, w) for w in stretches)]
        lags += [surprise(y, p)(t), mean(surprise(y, p), t, long)]
    lags = [lag / spread for lag in lags]
    for x in map(series, batch.known[b].T):
        others = [x(t), x(s - 1), *map(x, matches.values()), *(mean(x, s, w) for w in stretches)]
        others += [usual(x, a, p) for p, a in matches.items()]
        lags += [x(s), *(x(s) - other for other in others)]
    for x in map(series, batch.observed[b].T):
        lags += [x(t), *(x(t) - mean(x, t, w) for w in stretches), x(s - H)]

    missing = [float(math.isnan(y(a))) for a in (t, *matches.values())]
    volatility = [mean(change(y, lag), t, w) / spread for lag in (1, *repeats) for w in (long, 7 * long)]
    return tuple(map(torch.tensor, (lags, missing, volatility)))


@pytest.mark.parametrize(("repeats", "stretches"), CASES.values(), ids=CASES)
def test_lag_features_and_their_counts(batch, repeats, stretches):
    features = LagFeatures(problem(repeats), H)
    pieces, *others = features(batch, ENDS[:, None], LEADS)
    grid = (-1, 3, 3, 2, 2)
    found = [torch.cat([piece.expand(grid) for piece in pieces]), *(x.expand(grid) for x in others)]
    assert features.counts(n_known=2, n_observed=1) == tuple(map(len, found))
    for b, n, token, step in PLACES:
        expected = plain(batch, (b, n, token, step), repeats, stretches)
        ours = tuple(x[:, token, step, n, b] for x in found)
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4, equal_nan=True)


def test_the_head_is_its_formula(batch):
    repeats, stretches = CASES["two seasons"]
    head = StepHead(problem(repeats), H, D, dropout=0.1, noise=0.3, n_known=2, n_observed=1).eval()
    for weight in head.parameters():  # most start at zero
        torch.nn.init.normal_(weight, std=0.3)
    states, context = torch.randn(2, 2, 3, D), torch.randn(2, 2, 1, D)
    found = head(states, context, batch, ENDS, LEADS)

    for b, n, token, step in PLACES:
        lags, missing, volatility = plain(batch, (b, n, token, step), repeats, stretches)
        f, z, h = lags.nan_to_num(), states[b, n, token], int(LEADS[token, step])
        angles = 2 * math.pi * batch.calendar[b, ENDS[token] + h] * torch.arange(1, 4)
        lead = [h / H, math.cos(math.pi * h / H), math.log(h) / 3, 1 / h, math.exp(-h / 4), math.exp(-h / 16)]
        of_step = torch.cat([f.clamp(-6, 6), missing, angles.sin(), angles.cos(), torch.tensor(lead)])
        of_token = torch.cat([z + context[b, n, 0], (volatility.nan_to_num(0.5) + 0.003).log() / 2 + 0.5])
        g = F.silu(head.from_step(of_step) + head.from_token(of_token))
        e = g + F.silu(head.mix(g))
        median = 0.1 * head.weigh(e) @ f + 0.3 * head.direct.weight[h - 1] @ z
        expected = head.quantiles(e) + median * torch.tensor([0, 1, 0])
        torch.testing.assert_close(found[b, n, token, step], expected, atol=1e-3, rtol=1e-4)
