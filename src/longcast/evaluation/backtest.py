"""Forecasts from origins in the past, beside what then happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.evaluation.metrics import TURN_SIZE, TURN_WITHIN, Truth, points, scores, turns
from longcast.ingest.left_out import in_both
from longcast.model import showing
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast, Join
from longcast.predictors.naive import NaivePredictor, SeasonalNaive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADLINE = ["mae", "rmse", "bias", "wape", "mase", "wql", "coverage", "width"]
FEWEST_FOR_STEPS = 5  # forecasts; with fewer, the error by step is too rough to draw
Sums = dict[str, np.ndarray]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Backtest(Forecast):
    """A forecast whose table also has `actual`. With `baseline=True`, a method scores seasonal naive instead."""

    model: str
    naive_values: np.ndarray
    truth: Truth
    refitted: bool = False  # whether fresh fits on the data before the cutoffs made the forecasts

    @classmethod
    def of(cls, fitted: Fitted, panel: Panel, origins: Origins, horizon: int, delay: int = 0) -> Self:
        """The `horizon` counts the model's gap too. Targets arrive `delay` steps late."""
        naive = NaivePredictor(
            SeasonalNaive(), SeasonalNaive().with_lookback(fitted.problem.replace(learns_mean=False))
        )
        plain = replace(fitted, predictor=naive, output=fitted.output.uncalibrated())
        baseline = plain.forecast(replace(panel, issues=None), origins, horizon, delay=delay)
        forecast = fitted.forecast(panel, origins, horizon, delay=delay)
        if fitted.reconciler:
            forecast = fitted.reconciler(forecast, delay)
        truth = Truth.of(panel, origins, horizon, naive.spec.block)
        backtest = cls(**vars(forecast), model=fitted.model.name, naive_values=baseline.values, truth=truth)
        backtest.hide((np.arange(horizon) < fitted.problem.gap)[:, None])
        return backtest

    def followed_by(self, later: Self) -> Self:
        """With the forecasts of a later fit. Paths keep to the first fit's errors, which precede every cutoff."""
        return replace(later.merged([self]), omitted=in_both(later.left_out, self.left_out), residuals=self.residuals)

    def hide(self, where: np.ndarray) -> None:
        """What has no forecast is not scored either."""
        super().hide(where)
        np.copyto(self.truth.actual, np.nan, where=where)
        np.copyto(self.naive_values, np.nan, where=where[..., None])

    @property
    def actual(self) -> np.ndarray:
        return self.truth.actual

    @property
    def seasonal_naive(self) -> Forecast:
        return Forecast(self.panel, self.origins, self.naive_values, self.targets, self.levels, self.quantiles)

    def of_baseline(self) -> Self:
        """The backtest of seasonal naive on the same windows, for its totals and peaks."""
        not_its_own: dict[str, Any] = {"margins": None, "residuals": None, "reporter": None, "learnt_mean": False}
        naive = self.seasonal_naive
        return replace(self, values=naive.values, mean=naive.means, model="seasonal naive", **not_its_own)

    def with_quantiles(self, quantiles: Sequence[float]) -> Self:
        naive = self.seasonal_naive.with_quantiles(quantiles)
        return replace(super().with_quantiles(quantiles), naive_values=naive.values)

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self._overall(baseline=False)

    @cached_property
    def baseline(self) -> dict[str, float]:
        """The same metrics for seasonal naive."""
        return self._overall(baseline=True)

    def by_target(self, *, baseline: bool = False) -> pd.DataFrame:
        """The metrics of each target, for targets whose units differ."""
        sums = {name: total.sum(0) for name, total in self._sums(baseline)[1].items()}
        return scores(pd.DataFrame(sums, pd.Index(self.targets, name="target")))

    def by_series(self, *, baseline: bool = False) -> pd.DataFrame:
        """The ids, `target` and the metrics of each series and target, indexed by the series' place in sorted order."""
        series, first = np.unique(self.origins.series, return_index=True)
        table = scores(pd.DataFrame({k: np.add.reduceat(v, first).ravel() for k, v in self._sums(baseline)[0].items()}))
        keys = self.panel.timeline.keys.take(series.repeat(len(self.targets)))
        return pd.concat([keys.assign(target=np.tile(self.targets, len(series))), table.set_axis(keys.index)], axis=1)

    def by_step(self, *, baseline: bool = False) -> pd.DataFrame:
        """`target`, `step` and the metrics of each target at each step ahead, counted from the cutoff."""
        index = pd.MultiIndex.from_product([self.targets, range(1, self.values.shape[1] + 1)], names=["target", "step"])
        sums = {name: total.T.ravel() for name, total in self._sums(baseline)[1].items()}
        table = scores(pd.DataFrame(sums, index)).reset_index()
        wanted = ~np.isnan(self.median).all(axis=(0, 2))
        return table[np.tile(wanted, len(self.targets))].reset_index(drop=True)

    def turning_points(self, threshold: float | None = None, within: int = TURN_WITHIN) -> dict[str, float]:
        """`precision`, `recall` and the count of real `turns`: changes of more than `threshold` in one step."""
        if not (threshold or 0) >= 0 or within < 0:
            raise LongcastError("Give threshold= and within= as 0 or more.")
        size = TURN_SIZE * self.truth.step_change if threshold is None else threshold
        real, found, called, right = (int(part.sum()) for _, part in turns(self.truth, self.median, size, within))
        return {"precision": right / (called or np.nan), "recall": found / (real or np.nan), "turns": real}

    def plot(
        self, path: PathLike | None = None, *, series: showing.Chosen = 6, history: int | None = None, ax: Any = None
    ) -> "Figure":
        """As for a forecast; and below, the first target's error and coverage by step beside seasonal naive's."""
        steps = self.steps_beside_baseline if len(self.values) >= FEWEST_FOR_STEPS else None
        return showing.picture(self, path, series, history, ax, steps)

    @property
    def steps_beside_baseline(self) -> dict[str, pd.DataFrame]:
        """The first target's metrics by step, under the name of what made the forecasts."""
        both = {"baseline: seasonal naive": self.by_step(baseline=True), self.model: self.by_step()}
        return {name: table[table["target"] == self.targets[0]] for name, table in both.items()}

    def losses(self, *, baseline: bool = False) -> np.ndarray:
        """`[origin]`: each forecast's summed quantile loss."""
        return np.mean([total.sum(1) for name, total in self._sums(baseline)[0].items() if name.endswith("_risk")], 0)

    def __repr__(self) -> str:
        table = pd.DataFrame([self.metrics, self.baseline], [self.model, "seasonal naive"])
        return table[HEADLINE].to_string(float_format="{:.4g}".format)

    def _repr_html_(self) -> str:
        both = {self.model: self.by_target(), "seasonal naive": self.by_target(baseline=True)}
        return showing.in_notebook(self, "Backtest", showing.side_by_side(both, HEADLINE))

    def _overall(self, *, baseline: bool) -> dict[str, float]:
        sums = {name: [total.sum()] for name, total in self._sums(baseline)[1].items()}
        return scores(pd.DataFrame(sums)).to_dict("records")[0]

    def _sums(self, baseline: bool) -> tuple[Sums, Sums]:
        return self._baseline_sums if baseline else self._own_sums

    @cached_property
    def _own_sums(self) -> tuple[Sums, Sums]:
        return _summed(self.truth, self)

    @cached_property
    def _baseline_sums(self) -> tuple[Sums, Sums]:
        return _summed(self.truth, self.seasonal_naive)

    def _joined(self, parts: Sequence[Self], joined: Join) -> dict[str, Any]:
        truth = Truth(*map(joined, zip(*(part.truth for part in parts), strict=True)))
        return super()._joined(parts, joined) | {
            "naive_values": joined([p.naive_values for p in parts]),
            "truth": truth,
        }


def _summed(truth: Truth, forecast: Forecast) -> tuple[Sums, Sums]:
    """`[origin, target]` and `[step ahead, target]` sums of what the metrics are made of."""
    by_origin, by_step = {}, {}
    for name, values in points(truth, forecast):
        values = np.where(np.isnan(values), 0.0, values)
        by_origin[name], by_step[name] = values.sum(1), values.sum(0)
    return by_origin, by_step
