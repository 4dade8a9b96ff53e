"""What does the work on one table: this process, or a cluster that stands in for it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from longcast.data.closures import closed_times
from longcast.data.config import ModelConfig
from longcast.data.panel import Origins
from longcast.disk.files import PathLike
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Cutoffs, Extent
from longcast.explain.explanation import write_report
from longcast.ingest.as_of import longest_delay, stated_tick
from longcast.ingest.future import Need, Outlook, check_all_issued, check_issued, outlook_of
from longcast.ingest.left_out import NO_VALUES, NO_WINDOW, if_any, listed, without_history
from longcast.ingest.periods import most_steps, steps_in
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.ingest.supply import source_with
from longcast.model.background import all_readings, static_columns
from longcast.model.fitted import Fitted
from longcast.model.fitting import fit_model
from longcast.model.forecast import Forecast, Result
from longcast.model.gathering import with_newcomers
from longcast.model.hierarchy import check_one_date
from longcast.model.request import Request
from longcast.model.suspects import warn_of_suspects
from longcast.tables import Table


class Engine:
    """Fits, predicts and backtests on one table and its future table, in this process."""

    def __init__(self, table: Table, layout: Layout, future: Table | None = None) -> None:
        self.table, self.layout, self.future = table, layout, future

    @cached_property
    def source(self) -> Source:
        return source_with(self.table, self.future, self.layout)

    @cached_property
    def extent(self) -> Extent:
        return Extent(self.source.rows.timeline, *self.source.extent())

    @property
    def to_last_row(self) -> bool:
        """Whether all rows are history, since the future table has the known inputs ahead."""
        future = self.source.future
        return future is not None and future.has_every_input

    def fit(
        self, model: ModelConfig, request: Request, stops: np.ndarray | None = None, *, to_predict: bool = False
    ) -> Fitted:
        """On each series' first `stops` steps. `to_predict` checks what that needs before any time is spent."""

        def check(schema: Schema) -> None:
            if to_predict:
                self.outlook(schema, request.need(self.source.rows.timeline.grid))

        return fit_model(self.source, model, request, stops, check)

    def outlook(self, schema: Schema, need: Need) -> Outlook:
        outlook = outlook_of(schema, self.source, need, to_last_row=self.to_last_row)
        return outlook.checked(schema, has_future=self.future is not None)

    def rows_ahead(self, need: Need) -> pd.DataFrame:
        """The ids and times that a forecast wants, with the known inputs left empty."""
        layout = self.layout
        times_only = Schema(layout=layout, known=(), observed=(), static=(), cycles=())
        panel, wanted, *_ = outlook_of(times_only, self.source, need._replace(history=1), to_last_row=True)
        series, lead = np.nonzero(wanted)
        frame = panel.timeline.frame(series, panel.ends[series] + lead)
        if layout.issued:
            frame[layout.issued] = panel.timeline.times(series, panel.ends[series] - 1)
        return frame.assign(**dict.fromkeys(layout.roles.known, np.nan))

    def predict(self, fitted: Fitted, need: Need) -> Forecast:
        old, future = self.from_history(fitted, need), self.source.future
        if (whole := with_newcomers(fitted, old, future or self.source, need)) is old:
            return old

        def report(shown: Forecast, path: PathLike, **options: Any) -> None:
            old.report(path, shown=shown, **options)

        return replace(whole, reporter=report)

    def from_history(self, fitted: Fitted, need: Need) -> Forecast:
        """The forecast of the series that have recent values. The others are left out."""
        outlook = self.outlook(fitted.schema, need)
        forecast, panel = fitted.predict(outlook), outlook.panel
        warn_of_suspects(fitted, replace(panel, ends=panel.ends * outlook.wanted.any(axis=1)))
        empty = self.source.spans[1] == 0
        if stated_tick(need.as_of, panel.timeline) is not None:
            empty = panel.moments(panel.ends)[0].T == 0
        new = without_history(panel.timeline, self.source.future)
        return self._delivered(fitted, forecast, empty, outlook.left_out, new)

    def backtest(self, fitted: Fitted, cutoffs: Cutoffs) -> Backtest:
        """Forecast from all these cutoffs in one batch, and score the forecasts."""
        plan, timeline, future = cutoffs.plan, self.extent.timeline, self.source.future
        check_issued(fitted.schema.layout, has_future=future is not None)
        extent = self.extent.until(cutoffs.until)
        if fitted.reconciler and cutoffs.backs is not None:
            check_one_date(timeline, Origins(np.arange(len(extent.ends)), extent.ends - 1).take(extent.ends > 0))
        steps = plan.gap + most_steps(plan.horizon, timeline.grid)
        delay = longest_delay(timeline.grid, fitted.problem.horizon)
        origins, cutoff = cutoffs.origins(extent, delay)
        ends = extent.ends.copy()
        np.maximum.at(ends, origins.series, origins.step + 1)  # a series may be late at the last cutoffs
        panel = fitted.schema.panel(self.source, np.zeros_like(ends), ends, fitted.steps_ahead(steps))
        fitted.schema.warn_of_unseen(panel)
        if cutoffs.among_others and not fitted.schema.layout.roles.weight:  # under which it may be a stock-out
            running = panel.silence(origins) <= delay
            origins, cutoff = origins.take(running), cutoff[running]
        if future and cutoffs.backs is None:
            future.made_at(panel, origins, cutoffs.times[cutoff])
        first = timeline.ticks(origins.series, origins.step + plan.gap + 1)
        beyond = np.arange(steps) >= plan.gap + steps_in(plan.horizon, timeline.grid, first)[:, None]
        check_all_issued(panel, origins, ~beyond & (np.arange(steps) >= plan.gap))

        backtest = Backtest.of(fitted, panel, origins, steps, plan.delay)
        closed = closed_times(panel, origins, steps)
        backtest.hide(beyond[..., None] | (closed[..., None] & np.isnan(backtest.truth.actual)))
        unused = np.bincount(origins.series, minlength=len(ends)) == 0
        unscored = listed(timeline, backtest.targets, np.tile(unused, (len(backtest.targets), 1)), NO_WINDOW)
        return self._delivered(fitted, backtest, self.source.spans[1] == 0, unscored)

    def report(self, fitted: Fitted, result: Forecast, path: PathLike, **options: Any) -> None:
        write_report(fitted, self.source, result, path, **options)

    def _delivered(self, fitted: Fitted, result: Result, empty: np.ndarray, *left_out: pd.DataFrame | None) -> Result:
        """Without the `[target, series]` that are `empty` of values, and able to report."""
        if empty.any():
            result.hide(empty.T[result.origins.series, None])
            left_out = listed(result.panel.timeline, result.targets, empty, NO_VALUES), *left_out
        omitted = if_any(left_out)
        static, history = partial(static_columns, self.source), partial(all_readings, self.source)
        return replace(result, omitted=omitted, reporter=partial(self.report, fitted), static=static, history=history)


ENGINE: ContextVar[Callable[[Table, Layout, Table | None], Engine]] = ContextVar("engine", default=Engine)
