"""Several models in one table, with the doubt that a short test leaves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.evaluation.backtest import Backtest

RESAMPLES, INTERVAL = 1000, (0.025, 0.975)


def compare(backtests: Mapping[str, Backtest] | Sequence[Backtest]) -> pd.DataFrame:
    """A row for each backtest, best first, and for seasonal naive: `model`, `relative_loss` and every metric.

    `relative_loss` is the quantile loss over seasonal naive's. `low` and `high` bound its 95% bootstrap interval.
    `chance_best` is the share of the resamples in which the model had the lowest loss.
    """
    named = list(backtests.items() if isinstance(backtests, Mapping) else ((b.model, b) for b in backtests))
    if not named or not all(_alike(named[0][1], backtest) for _, backtest in named):
        raise LongcastError(
            "Give one backtest or more, all with the same table, targets, horizon, quantiles, windows and stride."
        )
    first = named[0][1]
    losses = np.stack([*(backtest.losses() for _, backtest in named), first.losses(baseline=True)])
    resampled = _resampled(first, losses)
    with np.errstate(invalid="ignore", divide="ignore"):  # seasonal naive may be perfect
        relative, (low, high) = losses.sum(1) / losses[-1].sum(), np.quantile(resampled / resampled[-1], INTERVAL, 1)
    best = resampled == resampled.min(0)
    doubt = {"low": low, "high": high, "chance_best": (best / best.sum(0)).mean(1)}
    table = pd.DataFrame({"model": [*(name for name, _ in named), "seasonal naive"], "relative_loss": relative})
    table = table.join(pd.DataFrame(doubt) * (1 if np.ptp(resampled, axis=1).any() else np.nan))
    table = table.join(pd.DataFrame([*(backtest.metrics for _, backtest in named), first.baseline]))
    return table.sort_values("quantile_loss", kind="stable", ignore_index=True)


def _alike(one: Backtest, other: Backtest) -> bool:
    return one.quantiles == other.quantiles and np.array_equal(one.truth.actual, other.truth.actual, equal_nan=True)


def _resampled(backtest: Backtest, losses: np.ndarray) -> np.ndarray:
    """`[model, resample]` totals. Series and stretches of time are both drawn, since errors cluster in both.

    Windows that overlap count as one stretch.
    """
    _, first, series, counts = np.unique(backtest.origins.series, True, True, True)
    step = backtest.origins.step
    _, stretch = np.unique((step[first + counts - 1][series] - step) // backtest.values.shape[1], return_inverse=True)
    cell, size = stretch * len(counts) + series, (stretch.max() + 1) * len(counts)
    cells = np.stack([np.bincount(cell, own, size).reshape(-1, len(counts)) for own in losses])
    random = np.random.default_rng(0)

    def times_drawn(size: int) -> np.ndarray:
        return np.bincount(random.integers(size, size=size), minlength=size)

    return np.stack([cells @ times_drawn(len(counts)) @ times_drawn(cells.shape[1]) for _ in range(RESAMPLES)], 1)
