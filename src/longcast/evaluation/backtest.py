"""Forecasts from origins in the past, beside what then happened."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.data.rows import Timeline
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.metrics import scores, totals
from longcast.fitted import Fitted
from longcast.forecast import Forecast
from longcast.predictors.naive import SeasonalNaive
from longcast.predictors.registry import make_predictor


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


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Backtest(Forecast):
    """A forecast whose table also has `actual`. All scores are in the targets' own units."""

    seasonal_naive: Forecast
    refitted: bool = (
        False  # whether a copy of the model, fitted on the data before the first cutoff, made the forecasts
    )

    @classmethod
    def of(cls, fitted: Fitted, panel: Panel, origins: Origins, horizon: int) -> Self:
        naive = replace(fitted, predictor=make_predictor(SeasonalNaive(), fitted.problem))
        forecast = fitted.forecast(panel, origins, horizon)
        return cls(**vars(forecast), seasonal_naive=naive.forecast(panel, origins, horizon))

    @cached_property
    def actual(self) -> np.ndarray:
        """`[origin, step ahead, target]`, and NaN past the end of a series."""
        series, step = self.origins
        steps = step[:, None] + np.arange(1, self.values.shape[1] + 1)
        actual = self.panel.targets.take(self.panel.offsets[series, None] + steps, axis=0, mode="clip")
        return np.where((steps < self.panel.ends[series, None])[..., None], actual, np.nan)

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self._overall(self)

    @cached_property
    def baseline(self) -> dict[str, float]:
        """The same metrics for seasonal naive."""
        return self._overall(self.seasonal_naive)

    def by_target(self, *, baseline: bool = False) -> pd.DataFrame:
        """The metrics of each target, for targets whose units differ."""
        sums = {
            name: total.sum(0) for name, total in totals(self.actual, self.seasonal_naive if baseline else self).items()
        }
        return scores(pd.DataFrame(sums, pd.Index(self.targets, name="target")))

    def by_series(self, *, baseline: bool = False) -> pd.DataFrame:
        """The ids, `target` and the metrics of each series and target, indexed by the series' place in sorted order."""
        series, first = np.unique(self.origins.series, return_index=True)
        sums = totals(self.actual, self.seasonal_naive if baseline else self)
        table = scores(pd.DataFrame({name: np.add.reduceat(total, first).ravel() for name, total in sums.items()}))
        keys = self.panel.timeline.keys.take(series.repeat(len(self.targets)))
        return pd.concat([keys.assign(target=np.tile(self.targets, len(series))), table.set_axis(keys.index)], axis=1)

    def __repr__(self) -> str:
        table = pd.DataFrame([self.metrics, self.baseline], ["model", "seasonal naive"])
        return table.to_string(float_format="{:.4g}".format)

    def _overall(self, forecast: Forecast) -> dict[str, float]:
        sums = {name: [total.sum()] for name, total in totals(self.actual, forecast).items()}
        return scores(pd.DataFrame(sums)).to_dict("records")[0]

    def _extra_columns(self) -> dict[str, np.ndarray]:
        return {"actual": self.actual}
