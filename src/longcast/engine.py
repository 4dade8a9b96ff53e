"""What does the work on one table: this process, or a cluster that stands in for it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from longcast.data.closures import closed_times
from longcast.data.config import ModelConfig
from longcast.disk.files import PathLike
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Extent, Plan
from longcast.explain.explanation import Explanation
from longcast.ingest.future import Need, Outlook, outlook_of, read_future
from longcast.ingest.left_out import NO_VALUES, TOO_SHORT, besides, listed, together, without_history
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.model.fitted import Fitted
from longcast.model.fitting import fit_model
from longcast.model.forecast import Forecast, Result, shown_history
from longcast.model.gathering import gathered, lightened
from longcast.model.newcomers import from_likes
from longcast.model.request import Request
from longcast.model.suspects import warn_of_suspects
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

    @property
    def empty(self) -> np.ndarray:
        """`[target, series]`: which have no values."""
        return self.source.spans[1] == 0

    def fit(
        self, model: ModelConfig, request: Request, stops: np.ndarray | None = None, ahead: Ahead | None = None
    ) -> Fitted:
        """On each series' first `stops` steps. What is `ahead` is checked before any time is spent on training."""

        def check(schema: Schema) -> None:
            if ahead:
                self.outlook(schema, read_future(schema, ahead.future), Need(request.horizon))

        return fit_model(self.source, model, request, stops, check)

    def outlook(self, schema: Schema, future: Source | None, need: Need) -> Outlook:
        outlook = outlook_of(schema, self.source, future, need, to_last_row=future is not None)
        return outlook.checked(schema, has_future=future is not None)

    def predict(self, fitted: Fitted, future: Table | None, horizon: int) -> Forecast:
        ahead = read_future(fitted.schema, future)
        old = self.from_history(fitted, ahead, horizon)
        new = None if old.is_whole else from_likes(fitted, old.panel, ahead or self.source, horizon)
        if new is None:
            return old
        whole = gathered([lightened(old, shown_history(horizon)), new])
        left_out = besides(old.left_out, new.panel.timeline)
        return replace(whole, omitted=left_out, reporter=lambda _, path: old.report(path))

    def from_history(self, fitted: Fitted, future: Source | None, horizon: int) -> Forecast:
        """The forecast of the series that have values. The others are left out."""
        forecast = fitted.predict(self.outlook(fitted.schema, future, fitted.need(horizon)))
        warn_of_suspects(fitted, forecast.panel)
        return self._delivered(fitted, replace(forecast, omitted=without_history(forecast.panel.timeline, future)))

    def backtest(self, fitted: Fitted, plan: Plan, backs: range) -> Backtest:
        """Forecast and score the windows `backs`, which count back from each series' last."""
        panel = fitted.schema.panel(self.source, np.zeros_like(self.extent.ends), self.extent.ends)
        fitted.schema.warn_of_unseen(panel)
        backtest = Backtest.of(fitted, panel, self.extent.origins(plan, backs), plan.horizon)
        closed = closed_times(panel, backtest.origins, plan.horizon)
        backtest.hide(closed[..., None] & np.isnan(backtest.truth.actual))
        short = listed(panel.timeline, backtest.targets, ~self.empty & (self.extent.counts(plan) == 0), TOO_SHORT)
        return self._delivered(fitted, replace(backtest, omitted=short))

    def report(self, fitted: Fitted, result: Forecast, path: PathLike) -> None:
        Explanation(fitted, self.source, result).report(path)

    def _delivered(self, fitted: Fitted, result: Result) -> Result:
        """Without the targets that have no values, and able to report."""
        if self.empty.any():
            result.hide(self.empty.T[result.origins.series, None])
            empty = listed(result.panel.timeline, result.targets, self.empty, NO_VALUES)
            result = replace(result, omitted=together([empty, result.left_out]))
        return replace(result, reporter=partial(self.report, fitted))


ENGINE: ContextVar[Callable[[Table, Layout], Engine]] = ContextVar("engine", default=Engine)
