"""The engine's work, each part done by an ordinary engine on one of Ray's workers."""

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longcast.cluster.buckets import Buckets, readers
from longcast.cluster.resources import Resources
from longcast.cluster.training import trained
from longcast.data.config import ModelConfig
from longcast.data.grid import distinct
from longcast.engine import Engine
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Cutoffs, Extent
from longcast.ingest.as_of import AUTO, OWN, Shared, longest_delay, shared_date
from longcast.ingest.future import Need
from longcast.ingest.left_out import NO_HISTORY, NO_VALUES
from longcast.ingest.source import IRREGULAR, Layout, Source
from longcast.model import storage
from longcast.model.background import all_readings
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.model.gathering import gathered, in_order, joined, lightened
from longcast.model.request import Request
from longcast.model.showing import shown_history
from longcast.tables import Table, folded
from longcast.training.progress import announce

NEEDS_ALL = "all"  # a bucket's answer where a series lacks history, since its likes may be in any other


class RayEngine(Engine):
    def __init__(self, table: Table, layout: Layout, future: Table | None, resources: Resources) -> None:
        super().__init__(_findable(table), layout, _findable(future))
        self.resources = resources
        # These place a series' rows by what the other series hold.
        self.divisible = not layout.aggregate and layout.freq != IRREGULAR

    @cached_property
    def extent(self) -> Extent:
        if not (self.divisible and self.layout.grid):  # a grid is found from the whole table
            return super().extent
        layout = self._admitting(self.layout, self._history)
        timelines, starts, ends = zip(*self._history.each(lambda frame: Engine(frame, layout).extent), strict=True)
        timeline, numbers = joined(timelines)
        return Extent(timeline, in_order(starts, numbers), in_order(ends, numbers))

    def fit(
        self, model: ModelConfig, request: Request, stops: np.ndarray | None = None, *, to_predict: bool = False
    ) -> Fitted:
        tables = self.table, self.layout, self.future

        def work(checkpoint: Path) -> Any:
            training = request.training.replace(checkpoint=_findable(request.training.checkpoint) or checkpoint)
            own = request.replace(training=training)
            return storage.packed(Engine(*tables).fit(model, own, stops, to_predict=to_predict))

        manifest, arrays = trained(work, self.resources, request.training.device)
        fitted = storage.unpacked(manifest, arrays, "The fit", "cpu")
        announce(fitted.outcome.choice, request.training.progress)
        self.layout = fitted.schema.layout
        return replace(fitted, request=request)

    def predict(self, fitted: Fitted, need: Need) -> Forecast:
        here = partial(super().predict, fitted, need)
        if not self._divides(fitted) or need.as_of not in (AUTO, OWN):
            return here()
        buckets = self._buckets
        horizon, as_of = need.horizon, self._date(fitted, buckets, need.reach) if need.as_of == AUTO else OWN

        def work(engine: Engine, own: Fitted) -> Forecast | str:
            forecast = engine.from_history(own, own.need(horizon)._replace(as_of=as_of))
            if own.schema.static and forecast.left_out["reason"].isin([NO_VALUES, NO_HISTORY]).any():
                return NEEDS_ALL
            return lightened(forecast, shown_history(forecast.values.shape[1]))

        return self._forecast(fitted, buckets, work, here)

    def backtest(self, fitted: Fitted, cutoffs: Cutoffs) -> Backtest:
        here = partial(super().backtest, fitted, cutoffs)
        if not self._divides(fitted):
            return here()

        def work(engine: Engine, own: Fitted) -> Backtest:
            backtest = engine.backtest(own, cutoffs)
            series, step = backtest.origins
            span = (backtest.panel.ends[series] - step).max(initial=0)
            return lightened(backtest, span + shown_history(backtest.values.shape[1]))

        return self._forecast(fitted, self._buckets, work, here)

    def _divides(self, fitted: Fitted) -> bool:
        """Rows go to buckets by their ids, so series that read each other or share rows of inputs stay in one piece."""
        layout = fitted.schema.layout
        if fitted.reconciler or fitted.predictor.joins_series:
            return False
        if self.future is None or not self.divisible:
            return self.divisible
        columns = set(map(folded, readers(self.future, layout)[0]().columns))
        return not layout.issued and columns.issuperset(map(folded, layout.roles.id))

    def _date(self, fitted: Fitted, buckets: Buckets, reach: int) -> Shared | str:
        """The date is that of the whole table, which no bucket can tell."""
        layout, to_last_row = self._admitting(fitted.schema.layout, buckets), self.future is not None

        def ends(history: pd.DataFrame, *_: pd.DataFrame) -> Any:
            source = Source(history, layout) if len(history) else None
            return source and (source.rows.timeline, source.cutoffs(), source.cutoffs(to_last_row=to_last_row))

        timelines, *both = zip(*buckets.each(ends), strict=True)
        timeline, numbers = joined(timelines)
        read, last = (in_order(parts, numbers) for parts in both)
        return shared_date(timeline, read, last, longest_delay(timeline.grid, reach))

    def _forecast(self, fitted: Fitted, buckets: Buckets, work: Callable[..., Any], here: Callable[[], Any]) -> Any:
        """A report and a period under way need the whole history, so that is read here if they are asked for."""
        packed, layout = storage.packed(fitted), self._admitting(fitted.schema.layout, buckets)
        on_gpus = self.resources.on_gpus(fitted.request.training.device)

        def apply(history: pd.DataFrame, future: pd.DataFrame | None = None) -> Any:
            if history.empty or (future is not None and future.empty):
                return NEEDS_ALL
            own = storage.unpacked(*deepcopy(packed), "The fit", "cuda" if on_gpus else "cpu")
            return work(Engine(history, layout, future), own)

        results = buckets.each(apply, **{"num_gpus": 1} if on_gpus else {})
        if NEEDS_ALL in results:
            return here()
        whole = replace(gathered(results), history=lambda: all_readings(self.source))
        return replace(whole, reporter=lambda _, path, **options: here().report(path, **options))

    @cached_property
    def _history(self) -> Buckets:
        return Buckets(self.layout, self.resources.workers, readers(self.table, self.layout))

    @cached_property
    def _buckets(self) -> Buckets:
        """Of the history, and of any future table."""
        if self.future is None:
            return self._history
        return Buckets(
            self.layout, self.resources.workers, *(readers(t, self.layout) for t in (self.table, self.future))
        )

    @staticmethod
    def _admitting(layout: Layout, buckets: Buckets) -> Layout:
        """An open Sunday or a moved date in one series is a step of them all, whichever bucket they are in."""
        if not (layout.grid and layout.grid.admits_odd_times):
            return layout
        first, *others = (
            times for (times,) in buckets.each(lambda frame, *_: len(frame) and [distinct(layout.times(frame))])
        )
        return layout.replace(grid=layout.grid.admitting(first.append(others)))


def _findable(table: Any) -> Any:
    """A worker starts in another folder."""
    return Path(table).expanduser().resolve() if isinstance(table, str | os.PathLike) else table
