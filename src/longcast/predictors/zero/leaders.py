"""Observed inputs and other targets that move some steps before a target does. Until then, they are known inputs.

Axes: B windows, N targets, V targets and then observed inputs, L steps of history, H steps ahead, K leaders.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.windows import Window
from longcast.layers.inputs import as_flags
from longcast.networks.zero.loss import standardised

MOST_LEADERS, MOST_LAG, MOST_SERIES, MOST_STEPS, MOST_VALUES, MOST_FLAGS = 3, 64, 32, 4096, 2**20, 6
MOST_VARIABLES = 256  # the search takes their square
OWN_LAGS = 4
LEAST_CORRELATION, LEAST_SCORE = 0.4, 6.0  # of the two's surprises; and the same in standard errors


def find_leaders(panel: Panel, ends: np.ndarray, problem: Problem) -> np.ndarray:
    """`[N, K, 2]`: each leader's variable and lag, from the first `ends` steps. A lag of 0 stands for no leader."""
    targets = problem.targets
    variables = targets + as_flags(torch.zeros(len(problem.observed)), problem.observed, MOST_FLAGS).numel()
    if not 1 < variables <= MOST_VARIABLES:
        return np.zeros((targets, 0, 2), np.int64)
    steps = min(MOST_STEPS, MOST_VALUES // variables)
    longest = np.argsort(-ends, kind="stable")[: min(MOST_SERIES, max(steps // max(ends.max(), 1), 1))]
    parts = [_surprises(_variables(panel, series, ends[series], steps, problem), problem.seasons) for series in longest]
    surprises = np.concatenate([np.pad(part, ((MOST_LAG, 0), (0, 0))) for part in parts])

    sizes = np.sqrt(np.square(surprises).sum(0)) + 1e-9
    lags = range(min(MOST_LAG, problem.lookback - 1) + 1)
    products = [surprises[lag:, :targets].T @ surprises[: len(surprises) - lag] for lag in lags]
    strength = np.abs(np.stack(products, -1)) / np.outer(sizes[:targets], sizes)[..., None]
    # Two variables that move at the same step only echo each other at the next ones.
    counts = np.count_nonzero(surprises[:, :targets], axis=0)[:, None, None]
    strength *= (strength > strength[..., :1].clip(LEAST_CORRELATION)) & (strength * np.sqrt(counts) > LEAST_SCORE)

    flat = strength.reshape(targets, -1)
    best = np.argsort(-flat, axis=1, kind="stable")[:, : min(MOST_LEADERS, np.count_nonzero(flat, axis=1).max())]
    variable, lag = np.divmod(best, strength.shape[-1])
    return np.stack([variable, lag * (np.take_along_axis(flat, best, 1) > 0)], -1)


def led(window: Window, leaders: np.ndarray, problem: Problem, horizon: int) -> Tensor:
    """`[B, N, K, L + H]`: each leader, moved later by its lag, and NaN from where it is not yet known."""
    both = torch.cat([window.past, as_flags(window.observed, problem.observed, MOST_FLAGS).mT], 1)
    variable, lag = torch.from_numpy(leaders).to(both.device).unbind(-1)
    chosen = both[:, variable.flatten()].flatten(0, 1)
    centre, unit = standardised(chosen)
    chosen = F.pad((chosen - centre) / unit, (MOST_LAG, horizon), value=torch.nan).unflatten(0, (-1, *lag.shape))
    steps = torch.arange(both.shape[-1] + horizon, device=both.device) + MOST_LAG - lag[..., None]
    return chosen.gather(-1, steps.expand(len(both), -1, -1, -1)).masked_fill(lag[..., None] == 0, torch.nan).float()


def _variables(panel: Panel, series: int, end: int, steps: int, problem: Problem) -> np.ndarray:
    """`[step, V]`, of one series."""
    rows = slice(panel.offsets[series] + max(end - steps, 0), panel.offsets[series] + end)
    observed = as_flags(torch.from_numpy(np.array(panel.observed[rows])), problem.observed, MOST_FLAGS).numpy()
    values = np.concatenate([panel.targets[rows], observed], 1)
    return values if panel.weights is None else np.where(panel.weights[rows, None] > 0, values, np.nan)


def _surprises(values: np.ndarray, seasons: tuple[int, ...]) -> np.ndarray:
    """`[step, V]`: what each variable's own past does not foretell, tamed, and 0 where that is not known."""
    repeated = [season for season in seasons if 4 * season < len(values)]
    lags = [0, *range(1, OWN_LAGS + 1), *repeated, *(season + 1 for season in repeated)]
    padded, surprises = np.pad(values, ((max(lags), 0), (0, 0)), constant_values=np.nan), np.zeros(values.shape)
    for column, own in zip(padded.T, surprises.T, strict=True):
        shifted = np.stack([column[max(lags) - lag :][: len(values)] for lag in lags], 1)
        if (whole := ~np.isnan(shifted).any(1)).sum() < 4 * len(lags):
            continue
        rows = shifted[whole] - shifted[whole].mean(0)
        errors = rows[:, 0] - rows[:, 1:] @ np.linalg.lstsq(rows[:, 1:], rows[:, 0], rcond=None)[0]
        if (size := np.abs(errors).mean()) > 1e-9 * np.abs(rows).mean():
            own[whole] = np.clip(errors / size, -4, 4)
    return surprises
