"""The held-out forecasts on which intervals are calibrated and models are compared.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from longcast.data.panel import Origins, Panel, spread_out
from longcast.data.problem import Problem
from longcast.data.timeline import Timeline
from longcast.output.bounds import Floor

FEWEST_DATES = 8  # where not every series can have so many, fewer series are held out


@dataclass(frozen=True)
class Holdout:
    """Origins after the training data, and what followed them, in the units that a predictor sees."""

    origins: Origins
    levels: tuple[float, ...]
    actual: np.ndarray  # [O, H, N] NaN where there is no label, or its weight is zero
    weight: np.ndarray  # [O, H, N] makes errors of all series and targets comparable; zero where there is no label
    floor: np.ndarray  # [O, 1, N]
    horizons: float  # how many forecasts would cover the same steps without overlap: the evidence that there is
    gap: int = 0  # the first steps, which have no labels since nobody wants them
    issued: bool = False  # whether the known inputs are forecasts themselves, whose errors no model knows of

    @classmethod
    def of(cls, panel: Panel, train_ends: np.ndarray, problem: Problem, most: int, floor: Floor) -> Self:
        """Up to `most` origins whose targets all lie after the training data, on dates that the series share."""
        first = np.maximum(train_ends, 1) - 1
        held = np.maximum(panel.ends - 1 - first, 0)
        # Where little is held out, forecasts that run past the end still say something of their first steps.
        counts = np.maximum(held - problem.horizon + 1, (np.maximum(held - problem.gap, held > 0) + 1) // 2)
        origins = _on_shared_dates(panel.timeline, first, counts, most)
        actual = panel.after(origins, problem.horizon)
        actual[:, : problem.gap] = np.nan

        # As in training, half the weight treats all series alike and half follows their size.
        count, _, deviation = panel.moments(train_ends)
        typical = np.where(problem.deviation, problem.deviation, 1)
        deviation = np.maximum(np.where(deviation > 0, deviation, typical), 0.05 * typical)
        size = (deviation * count).sum(0) / np.maximum(count.sum(0), 1) + 1e-300
        weight = ~np.isnan(actual) * (0.5 / deviation + 0.5 / size)[origins.series, None]
        if panel.weights is not None:
            weight = weight * np.nan_to_num(panel.after(origins, problem.horizon, panel.weights[:, None]))
        lowest = floor.at(panel, origins, problem.lookback).numpy()[:, None]
        horizons = min(np.maximum(held - problem.gap, 0).sum() / (problem.horizon - problem.gap), len(actual))
        actual = np.where(weight > 0, actual, np.nan)
        return cls(origins, problem.levels, actual, weight, lowest, horizons, problem.gap, bool(panel.issues))

    @property
    def evidence(self) -> float:
        """The horizons, counted for less where they are of many series, which share their dates and so their luck."""
        return self.horizons / math.sqrt(len(np.unique(self.origins.series)))

    def take(self, which: np.ndarray) -> Self:
        by_origin = {name: getattr(self, name)[which] for name in ("actual", "weight", "floor")}
        return replace(self, origins=self.origins.take(which), **by_origin)

    def median(self, forecast: np.ndarray) -> np.ndarray:
        """`[O, H, N]` as it would be published, from `[O, H, N, Q]`."""
        return np.maximum(forecast[..., self.levels.index(0.5)], self.floor)

    def absolute_error(self, forecast: np.ndarray) -> float:
        """The weighted sum, for the median of `[O, H, N, Q]` forecasts."""
        return float(np.nansum(np.abs(self.actual - self.median(forecast)) * self.weight))


def _on_shared_dates(timeline: Timeline, first: np.ndarray, counts: np.ndarray, most: int) -> Origins:
    """Up to `most` of the `counts` steps of each series from `first`. In order, and always the same.

    Whole dates are drawn, so that the errors also show which series err together.
    """
    usable = np.flatnonzero(counts)
    if len(usable) <= 1 or counts.sum() <= most:
        return Origins.among(first, counts, most)
    random = np.random.default_rng(0)
    room = max(int(most / min(FEWEST_DATES, counts[usable].mean())), 1)
    series = np.sort(random.choice(usable, min(room, len(usable)), replace=False))
    run, place = spread_out(counts[series])
    offered = Origins(series[run], first[series[run]] + place)
    _, date, sizes = np.unique(timeline.instants(*offered), return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    return offered.take(np.isin(date, order[np.cumsum(sizes[order]) <= most]))
