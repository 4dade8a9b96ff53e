"""Scores of forecasts against the truth. What is undefined at a point is left out, and counted.

Every metric is a ratio of sums over points, so one pass serves every grouping. docs/backtests.md has the formulas.

Axes: O origins, H steps ahead, N targets.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel, in_blocks
from longcast.model.forecast import Forecast

Points = Iterator[tuple[str, np.ndarray]]  # named [O, H, N] arrays, one at a time to spare memory
TURN_SIZE, TURN_WITHIN = 2.0, 1  # in mean changes from step to step; in steps


class Truth(NamedTuple):
    """What happened, and what the history up to each origin offers to measure errors by."""

    actual: np.ndarray  # [O, H, N] NaN where there is none
    last: np.ndarray  # [O, 1, N] the reading at the origin
    step_change: np.ndarray  # [O, 1, N] the mean absolute change over one step
    season_change: np.ndarray  # [O, 1, N] the same over one season

    @classmethod
    def of(cls, panel: Panel, origins: Origins, horizon: int, season: int) -> Self:
        last = panel.targets[panel.offsets[origins.series] + origins.step]
        changes = (_mean_change(panel, origins, lag)[:, None] for lag in (1, season))
        return cls(panel.after(origins, horizon), last[:, None], *changes)


def pinball(actual: np.ndarray, values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """The quantile loss at each point, averaged over the levels, which are the last axis of `values`."""
    misses = actual[..., None] - values
    return np.maximum(misses * levels, misses * np.subtract(levels, 1)).mean(-1)


def points(truth: Truth, forecast: Forecast) -> Points:
    actual, median, levels = truth.actual, forecast.median, forecast.quantiles or (0.5,)
    present, error, size = ~np.isnan(actual), np.abs(median - actual), np.abs(actual)
    yield from {"points": present, "missing": ~present & ~np.isnan(median), "size": size, "absolute": error}.items()
    yield "squared", (forecast.means - actual if forecast.learnt_mean else error) ** 2
    yield "signed", median - actual
    for name, unit in (("mape", size), ("smape", (size + np.abs(median)) / 2), ("mase", truth.season_change)):
        yield name, error / np.where(unit > 0, unit, np.nan)
        yield f"{name}_excluded", present & ~(unit > 0)
    quantiles = [forecast.values[..., forecast.levels.index(level)] for level in levels]
    for level, quantile in zip(levels, quantiles, strict=True):
        yield f"q{level}_risk", pinball(actual, quantile[..., None], [level])
    yield "bounded", present & (len(levels) > 1)
    yield "inside", (quantiles[0] <= actual) & (actual <= quantiles[-1])
    yield "width", (quantiles[-1] - quantiles[0]) * present
    yield "from_truth", error * ~np.isnan(truth.last)
    yield "from_last", np.abs(median - truth.last) * present
    yield from turns(truth, median, TURN_SIZE * truth.step_change, TURN_WITHIN)


def turns(truth: Truth, median: np.ndarray, threshold: np.ndarray | float, within: int) -> Points:
    """A turn is a change of more than `threshold` in one step. A hit has one of its sign `within` so many steps."""
    real, called = (np.diff(path, axis=1, prepend=truth.last) for path in (truth.actual, median))
    called[np.isnan(real)] = np.nan
    both = [np.stack([change > threshold, change < -threshold]) for change in (real, called)]
    for name, own, other in zip(("real", "called"), both, both[::-1], strict=True):
        near = other.copy()
        for shift in range(1, min(within, median.shape[1]) + 1):
            near[:, :, shift:] |= other[:, :, :-shift]
            near[:, :, :-shift] |= other[:, :, shift:]
        yield f"{name}_turns", own[0] | own[1]
        yield f"{name}_hits", own[0] & near[0] | own[1] & near[1]


def scores(sums: pd.DataFrame) -> pd.DataFrame:
    """The metrics of each row of summed `points`."""

    def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
        return top / bottom.where(bottom > 0)

    count, size, risks = sums["points"], sums["size"], sums.filter(like="_risk")
    relative = {name: ratio(sums[name], count - sums[f"{name}_excluded"]) for name in ("mape", "smape", "mase")}
    metrics = {
        "mae": ratio(sums["absolute"], count),
        "mse": ratio(sums["squared"], count),
        "rmse": ratio(sums["squared"], count) ** 0.5,
        "bias": ratio(sums["signed"], count),
        "wape": ratio(sums["absolute"], size),
        **relative,
        "quantile_loss": ratio(risks.mean(axis=1), count),
        "wql": ratio(2 * risks.mean(axis=1), size),
        **{name: ratio(2 * loss, size) for name, loss in risks.items()},
        "coverage": ratio(sums["inside"], sums["bounded"]),
        "width": ratio(sums["width"], sums["bounded"]),
        "turn_precision": ratio(sums["called_hits"], sums["called_turns"]),
        "turn_recall": ratio(sums["real_hits"], sums["real_turns"]),
        "trailing": ratio(sums["from_truth"], sums["from_truth"] + sums["from_last"]),
    }
    counts = sums[["points", "missing", *(f"{name}_excluded" for name in relative)]].astype(int)
    return pd.DataFrame(metrics).join(counts)


def _mean_change(panel: Panel, origins: Origins, lag: int) -> np.ndarray:
    """`[O, N]`: the mean absolute change over `lag` steps, in all of a series up to the origin."""
    # Sums between one origin and the next, and only then running ones, which must start afresh with each series.
    edges, place = np.unique(
        np.append(panel.offsets[origins.series] + origins.step + 1, panel.offsets), return_inverse=True
    )
    sums = np.zeros((len(edges), 2, panel.targets.shape[1]))  # over the rows that end at each edge
    for rows, _, step in in_blocks(np.diff(panel.offsets)):
        first, last = np.searchsorted(edges, [rows.start, rows.stop - 1], side="right")
        starts = np.maximum(edges[first - 1 : last] - rows.start, 0)
        for target, column in enumerate(panel.targets.T):
            change = np.abs(column[rows] - column[np.maximum(np.arange(rows.start, rows.stop) - lag, 0)])
            counted = (step >= lag) & ~np.isnan(change)
            sums[first : last + 1, 0, target] += np.add.reduceat(np.where(counted, change, 0), starts)
            sums[first : last + 1, 1, target] += np.add.reduceat(counted, starts, dtype=float)
    running = pd.DataFrame(sums.reshape(len(edges), -1)).groupby(np.searchsorted(panel.offsets, edges)).cumsum()
    total, count = np.hsplit(running.to_numpy()[place[: len(origins.step)]], 2)
    return total / np.where(count > 0, count, np.nan)
