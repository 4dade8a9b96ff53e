"""How series with like static inputs keep drifting away from the network's forecasts, learnt from its own errors.

Axes: B windows, O origins, N targets, H steps ahead, F columns, Q quantile levels.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.layers.inputs import as_flags
from longcast.networks.zero.model import LEVELS, MEDIAN
from longcast.predictors.zero.regression import regress

FEWEST_SERIES, MOST_SERIES, ORIGINS = 12, 256, 4


def learn_drift(panel: Panel, ends: np.ndarray, problem: Problem, forecast: Callable[[Origins], Tensor]) -> np.ndarray:
    """`[N, F]`, from forecasts that end within the first `ends` steps. It is empty where nothing was learnt."""
    horizon, nothing = problem.horizon, np.zeros((problem.targets, 0), np.float32)
    series = np.flatnonzero(ends > ORIGINS * horizon + 1)
    if not problem.static or len(series) < FEWEST_SERIES:
        return nothing
    series = series[:: len(series) * problem.targets // MOST_SERIES + 1]
    origins = Origins(series.repeat(ORIGINS), (ends[series, None] - 1 - horizon * np.arange(1, ORIGINS + 1)).ravel())
    trained, quantiles = replace(panel, ends=ends), forecast(origins).cpu()
    errors = (torch.from_numpy(trained.after(origins, horizon)) - quantiles[..., MEDIAN]) / _reach(quantiles, horizon)
    if panel.weights is not None:
        errors[torch.from_numpy(~(trained.after(origins, horizon, panel.weights[:, None]) > 0)).expand_as(errors)] = (
            np.nan
        )

    # Like series also share their luck on any one date. Only what both the newer and the older errors show will last.
    errors = errors.clamp(-3, 3).unflatten(0, (-1, 2, ORIGINS // 2)).nanmean((2, 3)).permute(1, 2, 0).flatten(0, 1)
    seen = (~errors.isnan()).float()[:, None]
    errors = (errors - errors.nanmean(1, keepdim=True)).nan_to_num().float()[:, None]
    x = _columns(torch.from_numpy(panel.static[series]), problem)
    usual = x.mean(0)
    x = (x - usual).T
    newer, older = regress(x.expand(len(errors), -1, -1), errors, seen, torch.eye(len(x)).double())[0][..., 0].chunk(2)
    first, second = newer @ x, older @ x
    agreement = 2 * (first * second).sum(1) / (first.square() + second.square()).sum(1).clamp(min=1e-9)
    drift = (newer + older) / 2 * (agreement * (agreement > 0.5))[:, None]
    if (drift @ x).abs().max() < 0.01:
        return nothing
    return torch.cat([drift[:, :-1], -drift @ usual[:, None]], 1).numpy()


def drifted(quantiles: Tensor, static: Tensor, drift: np.ndarray, problem: Problem) -> Tensor:
    """`[B, H, N, Q]`."""
    if not drift.size:
        return quantiles
    rates = _columns(static, problem) @ torch.from_numpy(drift).to(static.device).T
    return quantiles + (rates[:, None] * _reach(quantiles, problem.horizon))[..., None]


def _columns(static: Tensor, problem: Problem) -> Tensor:
    """`[B, F]`, with a constant last."""
    columns = as_flags(static, problem.static).nan_to_num().clamp(-4, 4).float()
    return torch.cat([columns, torch.ones_like(static[:, :1])], 1)


def _reach(quantiles: Tensor, horizon: int) -> Tensor:
    """`[B, H, N]`: the unit of a drift. In a walk's intervals, a steady one grows with the root of the steps ahead."""
    width = quantiles[..., LEVELS.index(0.9)] - quantiles[..., LEVELS.index(0.1)]
    lead = torch.arange(1, width.shape[1] + 1, device=width.device).clamp(max=horizon)
    return width * (lead / horizon).sqrt()[:, None]
