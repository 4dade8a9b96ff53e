"""Several models in one table, with the doubt that a short test leaves."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.outside import on_windows_of
from longcast.tables import Table

RESAMPLES, INTERVAL = 1000, (0.025, 0.975)
Entry = Backtest | Table


def compare(backtests: Mapping[str, Entry] | Sequence[Entry]) -> pd.DataFrame:
    """A row for each backtest, best first, and for seasonal naive: `model`, `relative_loss` and every metric.

    Beside a backtest, an entry may be anyone's forecasts as a table: the ids, the time and `forecast`, and optionally
    `cutoff`, `target` and levels such as `q0.9`. All are scored on the points and the levels that all of them have.

    `relative_loss` is the quantile loss over seasonal naive's. `low` and `high` bound its 95% bootstrap interval.
    `chance_best` is the share of the resamples in which the model had the lowest loss.
    """
    entries = list(
        backtests.items() if isinstance(backtests, Mapping) else ((entry_name(own), own) for own in backtests)
    )
    ours = [entry for _, entry in entries if isinstance(entry, Backtest)]
    if not ours or not all(_alike(ours[0], backtest) for backtest in ours):
        raise LongcastError(
            "Give one backtest or more, all with the same table, targets, horizon, quantiles, windows and stride."
        )
    names = [name for name, _ in entries]
    whole = [own if isinstance(own, Backtest) else on_windows_of(ours[0], own, name) for name, own in entries]
    # Seasonal naive comes from the first of our own, which has all the levels.
    *whole, baseline = _on_common_points([*whole, ours[0]])
    shared = tuple(level for level in baseline.quantiles if all(level in own.quantiles for own in whole))
    *fair, first = (own if own.quantiles == shared else replace(own, quantiles=shared) for own in (*whole, baseline))
    losses = np.stack([*(backtest.losses() for backtest in fair), first.losses(baseline=True)])
    resampled = _resampled(first, losses)
    with np.errstate(invalid="ignore", divide="ignore"):  # seasonal naive may be perfect
        relative, (low, high) = losses.sum(1) / losses[-1].sum(), np.quantile(resampled / resampled[-1], INTERVAL, 1)
    best = resampled == resampled.min(0)
    doubt = {"low": low, "high": high, "chance_best": (best / best.sum(0)).mean(1)}
    table = pd.DataFrame({"model": [*names, "seasonal naive"], "relative_loss": relative})
    table = table.join(pd.DataFrame(doubt) * (1 if np.ptp(resampled, axis=1).any() else np.nan))
    metrics = pd.DataFrame([*(backtest.metrics for backtest in whole), baseline.baseline])
    overall = ["quantile_loss", "wql"]
    metrics[overall] = pd.DataFrame([*(backtest.metrics for backtest in fair), first.baseline])[overall]
    return table.join(metrics).sort_values("quantile_loss", kind="stable", ignore_index=True)


def entry_name(entry: Entry) -> str:
    if isinstance(entry, Backtest):
        return entry.model
    return Path(entry).stem if isinstance(entry, str | os.PathLike) else "table"


def _on_common_points(backtests: list[Backtest]) -> list[Backtest]:
    """Without the points for which any of them has no forecast."""
    actual, (series, step) = backtests[0].truth.actual, backtests[0].origins
    absent = np.zeros(actual.shape, bool)
    for backtest in backtests:
        if not (lacking := np.isnan(backtest.median) & ~np.isnan(actual)).any():
            continue
        absent |= lacking
        timeline, (origin, lead, _) = backtest.panel.timeline, np.argwhere(lacking)[0]
        count = np.count_nonzero(~np.isnan(actual))
        lack = (
            f"{backtest.model!r} has no forecast for {lacking.sum():,} of the {count:,} points, such as "
            f"{timeline.name(series[origin])} at {timeline.when(series[origin], step[origin] + lead + 1)} from the "
            f"cutoff {timeline.when(series[origin], step[origin])}"
        )
        if absent.sum() == count:
            raise LongcastError(f"Nothing is left to compare: {lack}. Check its ids, times and cutoffs.")
        warnings.warn(f"{lack}. Every model is scored without them.", LongcastWarning, stacklevel=3)
    if not absent.any():
        return backtests
    return [replace(own, truth=own.truth._replace(actual=np.where(absent, np.nan, actual))) for own in backtests]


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
