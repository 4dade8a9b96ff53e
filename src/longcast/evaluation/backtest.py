"""Forecasts from origins in the past, beside what then happened."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from longcast.data.panel import Origins
from longcast.data.rows import Timeline
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.metrics import score
from longcast.forecast import Forecast


def rolling_origins(
    timeline: Timeline, starts: np.ndarray, ends: np.ndarray, horizon: int, windows: int, stride: int
) -> Origins:
    """Up to `windows` origins for each series, the last of them one horizon before its end and none before `starts`."""
    counts = np.clip((ends - 1 - horizon - starts) // stride + 1, 0, windows)
    if counts.max() < windows:
        raise LongcastError(
            f"{windows:,} windows of {horizon} steps, {stride} apart, need {horizon + (windows - 1) * stride + 1:,} "
            f"steps, and the longest series has {max((ends - starts).max(), 0):,}. "
            "Ask for fewer windows or a shorter stride."
        )
    if (short := counts == 0).any():
        warnings.warn(
            f"{short.sum():,} series, such as {timeline.name(int(short.argmax()))}, have no more than {horizon} steps "
            "and so are not in the backtest.",
            LongcastWarning,
            stacklevel=3,
        )
    series = np.repeat(np.arange(len(ends)), counts)
    windows_after = np.cumsum(counts)[series] - 1 - np.arange(len(series))
    return Origins(series, ends[series] - 1 - horizon - windows_after * stride)


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Forecast):
    """A forecast whose table also has `actual`. All scores are in the targets' own units."""

    seasonal_naive: np.ndarray  # like `values`
    refitted: bool  # whether a fresh copy of the model, fitted on the data before the first cutoff, made the forecasts

    @cached_property
    def actual(self) -> np.ndarray:
        """`[origin, step ahead, target]`."""
        origin = self.panel.offsets[self.origins.series] + self.origins.step
        return self.panel.targets[origin[:, None] + np.arange(1, self.values.shape[1] + 1)]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return score(self.actual, self.values, self.levels, self.quantiles)

    @cached_property
    def baseline(self) -> dict[str, float]:
        """The same metrics for seasonal naive."""
        return score(self.actual, self.seasonal_naive, self.levels, self.quantiles)

    def by_target(self) -> pd.DataFrame:
        """The metrics of each target, for targets whose units differ."""
        scores = [
            score(self.actual[:, :, i], self.values[:, :, i], self.levels, self.quantiles)
            for i in range(len(self.targets))
        ]
        return pd.DataFrame(scores, pd.Index(self.targets, name="target"))

    def __repr__(self) -> str:
        return pd.DataFrame([self.metrics, self.baseline], ["model", "seasonal naive"]).to_string(
            float_format="{:.4g}".format
        )

    def _extra_columns(self) -> dict[str, np.ndarray]:
        return {"actual": self.actual}
