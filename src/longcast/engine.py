"""What does the work on one table: this process, or a cluster that stands in for it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from longcast.data.config import ModelConfig
from longcast.disk.files import PathLike
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Extent, Plan
from longcast.explain.explanation import Explanation
from longcast.ingest.future import forecast_panel, steps_wanted, warn_of_empty_inputs
from longcast.ingest.left_out import NO_VALUES, TOO_SHORT, listed, together
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.model.fitted import Fitted
from longcast.model.fitting import fit_model
from longcast.model.forecast import Forecast, Result
from longcast.model.request import Request
from longcast.tables import Table


class Ahead(NamedTuple):
    """Says that a forecast with this future table will follow the fit."""

    future: Table | None


class Engine:
    """Fits, predicts and backtests on one table, in this process."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout = table, layout

    @cached_property
    def source(self) -> Source:
        return Source(self.table, self.layout)

    @cached_property
    def extent(self) -> Extent:
        return Extent(self.source.rows.timeline, *self.source.extent())

    @cached_property
    def empty(self) -> np.ndarray:
        """`[target, series]`: which have no values."""
        return self.source.target_spans()[1] == 0

    def fit(
        self, model: ModelConfig, request: Request, stops: np.ndarray | None = None, ahead: Ahead | None = None
    ) -> Fitted:
        """On each series' first `stops` steps. What is `ahead` is checked before any time is spent on training."""

        def check(schema: Schema) -> None:
            if ahead:
                forecast_panel(schema, self.source, ahead.future, 1, request.horizon, request.horizon)

        return fit_model(self.source, model, request, stops, check)

    def predict(self, fitted: Fitted, future: Table | None, horizon: int) -> Forecast:
        steps_ahead = fitted.predictor.steps_ahead(horizon)
        panel = forecast_panel(fitted.schema, self.source, future, fitted.problem.lookback, horizon, steps_ahead)
        fitted.schema.warn_of_unseen(panel)
        warn_of_empty_inputs(fitted.schema, panel, horizon)
        origins = panel.last_origins.take(panel.ends > 0)
        forecast = fitted.forecast(panel, origins, horizon)
        forecast.hide((np.arange(horizon) >= steps_wanted(panel, horizon)[origins.series, None])[..., None])
        return self._delivered(fitted, forecast)

    def backtest(self, fitted: Fitted, plan: Plan, backs: range) -> Backtest:
        """Forecast and score the windows `backs`, which count back from each series' last."""
        panel = fitted.schema.panel(self.source, np.zeros_like(self.extent.ends), self.extent.ends)
        fitted.schema.warn_of_unseen(panel)
        backtest = Backtest.of(fitted, panel, self.extent.origins(plan, backs), plan.horizon)
        short = listed(panel.timeline, backtest.targets, ~self.empty & (self.extent.counts(plan) == 0), TOO_SHORT)
        return self._delivered(fitted, replace(backtest, omitted=short))

    def report(self, fitted: Fitted, result: Forecast, path: PathLike) -> None:
        Explanation(fitted, self.source, result).report(path)

    def _delivered(self, fitted: Fitted, result: Result) -> Result:
        """Without the targets that have no values, and able to report."""
        result.hide(self.empty.T[result.origins.series, None])
        empty = listed(result.panel.timeline, result.targets, self.empty, NO_VALUES)
        return replace(result, omitted=together([empty, result.left_out]), reporter=partial(self.report, fitted))


ENGINE: ContextVar[Callable[[Table, Layout], Engine]] = ContextVar("engine", default=Engine)
